"""Installs Crux as a user would, away from the checkout, and runs the demo."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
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
    story = run(home / "bin/crux", "demo", cwd=tmp_path)
    assert "worker-3 is gone" in story
    assert story.count("finished") == 6
