import json
from urllib.parse import urlencode

import msgspec
import pytest

from tests.server.conftest import site  # noqa: F401 - fixtures of these tests too
from tests.web.conftest import browser, page  # noqa: F401


def address(view, *namespace, **params):
    if namespace:
        params["ns"] = json.dumps(msgspec.to_builtins(namespace), separators=(",", ":"))
    return f"#/{view}?{urlencode(params)}"


class Screen:
    """The console of a site, in a browser."""

    def __init__(self, site, page):  # noqa: F811
        self.site, self.page = site, page
        self.url = f"{site.running.url.replace('ws', 'http', 1)}/console/"
        self.main = page.locator("main")
        self.rows = self.main.locator("tbody tr")
        self.drawer = page.locator(".drawer")
        self.dialog = page.get_by_role("dialog")
        self.status = page.locator(".status")

    def link(self):
        return f"{self.url}#ticket={self.site.server.sessions.ticket()}"

    def sign_in(self):
        self.page.goto(self.link())
        self.page.wait_for_selector(".status.connected")

    def show(self, view, *namespace, **params):
        self.page.goto(self.url + address(view, *namespace, **params))

    def show_block(self, block, **params):
        self.show("data", *block.store.path, **params)

    def press(self, name):
        self.main.get_by_role("button", name=name, exact=True).first.click()

    def answer(self, verb, **fields):
        for name, value in fields.items():
            control = self.dialog.locator(f'[name="{name}"]')
            is_choice = control.evaluate("element => element.tagName") == "SELECT"
            control.select_option(value) if is_choice else control.fill(value)
        self.dialog.get_by_role("button", name=verb, exact=True).click()


@pytest.fixture
def stranger(site, page):  # noqa: F811
    return Screen(site, page)


@pytest.fixture
def screen(stranger):
    stranger.sign_in()
    return stranger
