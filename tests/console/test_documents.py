"""The console in a browser: signing in, the tree, the table and the editor."""

import re

from playwright.sync_api import expect
from starlette.applications import Starlette

import crux
from crux import limits
from crux.transports.server.listening import Listening, Port
from tests.server.conftest import eventually


def test_a_link_signs_in_once_and_leaves_no_secret_behind(stranger, browser):
    page, asked = stranger.page, []
    page.on("request", lambda request: asked.append(f"{request.url} {request.headers}"))
    page.goto(stranger.url)
    expect(stranger.main).to_contain_text("Sign in with a link")
    page.goto(link := stranger.link())
    expect(stranger.main).to_contain_text("This store is empty")
    ticket = link.partition("ticket=")[2]
    history = page.evaluate("navigation.entries().map((entry) => entry.url)")
    assert ticket not in str([history, asked, page.evaluate("({...localStorage})")])
    assert page.evaluate("document.cookie") == ""
    page.reload()
    expect(stranger.status).to_have_text("Live")

    with browser.new_context() as other:
        (second := other.new_page()).goto(link)
        expect(second.locator("main")).to_contain_text("has been used")
    (tab := page.context.new_page()).goto(stranger.url)
    expect(tab.locator(".status")).to_have_text("Live")
    page.get_by_role("button", name="Sign out").click()
    for each in page, tab:
        expect(each.locator("main")).to_contain_text("Sign in with a link")


def test_a_python_write_changes_the_table_and_the_tree(screen, site):
    screen.show("data", "notes")
    expect(screen.main).to_contain_text("No documents here")
    with crux.open(site.path, clock=site.clock) as other:  # as another process would
        other.namespace("notes").set("a", {"text": "hello"}, ttl=7230)
    expect(screen.rows).to_have_text([re.compile(r"^ahello2h 00m")])
    expect(screen.page.get_by_role("treeitem")).to_have_text(["notes1"])
    site.store.namespace("notes").patch("a", {"text": "changed"})
    expect(screen.rows).to_contain_text(["changed"])
    site.clock.advance(7230)  # past the life of the page's pass too
    expect(screen.main).to_contain_text("No documents here")
    expect(screen.page.get_by_role("treeitem")).to_have_count(0)


def test_a_pass_is_renewed_without_a_new_connection(stranger, monkeypatch):
    monkeypatch.setattr(limits, "PASS_SECONDS", 0.2)
    with stranger.page.expect_websocket() as opened:
        stranger.sign_in()
    for _ in range(2):
        opened.value.wait_for_event("framesent", lambda frame: '"renew"' in frame)
    stranger.site.store.set("a", {})
    expect(stranger.main).to_contain_text("Latest changes")
    assert not opened.value.is_closed()


def test_a_restart_is_survived_with_the_edit_under_way(screen, site):
    site.store.set("a", {"n": 1})
    screen.show("data", doc=":a")
    screen.drawer.get_by_label("Value").fill('{"n": 2}')
    site.stop()
    expect(screen.status).to_have_text("Offline")
    expect(screen.main).to_contain_text("The server is not answering")
    screen.press("Save")
    expect(screen.drawer).to_contain_text("Nothing was sent")
    site.store.set("written-meanwhile", {})
    site.clock.advance(limits.PASS_SECONDS)
    assert site.running
    expect(screen.rows).to_contain_text(["a", "written-meanwhile"])
    expect(screen.status).to_have_text("Live")
    screen.press("Save")
    eventually(lambda: site.store.get("a").value == {"n": 2})


def test_an_edit_never_overwrites_what_it_has_not_seen(screen, site):
    value = screen.drawer.get_by_label("Value")
    site.store.set("a", {"by": "python"})
    screen.show("data", doc=":a")
    site.store.set("a", {"by": "python, again"})
    expect(value).to_have_value(re.compile("again"))  # untouched, it follows

    value.fill('{"by": "me", "big": 9007199254740993, "float": 1.0}')
    site.store.set("a", {"by": "a rival"})
    expect(screen.drawer.get_by_role("alert")).to_contain_text("a rival")
    expect(screen.drawer.get_by_role("button", name="Save", exact=True)).to_be_disabled()
    value.press("Control+s")
    expect(value).to_have_value(re.compile('"me"'))
    assert site.store.get("a").value == {"by": "a rival"}
    screen.press("Save mine anyway")
    expect(screen.rows).to_contain_text(["9007199254740993"])
    assert repr(site.store.get("a").value) == repr({"by": "me", "big": 2**53 + 1, "float": 1.0})

    expect(value).to_be_editable()
    value.fill('{"by": }')
    screen.press("Save")
    expect(screen.drawer.get_by_role("alert")).to_contain_text("line 1 column 8")
    site.store.delete("a")
    expect(screen.drawer.get_by_role("alert")).to_contain_text("Someone deleted")
    screen.press("Discard mine")
    expect(screen.drawer).to_contain_text("This document is gone")


