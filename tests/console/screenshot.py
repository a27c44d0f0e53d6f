"""Takes docs/console.png: `python -m tests.console.screenshot`.

It needs Chromium on PATH, and looks best with the fonts Inter and JetBrains Mono installed.
"""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import crux
from crux.blocks import Tasks
from tests.console import showcase
from tests.console.conftest import address
from tests.web.conftest import QUIET

PICTURE = Path(__file__).parents[2] / "docs/console.png"


def main():
    with (
        crux.open(":memory:") as store,
        crux.console(store, port=0, quiet=True) as console,
        sync_playwright() as playwright,
    ):
        showcase.fill(store)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        size = {"width": 1240, "height": 660}
        page = browser.new_page(viewport=size, device_scale_factor=2, color_scheme="dark")
        page.goto(console.link())
        page.wait_for_selector(".status.connected")
        page.goto(console.url + address("data", *Tasks(store.namespace("team")).store.path))
        page.wait_for_selector('.tree [aria-selected="true"]')
        page.wait_for_selector(".lanes")
        page.screenshot(path=PICTURE, animations="disabled")


if __name__ == "__main__":
    main()
