import signal

import pytest

import crux
from crux.opening import described

APP = """
import crux

app = crux.App()

@app.query
def greet(ctx, name: str) -> str:
    return f"{ctx.principal.name} greets {name}"
"""


def test_the_first_start_makes_a_key_that_stays_out_of_the_output(shell):
    server, url, said = shell.serve()
    saved = shell.folder / "app.db.admin-key"
    secret = saved.read_text().strip()
    assert secret not in said and "app.db.admin-key" in said
    assert saved.stat().st_mode & 0o777 == 0o600
    assert "wants a key" in shell.refusal("list", url)
    shell.json("set", url, "a", "{}", "--key", secret)
    server.send_signal(signal.SIGTERM)
    assert (server.communicate(), server.returncode) == ((b"", b""), 0)
    assert not (shell.folder / "app.db-wal").exists()  # it closed the store

    _, url, said = shell.serve()
    assert "admin key" not in said
    assert shell.json("get", url, "a", "--key", secret)["key"] == "a"


def test_keys_and_named_functions_from_the_command_line(shell):
    (shell.folder / "greeter.py").write_text(APP)
    _, url, _ = shell.serve("--app", "greeter:app")
    made = shell.json("keys", "create", "app.db", "ui", "-f", "greet", "-n", "a/b", "--read-only")
    secret = made.pop("secret")
    assert shell.json("keys", "list", "app.db")[1:] == [made]
    assert made["id"] in shell.terminal("keys", "list", "app.db")
    assert shell.json("call", url, "greet", '{"name": "you"}', "--key", secret) == "ui greets you"
    with crux.open(url, key=secret) as client, client.subscribe("greet", name="you") as live:
        live.next()
        shell.json("keys", "revoke", "app.db", made["id"])
        with pytest.raises(crux.Unauthenticated):
            live.next(30)


def test_a_client_outlives_a_killed_server_and_loses_nothing(shell):
    shell.env["CRUX_ADMIN_KEY"] = key = "a-key-for-the-tests"
    server, url, _ = shell.serve()
    with crux.open(url, key=key) as client, client.watch(lambda tx: tx.count()) as live:
        client.set("a", {})
        assert live.next() == 1
        server.kill()
        server.wait()
        shell.json("set", "app.db", "b", "{}")
        shell.serve("--port", url.rpartition(":")[2])
        assert live.next(30) == 2


def test_a_stores_address_is_shown_without_its_password():
    for url in "postgresql://kim:a@b@host/app", "postgresql://host/app?password=a@b":
        assert described(url) == "postgresql://host/app"
    assert described("postgresql://host?password=a@b") == "postgresql://host"
