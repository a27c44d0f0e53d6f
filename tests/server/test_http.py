import socket
import threading
from contextlib import asynccontextmanager

import fastapi
import httpx
import pydantic
import pytest
import uvicorn
from openapi_spec_validator import validate
from websockets.exceptions import InvalidStatus

import crux
from crux import limits
from tests.server.conftest import ADMIN, PATIENCE


def test_documents_over_http_are_the_stores(site):
    http, place = site.http(), {"namespace": ["user", "kim"]}
    with site.client().namespace("user", "kim").watch(lambda tx: tx.count()) as live:
        assert live.next() == 0
        made = http.post("/call/store.set", json={**place, "key": "a", "value": {"n": 1}, "ttl": 5})
        assert live.next(PATIENCE) == 1
    assert made.json()["value"] == {"n": 1}
    assert http.post("/call/store.get", json={**place, "key": "a"}).json() == made.json()
    writes = [{"op": "patch", "key": "a", "value": {"m": 2}}, {"op": "delete", "key": "b"}]
    patched, deleted = http.post("/call/store.write", json={**place, "writes": writes}).json()
    assert (patched["value"], deleted) == ({"n": 1, "m": 2}, False)
    page = http.post("/call/store.list", json={**place, "filter": {"m": {"$gt": 1}}}).json()
    assert page == {"docs": [patched], "cursor": None}


@pytest.mark.parametrize(
    ("function", "body", "status", "code"),
    [
        ("store.get", "{", 400, "invalid_input"),
        ("store.get", "[]", 400, "invalid_input"),
        ("store.get", b'{"key":"\xff"}', 400, "invalid_input"),
        ("store.get", '{"key":"\\ud800"}', 400, "invalid_input"),
        ("store.set", '{"key":"a","value":{"n":NaN}}', 400, "invalid_input"),
        ("store.set", '{"key":"a","value":' + "[" * 100_000, 413, "limit_exceeded"),
        ("store.set", '{"key":"a","value":{},"if_version":9}', 409, "conflict"),
        ("store.patch", '{"key":"b","value":{}}', 404, "not_found"),
        ("keys.revoke", "{", 400, "invalid_input"),
        ("nothing", "{}", 404, "not_found"),
        ("../nothing", "{}", 404, "not_found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_have_one_shape_and_a_fitting_status(site, function, body, status, code):
    doc = site.store.set("a", {})
    response = site.http().post(f"/call/{function}", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert site.store.get("a") == doc


def test_http_has_the_same_permission_check(site):
    assert site.http(key=None).post("/call/store.count").status_code == 401
    http = site.http(site.key(namespaces=[("kim",)], read_only=True))
    assert http.post("/call/store.count", json={"namespace": ["kim"]}).json() == 0
    assert http.post("/call/store.count").status_code == 403
    assert http.post("/call/store.clear", json={"namespace": ["kim"]}).status_code == 403


@pytest.mark.parametrize("body", [lambda: b" " * 1001, lambda: iter([b" " * 600] * 2)])
def test_a_body_past_the_limit_is_refused(site, monkeypatch, body):
    monkeypatch.setattr(limits, "FRAME_BYTES", 1000)
    assert site.http().post("/call/store.count", content=body()).status_code == 413


def test_an_idempotency_key_applies_a_write_once_for_each_caller(site):
    def add(http, token):
        body, headers = {"key": "a", "value": {}}, {"idempotency-key": token}
        return http.post("/call/store.set", json=body, headers=headers).json()["version"]

    first, other = site.http(), site.http(site.key(admin=True))
    assert add(first, "1") == add(first, "1") == site.store.get("a").version
    assert add(first, "1") < add(other, "1") < add(first, "2")


def test_openapi_is_valid_and_shows_a_key_only_its_functions(site):
    class Task(pydantic.BaseModel):
        title: str

    @site.app.mutation
    def add(ctx, task: Task) -> list[Task]:
        """Add a task."""

    @site.app.query
    def page(ctx) -> crux.Page: ...

    def paths(key):
        validate(spec := site.http(key).get("/openapi.json").json())
        return spec["paths"]

    assert paths(ADMIN)["/call/add"]["post"]["description"] == "Add a task."
    assert set(paths(site.key(functions=["page"]))) - set(paths(None)) == {
        "/call/page",
        "/call/keys.mint",
    }
    assert "/call/store.set" in paths(None)


def test_health_needs_no_key_and_tells_when_the_store_is_gone(site):
    http = site.http(key=None)
    assert http.get("/health", headers={"host": "10.0.0.7"}).json() == {"status": "ok"}
    site.store.close()
    assert http.get("/health").status_code == 503


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"host": "localhost.evil.example"}, 403),
        ({"host": "evil.example", "origin": "http://evil.example"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "[::1]:80"}, 200),
        ({"host": "Crux.Example:443", "origin": "https://crux.example:443"}, 200),
        ({"origin": "https://ui.example"}, 200),
    ],
)
def test_host_and_origin_are_checked(site, headers, status):
    site.options = {"hosts": ["crux.example"], "origins": ["https://ui.example/"]}
    assert site.http().post("/call/store.count", headers=headers).status_code == status


def test_only_an_allowed_page_opens_a_socket_or_passes_cors(site):
    site.options = {"origins": ["https://ui.example"]}
    with pytest.raises(InvalidStatus, match="403"):
        site.socket(origin="https://evil.example")
    site.socket(origin="https://ui.example")
    asking = {
        "origin": "https://ui.example",
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
    }
    answer = site.http(key=None).options("/call/store.get", headers=asking)
    assert answer.headers["access-control-allow-origin"] == "https://ui.example"


def test_a_taken_port_is_named(site):
    with pytest.raises(crux.Unavailable, match=str(site.running.port)):
        crux.Server(site.store).start(port=site.running.port)


def test_it_mounts_in_a_fastapi_app_whose_own_lifespan_still_runs(site):
    events = []

    @asynccontextmanager
    async def lifespan(app):
        events.append("start")
        yield
        events.append("stop")

    api = fastapi.FastAPI(lifespan=lifespan)

    @api.post("/note")
    async def note():
        await site.store.aset("a", {})

    crux.Server(site.store, admin_key=ADMIN).mount(api, "/crux")
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    server = uvicorn.Server(uvicorn.Config(api, log_config=None))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        http = httpx.Client(base_url=f"http://{address}", trust_env=False)
        with http, site.client(url=f"ws://{address}/crux").watch(lambda tx: tx.count()) as live:
            assert live.next() == 0
            http.post("/note")
            assert live.next(PATIENCE) == 1
            assert http.get("/crux/openapi.json").json()["servers"] == [{"url": "/crux"}]
            assert site.client(url=f"ws://{address}/crux").blobs.put(b"x").size == 1
    finally:
        server.should_exit = True
        thread.join()
    assert events == ["start", "stop"]
    assert "crux-broadcast" not in [thread.name for thread in threading.enumerate()]
