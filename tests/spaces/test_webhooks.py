"""Webhooks, sent to a receiver on loopback and checked by the specification's own library."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook as Verifier

import crux
from crux.blocks import WebhookSender
from crux.blocks.spaces import addresses, posting
from crux.blocks.spaces.sender import RETRIES
from tests.server.conftest import eventually

ADDED = ["note.added"]


class Receiver(ThreadingHTTPServer):
    """Gives `answers` in turn, and then 204."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/in?from=crux"
        self.got, self.answers, self.open = [], [], threading.Event()
        self.open.set()

    def ids(self):
        return [headers["webhook-id"] for _, headers, _ in self.got]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.got.append((self.path, dict(self.headers), body))
        self.server.open.wait()
        status, headers = self.server.answers.pop(0) if self.server.answers else (204, {})
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.open.set()
        server.shutdown()


@pytest.fixture
def world(open_world):
    return open_world()


@pytest.fixture
def send(world):
    return WebhookSender(world.store).send_due


def test_a_server_sends_what_was_queued_before_it_started_signed(open_world, receiver):
    world = open_world(clock=time.time)
    hook = world().webhooks.add(receiver.url, types=ADDED, private=True)
    notes = [world(None, "bot")["s"].add(f"words {n}") for n in range(3)]
    assert [(each.waiting, each.secret) for each in world().webhooks.list()] == [(3, None)]
    assert world.running
    eventually(lambda: world().webhooks.list()[0].waiting == 0)
    events = [Verifier(hook.secret).verify(body, headers) for _, headers, body in receiver.got]
    assert [event["data"]["note"] for event in events] == [note.id for note in notes]
    assert (events[0]["type"], events[0]["data"]["agent"]) == ("note.added", "bot")
    assert receiver.got[0][0] == "/in?from=crux" and "words" not in str(events)


def test_a_failure_is_tried_again_on_schedule_under_one_id(world, receiver, send, clock):
    world().webhooks.add(receiver.url, types=ADDED, private=True)
    receiver.answers = [(500, {}), (307, {"location": "/else"}), (429, {"retry-after": "9000"})]
    world()["s"].add("x")
    for attempts, pause in enumerate([5, 300, 9000], 1):
        assert (send(), len(receiver.got)) == (0, attempts)
        clock.advance(pause * 0.85)
        assert (send(), len(receiver.got)) == (0, attempts)
        clock.advance(pause * 0.16)
    assert world().webhooks.list()[0].error == "HTTP 429"
    assert (send(), len(set(receiver.ids()))) == (1, 1)
    assert {path for path, *_ in receiver.got} == {"/in?from=crux"}
    assert [(each.error, each.waiting) for each in world().webhooks.list()] == [(None, 0)]


def test_an_event_is_given_up_in_the_end_and_holds_up_no_other(world, receiver, send, clock):
    world().webhooks.add(receiver.url, types=ADDED, private=True)
    receiver.answers = [(400, {}), (204, {}), *[(400, {})] * 20]
    world()["s"].add("refused"), world()["s"].add("taken")
    assert send() == 1
    for pause in *RETRIES, RETRIES[-1]:
        clock.advance(pause)
        send()
    assert (len(receiver.got), world().webhooks.list()[0].waiting) == (len(RETRIES) + 2, 0)


def test_gone_ends_a_webhook(world, receiver, send):
    world().webhooks.add(receiver.url, private=True)
    receiver.answers = [(410, {})]
    world()["s"].add("x")
    send(), world()["s"].add("y"), send()
    assert (len(receiver.got), world().webhooks.list()[0].active) == (1, False)


def test_several_senders_send_each_event_once(world, receiver):
    world().webhooks.add(receiver.url, types=ADDED, private=True)
    for n in range(30):
        world()["s"].add(f"n{n}")
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(WebhookSender.send_due, [WebhookSender(world.store)] * 3)) == 30
    assert len(receiver.ids()) == len(set(receiver.ids())) == 30


