import asyncio
import json
import logging
import threading

import fastapi
import httpx
import pytest
from mcp import MCPError

import crux
from crux import limits
from crux.transports.server.listening import Listening, Port
from tests.mcp_server.conftest import HTTP, assistant, by_http, native, on, space_key, url_of
from tests.server.conftest import ADMIN, PATIENCE, eventually

pytestmark = pytest.mark.anyio

MEMORIES = "crux://memories"
ACCEPT = {"accept": "application/json, text/event-stream"}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "curl", "version": "1"},
}
ADD = {"name": "add_memory", "arguments": {"content": "Kim likes tea"}}


def message(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def post(http, method="initialize", params=HELLO, session=None, query=""):
    headers = ACCEPT | (session or {})
    return http.post(f"/mcp{query}", json=message(method, params), headers=headers)


def session_of(http):
    return {"mcp-session-id": post(http).headers["mcp-session-id"]}


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    yield
    logged = [*caplog.get_records("call"), *caplog.records]
    assert [r.getMessage() for r in logged if r.levelno >= logging.ERROR] == []


@pytest.mark.parametrize(
    ("bound", "query", "status", "told"),
    [
        (None, "", 401, "wants a key"),
        ("crux_nonsense", "", 401, "unknown"),
        (ADMIN, "", 403, "space key"),
        ({}, "?user=lee", 403, "may not act as the user"),
        ({"agent": "claude"}, "?agent=cursor", 403, "may not act as the agent"),
        ({}, "?tenant=zenith", 400, "the settings are space, "),
        ({"user": "*"}, "", 400, "set user"),
        ({"user": "*"}, "?user=", 400, "user"),
        ({"user": "*"}, "?user=*", 400, "'*' is for a key"),
        ({"user": "*"}, "?user=kim&user=lee", 400, "twice"),
        ({"application": "*"}, "", 400, "set application"),
        ({"spaces": ["a", "b"]}, "", 400, "set space"),
        ({}, "?blocks=task", 400, "'tasks'"),
        ({}, "?max_tokens=0", 400, "max_tokens"),
        ({}, "?read_only=maybe", 400, "read_only"),
    ],
)
def test_a_request_is_refused_with_its_cause(site, bound, query, status, told):
    secret = space_key(site, **bound)[1] if isinstance(bound, dict) else bound
    response = post(site.http(secret), query=query)
    assert (response.status_code, told in response.json()["error"]["message"]) == (status, True)
    assert ("www-authenticate" in response.headers) == (status == 401)


async def test_a_key_that_lists_one_space_needs_no_settings(connect, site):
    async with connect(key=space_key(site, spaces=["work"], agent=None)[1]) as kim:
        added = await kim.add_memory(content="x")
        assert (await kim.explain_memory(id=added["id"]))["note"]["space"] == "work"
        assert added["by"] == "kim"


def test_a_session_is_unknown_to_every_other_key(site):
    own, twin = (site.http(space_key(site)[1]) for _ in range(2))  # with equal rights
    session = session_of(own)
    unknown = post(twin, "tools/call", ADD, {"mcp-session-id": "0" * 32})
    for response in (
        post(twin, "tools/call", ADD, session),
        twin.get("/mcp", headers=ACCEPT | session),
        twin.delete("/mcp", headers=session),
    ):
        assert (response.status_code, response.text) == (404, unknown.text)
    assert post(site.http(None), "tools/call", ADD, session).status_code == 401
    assert native(site).list() == []
    assert post(own, "tools/call", ADD, session).json()["result"]["isError"] is False


def test_revoking_a_key_closes_its_session_s_stream_and_no_other(site, spawn):
    key, secret = space_key(site)
    http, other = site.http(secret), site.http(space_key(site)[1])
    session, others = session_of(http), session_of(other)
    post(http, "resources/subscribe", {"uri": MEMORIES}, session)
    with http.stream("GET", "/mcp", headers=ACCEPT | session) as stream:
        spawn("crux.Keys(crux.open(args[0])).revoke(args[1])", site.path, key.id).finish()
        assert post(other, "tools/call", ADD, others).status_code == 200
        assert (stream.status_code, stream.read()) == (200, b"")
    assert post(http, "tools/call", ADD, session).status_code == 401
    assert len(native(site).list()) == 1


async def test_revoking_a_key_ends_its_listening_and_its_calls(connect, site):
    key, secret = space_key(site)
    async with connect(key=secret) as claude:
        await claude.follow(MEMORIES)
        site.keys.revoke(key.id)
        native(site).add("Kim likes tea")
        with pytest.raises(MCPError, match="revoked"):
            await claude.found("tea")
        await claude.ended()
        assert claude._updates.empty()


def test_a_call_whose_body_comes_after_the_revocation_does_nothing(site):
    key, secret = space_key(site)
    http = site.http(secret)
    headers = ACCEPT | session_of(http) | {"content-type": "application/json"}
    [line] = site.server._mcp._lines.values()

    def body():
        yield b" "
        eventually(lambda: line._requests)
        site.keys.revoke(key.id)
        yield json.dumps(message("tools/call", ADD)).encode()

    result = http.post("/mcp", content=body(), headers=headers).json()["result"]
    assert result["structuredContent"]["error"]["code"] == "unauthenticated"
    assert native(site).list() == []


def test_sessions_and_requests_are_bounded_for_each_key(site, monkeypatch):
    monkeypatch.setattr(limits, "MCP_SESSIONS", 2)
    greedy, other = (site.http(space_key(site)[1]) for _ in range(2))
    assert [post(greedy).status_code for _ in range(3)] == [200, 200, 503]
    huge = {**ADD, "arguments": {"content": "x" * limits.MCP_MESSAGE_BYTES}}
    assert post(other, "tools/call", huge, session_of(other)).status_code == 413


def test_an_idle_key_holds_nothing_and_may_come_back(site, monkeypatch):
    monkeypatch.setattr(limits, "MCP_IDLE_SECONDS", 0.2)
    http = site.http(space_key(site)[1])
    session = session_of(http)
    eventually(lambda: not site.server._mcp._running)
    assert post(http, "tools/call", ADD, session).status_code == 404
    assert post(http).status_code == 200


def test_only_an_allowed_page_may_call(site):
    site.options = {"origins": ["https://app.example"]}
    http = site.http(space_key(site)[1])
    assert post(http, session={"origin": "https://other.example"}).status_code == 403
    assert post(http, session={"host": "other.example"}).status_code == 403
    allowed = {"origin": "https://app.example"}
    assert "mcp-session-id" in post(http, session=allowed).headers["access-control-expose-headers"]
    asking = {
        "access-control-request-method": "DELETE",
        "access-control-request-headers": "authorization, mcp-session-id, mcp-protocol-version",
    }
    assert http.options("/mcp", headers=allowed | asking).status_code == 200


@on(*HTTP)
async def test_a_stopping_server_answers_the_call_under_way(connect, site):
    entered, go = threading.Event(), threading.Event()

    def embed(texts):
        entered.set()
        assert go.wait(PATIENCE)
        return [[1.0, 0.0]] * len(texts)

    with crux.open(site.path, embed=embed) as site.store:
        async with connect() as claude:
            await claude.follow(MEMORIES)
            await claude.tools()
            adding = asyncio.create_task(claude.add_memory(content="Kim likes tea"))
            await asyncio.to_thread(entered.wait)
            server, stopping = site.server, asyncio.create_task(asyncio.to_thread(site.stop))
            await asyncio.to_thread(eventually, lambda: not server._mcp._lines)
            go.set()
            assert (await adding)["memory"] == "Kim likes tea"
            await claude.ended()
            await stopping


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_it_is_served_inside_another_app(site, mode):
    app, server = fastapi.FastAPI(), crux.Server(site.store)
    server.mount(app, "/crux")
    for content in "Kim likes tea", "And after a restart, too":
        with Listening(app, lambda: asyncio.sleep(0), Port("127.0.0.1", 0)).start() as running:
            url = url_of(running).replace("/mcp", "/crux/mcp")
            async with assistant(by_http(url, space_key(site)[1]), mode=mode) as claude:
                await claude.follow(MEMORIES)
                await claude.add_memory(content=content)
                assert await claude.update() == MEMORIES
        assert not server._mcp._running


async def test_crux_serve_has_it_and_stops_with_a_stream_open(shell):
    with crux.open(shell.folder / "app.db") as store:
        rights = {"permissions": ["read", "write"], "spaces": ["team"]}
        _, secret = crux.Keys(store).create("claude", tenant="acme", agent="claude", **rights)
    process, url, _ = shell.serve()
    async with assistant(by_http(f"{url.replace('ws', 'http', 1)}/mcp", secret)) as claude:
        await claude.follow(MEMORIES)
        await claude.add_memory(content="Kim likes tea")
        assert await claude.update() == MEMORIES
        process.terminate()
        await claude.ended()
    assert (process.wait(), process.stderr.read()) == (0, b"")


def test_without_the_extra_the_server_works_and_both_say_how_to_get_it(shell):
    absent = "import sys; sys.modules.update(dict.fromkeys(['mcp', 'mcp_types', 'platformdirs']))"
    (shell.folder / "sitecustomize.py").write_text(absent)
    shell.env |= {"PYTHONPATH": str(shell.folder), "CRUX_ADMIN_KEY": ADMIN}
    assert "its `mcp` extra" in shell.refusal("mcp")
    _, url, _ = shell.serve()
    with crux.open(url, key=ADMIN) as store:
        assert store.set("a", {}).key == "a"
    response = httpx.post(f"{url.replace('ws', 'http', 1)}/mcp", trust_env=False)
    assert (response.status_code, "its `mcp` extra" in response.text) == (503, True)
