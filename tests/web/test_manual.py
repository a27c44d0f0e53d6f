"""Runs the JavaScript of docs/javascript.md, and renders its React, from the packed client."""

import re

from crux.transports.server import blocks
from tests.web.conftest import ROOT, run

PAGE = (ROOT / "docs/javascript.md").read_text("utf-8")


def code(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.S | re.M))


def test_the_examples_run(built, site, tmp_path):
    token = site.keys.mint("kim", write=[("user", "kim")])
    stand_ins = f"""
        import assert from "node:assert";
        import {{ renderToString }} from "react-dom/server";
        console.assert = assert;
        globalThis.fetch = async () => Response.json({token!r});
    """
    script = code("js").replace('"/crux"', repr(site.running.url))
    render = 'assert.equal(renderToString(<App />), "<p>Loading…</p>");'
    (tmp_path / "page.jsx").write_text(stand_ins + script + code("jsx") + render, "utf-8")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "node_modules").symlink_to(built / "node_modules")
    run("npx", "vite", "build", "--ssr", "page.jsx", cwd=tmp_path)
    assert "ready 1" in run("node", "--experimental-websocket", "dist/page.js", cwd=tmp_path)


def test_every_block_function_is_listed_with_its_arguments():
    rows = [row for row in (ROOT / "docs/http.md").read_text("utf-8").splitlines() if "|" in row]
    for name, function in blocks.functions({}).items():
        [row] = [row for row in rows if f"`{name}`" in row]
        assert [f for f in function.parameters.__struct_fields__[2:] if f"`{f}`" not in row] == []
