import os
import shutil

import pytest

from tests.server.conftest import PATIENCE, site  # noqa: F401 - a fixture of these tests too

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
