import os
import re
import subprocess
import sys

from playwright.sync_api import expect

from tests.server.conftest import PATIENCE


def test_the_demo_offers_the_console_and_runs_again_in_it(page, tmp_path):
    screen, terminal = os.openpty()
    env = {**os.environ, "TMPDIR": str(tmp_path), "TERM": "dumb"}
    command = [sys.executable, "-m", "crux", "demo"]

    def offered():
        said = b""
        while b"Ctrl-C" not in said:
            said += os.read(screen, 65536)
        return re.search(r"http\S+", said.decode())[0]

    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=env) as demo:
        os.close(terminal)
        try:
            page.goto(offered())
            done = page.get_by_label("Completed").locator("li")
            expect(done).to_have_count(6)
            os.write(screen, b"\n")
            expect(page.get_by_label("Pending")).to_contain_text("check quotes")
            offered()
            expect(done).to_have_count(6)
            os.write(screen, b"\x04")  # Ctrl-D
            demo.wait(PATIENCE)
        finally:
            demo.kill()
    os.close(screen)
    assert (demo.returncode, list(tmp_path.glob("crux-*"))) == (0, [])
