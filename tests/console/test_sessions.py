import json
import os
import re
import signal
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

import crux
from crux import limits
from tests.cli.conftest import shell  # noqa: F401 - a fixture


def begin(site, ticket=None):
    """A browser's cookie jar, and the answer to its signing in."""
    http = site.http(key=None)
    ticket = ticket or site.server.sessions.ticket()
    return http, http.post("/console/session", json={"ticket": ticket})


def renews(http, answer):
    return http.post("/console/session", json={"proof": answer.json()["proof"]}).status_code == 200


def hello(url, secret):
    with connect(url, proxy=None) as socket:
        socket.send(json.dumps({"type": "hello", "protocol": 1, "key": secret}))
        return json.loads(socket.recv())["type"]


def test_a_ticket_works_once_and_not_for_long(site):
    first, second = (site.server.sessions.ticket() for _ in range(2))
    assert [begin(site, first)[1].status_code for _ in range(2)] == [200, 401]
    site.clock.advance(limits.TICKET_SECONDS)
    assert "used or has expired" in begin(site, second)[1].text


def test_a_session_takes_both_its_halves_and_ends(site):
    http, answer = begin(site)
    assert {"HttpOnly", "SameSite=strict"} <= set(answer.headers["set-cookie"].split("; "))
    assert renews(http, answer)
    assert not renews(site.http(key=None), answer)
    assert http.post("/console/session", json={}).status_code == 401
    site.clock.advance(limits.SESSION_SECONDS)
    assert not renews(http, answer)


def test_a_pass_is_brief_and_good_only_at_the_consoles_socket(site):
    token, url = begin(site)[1].json()["token"], site.running.url
    assert (hello(f"{url}/console/ws", token), hello(f"{url}/ws", token)) == ("welcome", "error")
    assert site.http(token).post("/call/store.count").status_code == 401
    assert hello(f"{url}/console/ws", site.key(namespaces=[()])) == "error"
    site.clock.advance(limits.PASS_SECONDS)
    assert hello(f"{url}/console/ws", token) == "error"


def test_a_session_ends_with_the_key_that_invited_it(site):
    key, secret = site.keys.create("ops", admin=True)
    http, answer = begin(site, site.client(secret).call("devtools.ticket"))
    assert renews(http, answer)
    site.keys.revoke(key.id)
    assert not renews(http, answer)
    assert hello(f"{site.running.url}/console/ws", answer.json()["token"]) == "error"

    ticket = site.client().call("devtools.ticket")
    with pytest.raises(crux.Unauthenticated):
        crux.Server(site.store, admin_key="the-key-that-replaced-it").sessions.open(ticket)
    assert site.server.sessions.open(ticket)


def test_bad_requests_are_refused_and_only_the_consoles_files_are_served(site):
    http = site.http(key=None)
    for body, status in (b"", 400), (b'{"proof": 1}', 400), (b"x" * 2000, 413):
        assert http.post("/console/session", content=body).status_code == status
    foreign = http.post("/console/session", json={}, headers={"origin": "http://elsewhere.test"})
    assert foreign.status_code == 403
    for name in "package.json", "console/tsconfig.json", "console/%2e%2e/%2e%2e/keys.py", "src":
        assert http.get(f"/console/files/{name}").status_code == 404
    assert "<title>" in http.get("/console", follow_redirects=True).text


def test_one_line_serves_a_store_in_memory_beside_another(capsys):
    with crux.open(":memory:") as store, crux.console(store) as one, crux.console(store) as two:
        assert one.port != two.port and "ticket" not in repr(one)
        assert (
            httpx.get(f"http://127.0.0.1:{one.port}/devtools", trust_env=False).status_code == 401
        )
        with pytest.raises(crux.Unavailable, match="cannot listen"):
            crux.console(store, port=one.port)
    said = capsys.readouterr().err
    assert "ticket" not in said and Path(said.split()[-1]).read_text().startswith(two.url)


def test_crux_dev_keeps_its_link_out_of_a_log(shell):  # noqa: F811
    shell.env |= {"TMPDIR": str(shell.folder), "CRUX_ADMIN_KEY": (key := "a-key-for-the-tests")}
    dev = shell.start("dev", "app.db", "--port", "0")
    url, saved = (dev.stdout.readline().decode().split()[-1] for _ in range(2))
    assert os.stat(saved).st_mode & 0o777 == 0o600
    printed = re.search(r"http\S+", shell.terminal("dev", url, "--key", key))[0]
    for link in Path(saved).read_text().strip(), printed:
        console, ticket = link.split("#ticket=")
        assert httpx.post(f"{console}session", json={"ticket": ticket}, trust_env=False).is_success
    dev.send_signal(signal.SIGTERM)
    assert (dev.communicate(), dev.returncode) == ((b"", b""), 0)
    assert os.listdir(shell.folder) == ["app.db"]
    assert ticket.encode() not in (shell.folder / "app.db").read_bytes()


def test_a_page_refuses_to_hold_a_key(stranger):
    stranger.page.goto(stranger.url)
    said = stranger.page.evaluate(
        """async (key) => {
          const { connect } = await import("./files/src/index.js");
          const refusal = async (options) => connect("/", options).count();
          const tries = [{ key }, { token: () => key }].map(refusal);
          return Promise.all(tries.map((each) => each.catch(({ code }) => code)));
        }""",
        stranger.site.key(namespaces=[()]),
    )
    assert said == ["usage_error", "usage_error"]
