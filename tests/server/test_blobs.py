"""Blobs through a server: by HTTP, and under keys."""

import json
import os
import select
import socket
import socketserver
import threading
from contextlib import suppress

import httpx
import pytest

import crux
from crux import limits
from crux.testing.conformance.test_blobs import BIG
from tests.server.conftest import ADMIN, eventually
from tests.store.test_blobs import blob_files

KIM = {"namespace": json.dumps(["kim"])}


def test_a_blob_goes_up_is_attached_and_comes_down_over_http(site):
    http = site.http(site.key(namespaces=[("kim",)]))
    blob = http.post("/blobs", params=KIM, content=BIG).json()
    write = {"namespace": ["kim"], "key": "a", "value": {}, "blobs": [blob]}
    assert http.post("/call/store.set", json=write).json()["blobs"] == [blob]
    kim = site.store.namespace("kim")
    assert kim.blobs.read(kim.get("a").blobs[0]) == BIG
    whole = http.get(url := f"/blobs/{blob['id']}", params=KIM)
    assert (whole.content, whole.headers["content-disposition"]) == (BIG, "attachment")
    assert http.head(url, params=KIM).headers["content-length"] == str(len(BIG))
    for asked, wanted in {"3-4": BIG[3:5], "9-": BIG[9:], "-2": BIG[-2:], "0-9999999": BIG}.items():
        part = http.get(url, params=KIM, headers={"range": f"bytes={asked}"})
        assert (part.status_code, part.content) == (206, wanted)
    assert http.get(url, params=KIM, headers={"range": f"bytes={len(BIG)}-"}).status_code == 416
    assert http.get(url, params={"namespace": "kim"}).status_code == 400
    assert http.get("/blobs/nonsense", params=KIM).status_code == 400


def test_a_key_learns_nothing_of_another_namespaces_blobs(site):
    real, none = site.store.namespace("kim").blobs.put(b"secret"), crux.Blob("0" * 64, 6)
    secret = site.key(namespaces=[("mei",)])
    http, client = site.http(secret), site.client(secret)
    for blob in real, none:
        assert site.http(None).get(f"/blobs/{blob.id}", params=KIM).status_code == 401
        assert http.get(f"/blobs/{blob.id}", params=KIM).status_code == 403
        assert http.get(f"/blobs/{blob.id}", params={"namespace": '["mei"]'}).status_code == 404
        with pytest.raises(crux.PermissionDenied):
            client.namespace("kim").blobs.read(blob)
        with pytest.raises(crux.NotFound):
            client.namespace("mei").set("a", {}, blobs=[blob])
    with pytest.raises(crux.PermissionDenied, match="does not reach"):
        client.namespace("kim").blobs.put(BIG * 4)
    assert len(blob_files(site.path.parent)) == 1


def test_a_read_only_key_reads_and_cannot_put(site):
    blob = site.store.namespace("kim").blobs.put(b"x")
    secret = site.key(namespaces=[("kim",)], read_only=True)
    kim = site.client(secret).namespace("kim")
    assert kim.blobs.read(blob) == b"x"
    with pytest.raises(crux.PermissionDenied):
        kim.blobs.put(b"y")
    assert site.http(secret).post("/blobs", params=KIM, content=b"y").status_code == 403


def test_a_named_function_is_confined_to_its_keys_blobs(site):
    @site.app.mutation
    def keep(ctx, user: str) -> crux.Blob:
        return ctx.store.namespace(user).blobs.put(b"x")

    @site.app.query
    def show(ctx, user: str, id: str) -> str:
        return ctx.store.namespace(user).blobs.read(crux.Blob(id, 1)).decode()

    client = site.client(site.key(namespaces=[("kim",)], functions=["*"]))
    id = site.store.namespace("mei").blobs.put(b"x").id
    assert client.call("keep", user="kim")["id"] == id
    assert client.call("show", user="kim", id=id) == "x"
    for function, args in ("keep", {}), ("show", {"id": id}):
        with pytest.raises(crux.PermissionDenied):
            client.call(function, user="mei", **args)


def test_revoking_a_key_ends_its_upload(site):
    key, secret = site.keys.create("kim", namespaces=[()])

    def parts():
        yield BIG
        site.keys.revoke(key.id)
        yield BIG

    with pytest.raises(crux.Unauthenticated):
        site.client(secret).blobs.put(parts())
    assert blob_files(site.path.parent) == []


@pytest.mark.parametrize("ending", ["hangs up", "falls silent"])
def test_an_unfinished_upload_leaves_nothing(site, monkeypatch, ending):
    monkeypatch.setattr(limits, "UPLOAD_IDLE_SECONDS", 0.5 if ending == "falls silent" else 99)
    with socket.create_connection(("127.0.0.1", site.running.port)) as client:
        head = f"POST /blobs HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {ADMIN}\r\n"
        client.sendall(f"{head}content-length: {2 * len(BIG)}\r\n\r\n".encode() + BIG)
        eventually(lambda: blob_files(site.path.parent))
        if ending == "hangs up":
            client.close()
        eventually(lambda: not blob_files(site.path.parent))


def test_a_download_never_passes_damage_off_as_the_blob(site):
    url = f"/blobs/{site.store.blobs.put(BIG).id}"
    [file] = blob_files(site.path.parent)
    file.write_bytes(BIG[:-1])
    with pytest.raises(httpx.RemoteProtocolError):
        site.http().get(url)
    file.write_bytes(BIG[1:])
    assert site.http().get(url).json()["error"]["code"] == "corrupt"


def test_a_stream_carries_on_across_a_restart_and_an_upload_says_it_failed(site):
    client = site.client()
    stream = client.blobs.stream(client.blobs.put(BIG))
    first = next(stream)
    site.stop()
    with pytest.raises(crux.Unavailable, match="upload"):
        client.blobs.put(b"x")
    assert site.running
    assert first + b"".join(stream) == BIG


def test_an_upload_takes_the_proxy_that_the_websocket_takes(site, monkeypatch):
    site.options["hosts"] = ["crux.test"]
    port, asked = site.running.port, []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(list(iter(self.rfile.readline, b"\r\n")))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                ends = {server: self.connection, self.connection: server}
                while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                    ends[ready].sendall(data)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://kim:pw@127.0.0.1:{proxy.server_address[1]}")
        with crux.open(f"ws://crux.test:{port}", key=ADMIN) as client:
            assert client.blobs.read(client.blobs.put(b"x")) == b"x"
        proxy.shutdown()
    assert [b"Proxy-Authorization: Basic a2ltOnB3\r\n" in head for head in asked] == [True, True]