def test_everything_can_be_done_by_keyboard(screen, site):
    kim = site.store.namespace("user", "kim")
    kim.set_many({"a": {"n": 1}, "b": {"n": 2}, "c": {"n": 3}})
    page, keys = screen.page, screen.page.keyboard
    focused = page.locator(":focus")

    def press(*names):
        for name in names:
            keys.press(name)

    expect(page.get_by_role("treeitem")).to_have_count(1)
    press("t", "ArrowRight")
    expect(page.get_by_role("treeitem")).to_have_count(2)
    press("ArrowDown", "Enter")
    expect(screen.rows).to_have_count(3)
    press("ArrowLeft")
    expect(focused).to_have_text("user")

    press("l", "ArrowDown", "Enter")
    expect(screen.drawer.get_by_label("Value")).to_be_visible()
    press("Tab", "Tab", "Control+a")
    keys.type('{"n": 20}')
    press("Control+s")
    expect(screen.rows.nth(1)).to_contain_text("20")
    press("Escape")
    expect(focused).to_contain_text("b20")

    press("/")
    keys.type("n > 2")
    expect(screen.rows).to_contain_text(["b", "c"])
    expect(screen.rows).to_have_count(2)
    press("Shift+Tab", "n")
    keys.type("d")
    press("Tab", "Tab")
    keys.type("tides")
    press("Tab")
    keys.type("2h")
    press("Control+Enter")
    eventually(lambda: kim.search("tides"))
    assert (kim.get("d").expires_at - kim.now()).total_seconds() == 7200

    press("Control+k")
    keys.type("keys")
    press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Keys")
    press("Control+k")
    keys.type("us ki")
    expect(page.get_by_role("option")).to_have_text(["user / kim"])
    press("Enter")
    expect(screen.rows).to_have_count(4)


def test_a_hundred_thousand_documents_cost_a_page(screen, site):
    big = site.store.namespace("big")
    big.set_many({f"{n:06}": {"n": n, "group": n % 1000} for n in range(100_000)})
    site.store.mutate(lambda tx: [tx.namespace("user", f"{n}").set("a", {}) for n in range(2000)])
    received = []
    screen.page.on("websocket", lambda socket: socket.on("framereceived", received.append))
    screen.show("data", "big")
    screen.page.reload()
    expect(screen.main).to_contain_text("100,000 documents")
    screen.press("Next page")
    expect(screen.rows.first).to_contain_text("000100")
    screen.press("Previous page")
    expect(screen.rows.first).to_contain_text("000000")
    screen.press("n")
    screen.press("n")
    expect(screen.rows.first).to_contain_text("099999")
    screen.main.get_by_label("Filter").fill("group = 7 and n < 3000")
    expect(screen.rows).to_contain_text(["002007", "001007", "000007"])
    big.set("new", {"n": 2500, "group": 7})
    expect(screen.rows.first).to_contain_text("new")
    expect(screen.main).to_contain_text("4 documents")
    screen.show("data", "user")
    expect(screen.page.get_by_role("tree")).to_contain_text("1,950 more")
    assert screen.page.locator("*").count() < 3000 and max(map(len, received)) < 100_000


def test_it_works_mounted_under_a_path(page):
    parent = Starlette()
    with crux.open(":memory:") as store:
        (server := crux.Server(store)).mount(parent, "/deep/crux")
        store.set("a", {}, blobs=[store.blobs.put(b"<script>alert(1)</script>")])
        with Listening(parent, server.drain, Port("127.0.0.1", 0)).start() as running:
            url = f"http://127.0.0.1:{running.port}/deep/crux/console"
            page.goto(f"{url}#ticket={server.sessions.ticket()}")
            expect(page.locator(".status")).to_have_text("Live")
            page.goto(f"{url}/#/data?doc=:a")
            with page.expect_download() as download:
                page.get_by_role("button", name="25 B").click()
            assert download.value.path().read_bytes() == b"<script>alert(1)</script>"
