"""Installs Crux as a user would, away from the checkout, and runs the demo."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CRUX = Path(sys.executable).with_name("crux")
SHIPPED = ["crux", "blocks", "transports", "pyproject.toml", "README.md", "LICENSE", ".gitignore"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # by way of the sdist
    return next(source.glob("dist/*.whl"))


def git_url(source):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in ["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]:
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_from_an_install(tmp_path, package):
    source, home = tmp_path / "source", tmp_path / "venv"
    source.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, symlinks=True)
        else:
            shutil.copy(ROOT / name, source)
    (source / "transports/web/node_modules").mkdir(exist_ok=True)
    (source / "transports/web/node_modules/tool.js").touch()
    venv.create(home)
    # The dependencies are borrowed. A folder named this way does not bring its editable installs.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(home / "bin/python", "-m", "pip", "install", *options, package(source), cwd=tmp_path)
    shutil.rmtree(source)

    found = run(
        home / "bin/python", "-c", "import crux.blocks as b; print(b.__file__)", cwd=tmp_path
    )
    assert found.startswith(str(packages))
    assert (packages / "crux/py.typed").exists()
    assert (packages / "crux/transports/web/src/index.js").exists()
    assert not (packages / "crux/transports/web/node_modules").exists()
    story = run(home / "bin/crux", "demo", cwd=tmp_path)
    assert re.search(r"read week-2.txt +the lease of reader-. ran out", story)
    assert story.count("kept 1 of 3 lines") == 4
    assert "found all 4 in their sources" in story
    assert re.findall(r"^- .*xygen.* \(/sources/week-(.)\.txt\)$", story, re.M) == list("1234")
    assert "\x1b" not in story


def test_the_demo_draws_on_a_terminal_and_leaves_nothing_behind(tmp_path):
    screen, terminal = os.openpty()
    env = {**os.environ, "TMPDIR": str(tmp_path), "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    with subprocess.Popen([CRUX, "demo"], stdout=terminal, stderr=terminal, env=env) as demo:
        os.close(terminal)
        drawn = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while part := output.read(65536):  # it ends once the agents have let go of it too
                drawn += part
    assert demo.returncode == 0
    assert re.search(rb"/outputs/report.md.*final", drawn) and b"12 lines read" in drawn
    assert list(tmp_path.iterdir()) == []
