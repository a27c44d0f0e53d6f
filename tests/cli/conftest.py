import json
import os
import pty
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest


class Shell:
    """Runs the real command in a folder of its own."""

    def __init__(self, stack, folder):
        self.folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("CRUX_")}
        self._stack = stack

    def start(self, *args, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        command = [sys.executable, "-m", "crux", *args]
        process = subprocess.Popen(command, cwd=self.folder, env=self.env, **streams)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def json(self, *args, stdin=None):
        process = self.start(*args, stdin=subprocess.PIPE)
        out, err = process.communicate(stdin)
        assert (process.returncode, err) == (0, b"")
        return json.loads(out)

    def refusal(self, *args):
        process = self.start(*args)
        out, err = process.communicate()
        assert (process.returncode, out) == (1, b"")
        assert err.startswith(b"crux: ") and err.count(b"\n") == 1
        return err.decode()

    def terminal(self, *args):
        """What the command writes to a terminal."""
        ours, theirs = pty.openpty()
        self.env |= {"COLUMNS": "120", "TERM": "xterm"}
        process = self.start(*args, stdout=theirs)
        os.close(theirs)
        written = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                written += chunk
        os.close(ours)
        assert process.wait() == 0
        return written.decode()

    def serve(self, *args):
        process = self.start("serve", "app.db", "--port", "0", *args)
        said = ""
        while "Serving" not in said:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            said += line.decode()
        return process, said.split()[-1], said


@pytest.fixture
def shell(tmp_path):
    with ExitStack() as stack:
        yield Shell(stack, tmp_path)
