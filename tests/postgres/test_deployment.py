"""What the deployment page tells its reader to run."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import crux
from crux.blocks import Spaces
from tests.conftest import KEY
from tests.postgres.servers import free_ports, missing

SETUP = Path(__file__).parents[2] / "deploy" / "setup.sql"


def fill(store):
    notes = store.namespace("kim")
    notes.index("n")
    notes.set("a", {"n": 1}, text="green tea", vector=[1, 2], blobs=[notes.blobs.put(b"bytes")])
    return notes.get("a")


def holds(store, doc):
    notes = store.namespace("kim")
    assert notes.list(filter={"n": 1}).docs == [doc]
    assert [hit.key for hit in notes.search("tea", vector=[1, 2])] == ["a"]
    assert notes.blobs.read(doc.blobs[0]) == b"bytes"


def test_a_file_moves_into_the_database_and_is_backed_up_from_it(shell, connect, postgres_url):
    with crux.open(shell.folder / "app.db") as file:
        doc, (key, _) = fill(file), crux.Keys(file).create("kim")
    shell.json("import", postgres_url, "app.db", "--access-keys")
    assert shell.json("check", postgres_url)["problems"] == []
    shell.json("backup", postgres_url, "copy.db")
    for store in connect(), connect(shell.folder / "copy.db"):
        holds(store, doc)
        assert crux.Keys(store).list() == [key]


def test_a_dump_restores(connect, postgres, postgres_url, schema):
    doc, url = fill(connect()), postgres_url.partition("?")[0]
    dump = subprocess.check_output([postgres.programs / "pg_dump", url, "--schema", schema])
    postgres.sql(f"DROP SCHEMA {schema} CASCADE")
    restore = [postgres.programs / "psql", url, "-X", "--set=ON_ERROR_STOP=1"]
    subprocess.run(restore, input=dump, check=True, capture_output=True)
    holds(store := connect(), doc)
    fill(store)


def test_the_setup_script_makes_a_database_that_opens(own_postgres, connect):
    if not own_postgres.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        missing("pgvector")
    for drop in "DATABASE", "ROLE":
        own_postgres.sql(f"DROP {drop} crux", user="admin", database="postgres")
    url = own_postgres.url(user="admin", database="postgres").partition("?")[0]
    command = [own_postgres.programs / "psql", url, "-X", "--set=ON_ERROR_STOP=1", "-f", SETUP]
    subprocess.run(command, env={"CRUX_DATABASE_PASSWORD": own_postgres.password}, check=True)
    holds(store := connect(own_postgres.url()), fill(store))


def test_a_client_opens_if_any_of_its_servers_is_up():
    down = [f"ws://127.0.0.1:{port}" for port in free_ports(3)]
    with crux.open() as store, crux.Server(store, admin_key=KEY).start(port=0) as running:
        client = crux.open(", ".join([*down, running.url]), key=KEY)
        assert store.blobs.read(client.blobs.put(b"bytes")) == b"bytes"
        client.close()
    with pytest.raises(crux.Unavailable, match="is `crux serve` running"):
        crux.open(",".join(down), key=KEY)


def test_a_servers_model_is_asked_at_its_url_with_its_own_key(shell, stack):
    asked = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            asked.append((self.path, self.headers["authorization"], body["model"]))
            choice = {"finish_reason": "stop", "message": {"content": '{"facts": []}'}}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    endpoint = stack.enter_context(HTTPServer(("127.0.0.1", 0), Endpoint))
    threading.Thread(target=endpoint.serve_forever, args=(0.01,)).start()
    stack.callback(endpoint.shutdown)
    shell.env |= {"CRUX_ADMIN_KEY": KEY, "OPENAI_API_KEY": "another's", "CRUX_MODEL_KEY": "its own"}
    shell.env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    base = f"http://127.0.0.1:{endpoint.server_port}/v1"
    _, url, _ = shell.serve("--model", "small", "--model-url", base)
    rights = {"permissions": ["read", "write"], "spaces": ["shop"]}
    with crux.open(url, key=KEY) as admin:
        _, secret = crux.Keys(admin).create("kim", tenant="acme", user="kim", **rights)
    with crux.open(url, key=secret) as client:
        Spaces(client)["shop"].remember("I live in Oslo.")
    assert set(asked) == {("/v1/chat/completions", "Bearer its own", "small")}
    assert "needs --model" in shell.refusal("serve", "app.db", "--port", "0", "--model-url", base)
