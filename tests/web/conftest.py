import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.conftest import PATIENCE, site  # noqa: F401 - a fixture of these tests too

ROOT = Path(__file__).parents[2]
MADE = shutil.ignore_patterns("node_modules", "types", "dist", "*.tgz", "*.db*")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def program(name):
    """A program's path. Without it a test is skipped or, if CRUX_TEST_ALL=1, fails."""
    if found := shutil.which(name):
        return found
    message = f"this test needs {name} on PATH; on Debian: apt-get install nodejs npm chromium"
    return (pytest.fail if os.environ.get("CRUX_TEST_ALL") == "1" else pytest.skip)(message)


@pytest.fixture(scope="module")  # Playwright runs an event loop, which other tests must not meet
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page of its own. An error that its scripts do not catch fails the test."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        opened, errors = context.new_page(), []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert not errors


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A copy of the example, with its page built from the packed client, as its README says.

    It is React's development build, the only one in which StrictMode does anything.
    """
    program("npm")
    shared = tmp_path_factory.getbasetemp()
    root = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "web"
    example = root / "examples/support_bot"
    with open(root.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one build for all the workers
        if not (example / "dist").exists():
            for folder in "transports/web", "examples/support_bot":
                shutil.copytree(ROOT / folder, root / folder, ignore=MADE, dirs_exist_ok=True)
            run("make", "node_modules/crux-store", cwd=example)
            run("make", "page", cwd=example, NODE_ENV="development")
    return example


def run(*command, cwd, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
