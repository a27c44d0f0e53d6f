"""Builds page/ with the types that `crux codegen` writes for it, and drives it in Chromium."""

import json
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.server.conftest import eventually
from tests.web.conftest import ROOT, run
from tests.web.page.functions import app

CODEGEN = sys.executable, "-m", "crux", "codegen"


@pytest.fixture
def origin(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "dist")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as files:
        threading.Thread(target=files.serve_forever).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


def test_hooks_under_strict_mode(built, site, page, origin, tmp_path):
    site.app, site.options = app, {"origins": [origin]}
    source = tmp_path / "src"
    run(*CODEGEN, "tests.web.page.functions", "--out", source / "api.ts", cwd=ROOT)
    rows, client = site.store.namespace("rows"), site.client()
    rows.set_many({f"r{n}": {"n": n} for n in (1, 2, 3)})
    tree = {"the label": "a", "children": [{"the label": "b"}]}
    sent = json.dumps([client.call("report", tree=tree), client.call("first")])
    (source / "sent.ts").write_text(  # what the server really sends must fit the types
        f'import type * as t from "./api"; export const sent: [t.Report, t.DocRecord] = {sent};'
    )
    (source / "style.css").touch()
    shutil.copy(ROOT / "tests/web/page/main.tsx", source)
    (tmp_path / "node_modules").symlink_to(built / "node_modules")
    for name in "package.json", "tsconfig.json", "index.html":
        shutil.copy(built / name, tmp_path)
    run("npm", "run", "build", cwd=tmp_path, NODE_ENV="development")

    token = site.keys.mint(read=[rows], queries=["total"], mutations=["add_row"])
    page.add_init_script(f"CRUX_URL = {site.running.url!r}; CRUX_TOKEN = {token!r}")
    frames, complaints = [], []
    page.on(
        "websocket", lambda ws: ws.on("framesent", lambda text: frames.append(json.loads(text)))
    )
    page.on("console", lambda m: m.type in ("error", "warning") and complaints.append(m.text))
    page.goto(origin)

    def click(name):
        page.get_by_role("button", name=name).click()

    expect(page.locator("#rows")).to_have_text("1,2")
    expect(page.locator("#totals")).to_have_text("6 loading undefined")
    expect(page.locator("#row")).to_have_text("loading")
    assert [frame.get("function") for frame in frames].count("total") == 1
    click("more")
    click("pick")
    expect(page.locator("#rows")).to_have_text("1,2,3")
    expect(page.locator("#row")).to_have_text("missing")
    click("add")
    expect(page.locator("#totals")).to_have_text("10 ready 7")
    expect(page.locator("#row")).to_have_text("4")
    click("add")
    expect(page.locator("#error")).to_have_text("conflict")
    for n in range(100):
        rows.set("r1", {"n": n})
    expect(page.locator("#rows")).to_have_text("99,2,3,4")
    assert page.evaluate("torn") == []

    click("hide")
    eventually(
        lambda: [q.name for q in list(site.server._shared.broadcaster._queries.values())] == ["key"]
    )
    assert complaints == []
