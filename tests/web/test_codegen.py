"""The command itself. test_hooks.py compiles what it writes."""

import subprocess
import sys

from tests.web.conftest import ROOT

APP = "tests.web.page.functions:app"


def codegen(*args, cwd=ROOT):
    command = [sys.executable, "-m", "crux", "codegen", *args]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_the_examples_types_are_up_to_date():
    options = "--schema", "bot:Article", "--out", "src/api.ts", "--check"
    assert codegen("bot:app", *options, cwd=ROOT / "examples/support_bot").stderr == ""


def test_it_overwrites_only_its_own_file_and_a_check_writes_nothing(tmp_path):
    out, text = tmp_path / "api.ts", codegen(APP).stdout
    out.write_text("export const mine = 1;")
    assert "left as it is" in codegen(APP, "--out", out).stderr
    out.write_text(text + "// stale")
    assert "out of date" in codegen(APP, "--out", out, "--check").stderr
    assert codegen(APP, "--out", out).returncode == 0
    assert out.read_text() == text
    out.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())  # as Windows may keep it
    assert codegen(APP, "--out", out, "--check").returncode == 0


def test_what_is_no_app_is_named():
    assert "is no crux.App" in codegen("tests.web.page.functions:Tree").stderr
