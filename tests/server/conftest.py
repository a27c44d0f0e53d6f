import json
import time
from contextlib import ExitStack

import httpx
import pytest
from websockets.sync.client import connect

import crux
from crux.testing import ManualClock
from tests.server.proxy import Proxy

ADMIN = "the-tests-admin-key"
PATIENCE = 30


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


class Socket:
    """A client that speaks the protocol by hand, as one in another language would."""

    def __init__(self, connection):
        self.connection = connection

    def send(self, type, **fields):
        self.connection.send(json.dumps({"type": type, **fields}))

    def receive(self):
        return json.loads(self.connection.recv(PATIENCE))

    def ask(self, type, **fields):
        self.send(type, **fields)
        return self.receive()


class Site:
    """A real server on a file, and the ways to reach it."""

    def __init__(self, stack, path):
        self.path = path
        self.clock = ManualClock()
        self.store = stack.enter_context(crux.open(path, clock=self.clock, sweep_every=None))
        self.keys = crux.Keys(self.store)
        self.app = crux.App()
        self.options = {}
        self._stack = stack
        self._running = None
        self._port = 0

    @property
    def running(self):
        if self._running is None:
            server = crux.Server(self.store, self.app, admin_key=ADMIN, **self.options)
            self._running = self._stack.enter_context(server.start(port=self._port))
            self._port = self._running.port
        return self._running

    @property
    def server(self):
        return self.running._uvicorn.config.app

    def stop(self):
        self.running.stop()
        self._running = None

    def key(self, name="test", **scope):
        return self.keys.create(name, **scope)[1]

    def client(self, key=ADMIN, url=None, **options):
        return self._stack.enter_context(crux.open(url or self.running.url, key=key, **options))

    def proxy(self):
        proxy = Proxy(self.running.port)
        self._stack.callback(proxy.close)
        return proxy

    def socket(self, key=ADMIN, **options):
        opened = connect(f"{self.running.url}/ws", proxy=None, close_timeout=0.2, **options)
        socket = Socket(self._stack.enter_context(opened))
        if key:
            assert socket.ask("hello", protocol=1, key=key)["type"] == "welcome"
        return socket

    def http(self, key=ADMIN):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        base = self.running.url.replace("ws", "http", 1)
        client = httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=PATIENCE)
        return self._stack.enter_context(client)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.delenv("CRUX_KEY", raising=False)
    with ExitStack() as stack:
        yield Site(stack, tmp_path / "site.db")