def test_another_sender_takes_over_from_one_that_was_killed(world, receiver, send, spawn, clock):
    world().webhooks.add(receiver.url, types=ADDED, private=True)
    world()["s"].add("x")
    receiver.open.clear()
    script = """
        from crux.blocks import WebhookSender
        WebhookSender(crux.open(path, clock=lambda: float(args[0]))).send_due()
    """
    child = spawn(script, clock.now)
    eventually(lambda: receiver.got)
    child.kill(), child.wait(), receiver.open.set()
    assert send() == 0
    clock.advance(121)
    assert (send(), len(set(receiver.ids()))) == (1, 1)


def test_a_receiver_that_never_answers_is_cut_off(world, receiver, send, monkeypatch):
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 0.1)
    world().webhooks.add(receiver.url, types=ADDED, private=True)
    world()["s"].add("x")
    receiver.open.clear()
    assert send() == 0 and world().webhooks.list()[0].error


def test_a_webhook_hears_only_what_its_maker_may_see(world, receiver):
    makers = {"pool": world(), "kim": world("kim"), "b": world(spaces=["b"])}
    for name, maker in makers.items():
        maker.webhooks.add(receiver.url + name, types=ADDED, private=True)
    world().webhooks.add(receiver.url + "all", types=ADDED, private=True, all_audiences=True)
    world()["a"].add("x"), world("kim")["a"].add("x"), world("lee")["b"].add("x")
    world(tenant="other")["a"].add("x")
    waiting = {
        hook.url.removeprefix(receiver.url): hook.waiting for hook in world().webhooks.list()
    }
    assert waiting == {"pool": 1, "kim": 2, "b": 0, "all": 3}
    assert not makers["kim"].webhooks.remove(world().webhooks.list()[0].id)
    assert len(makers["kim"].webhooks.list()) == 1
    with pytest.raises(crux.PermissionDenied):
        makers["kim"].webhooks.add(receiver.url, private=True, all_audiences=True)


def test_nothing_is_sent_for_an_erased_user_or_a_removed_webhook(world, receiver, send):
    world().webhooks.add(receiver.url, types=ADDED, private=True, all_audiences=True)
    removed = world().webhooks.add(receiver.url, private=True)
    world("kim")["s"].add("x")
    world().erase_user("kim"), world().webhooks.remove(removed.id)
    assert (send(), receiver.got) == (0, [])


def test_private_addresses_are_told_from_public_ones():
    private = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"]
    private += ["0.0.0.0", "224.0.0.1", "::", "::1", "fe80::1%1", "fd00::1", "ff02::1", "::7f00:1"]
    private += ["::ffff:127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert list(filter(addresses.is_public, private)) == []
    assert all(map(addresses.is_public, ["93.184.215.14", "2606:2800::1", "64:ff9b::5db8:d70e"]))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost.", "a.localhost", "2130706433", "[::1]"])
def test_a_private_address_is_refused_unless_allowed(world, host):
    with pytest.raises(crux.PermissionDenied, match="private address"):
        world().webhooks.add(f"http://{host}/in")
    assert world().webhooks.list() == []


def test_a_name_that_leads_to_a_private_address_gets_nothing(world, receiver, send, monkeypatch):
    lookup = socket.getaddrinfo

    def to_the_receiver(host, port, *args, **named):
        return lookup(host if named.get("flags") else "127.0.0.1", port, *args, **named)

    monkeypatch.setattr(socket, "getaddrinfo", to_the_receiver)
    world().webhooks.add(f"http://hooks.invalid:{receiver.server_port}/in")
    world()["s"].add("x")
    assert (send(), receiver.got) == (0, [])
    assert "private address" in world().webhooks.list()[0].error


def test_a_space_key_cannot_allow_a_private_address(open_world, receiver):
    with pytest.raises(crux.PermissionDenied, match="not a space key"):
        open_world("http")().webhooks.add(receiver.url, private=True)


def test_a_bad_webhook_is_refused(world):
    for url in (
        "ftp://a.invalid",
        "a.invalid",
        "http://",
        "http://a:b@c.invalid",
        "http://a/\r\nx: y",
    ):
        with pytest.raises(crux.InvalidInput, match="http or https"):
            world().webhooks.add(url)
    with pytest.raises(crux.InvalidInput, match="addded"):
        world().webhooks.add("https://a.invalid", types=["note.addded"])
    with pytest.raises(crux.PermissionDenied, match="admin"):
        world(permissions=["read", "write"]).webhooks.add("https://a.invalid")
