import json
from contextlib import ExitStack
from dataclasses import replace

import httpx
import msgspec
import pytest

import crux
from crux.blocks import Principal, Spaces
from crux.transports.protocol.messages import Fault
from tests.conftest import KEY

WAYS = ["process", "websocket", "http"]


class OverHttp:
    """A remote store whose named functions go by HTTP."""

    def __init__(self, store, client):
        self._store, self._client = store, client

    def __getattr__(self, name):
        return getattr(self._store, name)

    def call(self, function, /, **args):
        response = self._client.post(f"/call/{function}", content=json.dumps(args))
        if response.is_success:
            return response.json()
        raise msgspec.convert(response.json()["error"], Fault).error()


class World:
    """One store, and principals who reach it in process or each with a space key."""

    def __init__(self, stack, store, way="process", model=None):
        self.store, self.way, self.model = store, way, model
        self._stack, self._running = stack, None

    @property
    def running(self):
        if self._running is None:
            server = crux.Server(self.store, admin_key=KEY, model=self.model)
            self._running = self._stack.enter_context(server.start(port=0))
        return self._running

    def __call__(self, user=None, agent=None, application=None, tenant="acme", way=None, **rights):
        """Spaces for a principal, with every permission and space unless they are listed."""
        who, way = Principal(tenant, user, agent, application, **rights), way or self.way
        if way == "process":
            return Spaces(self.store, who, model=self.model)
        secret = self.key(**msgspec.structs.asdict(who))
        spaces = Spaces(self.client(secret))
        if way == "http":
            root = OverHttp(spaces._caller.root, self.http(secret))
            spaces._caller = replace(spaces._caller, root=root)
        return spaces

    def key(self, tenant="acme", **scope):
        return crux.Keys(self.store).create("test", tenant=tenant, **scope)[1]

    def client(self, secret):
        return self._stack.enter_context(crux.open(self.running.url, key=secret))

    def http(self, secret):
        client = httpx.Client(
            base_url=self.running.url.replace("ws", "http", 1),
            headers={"authorization": f"Bearer {secret}", "content-type": "application/json"},
            trust_env=False,
            verify=False,  # there is no TLS here, and loading the certificates is slow
        )
        return self._stack.enter_context(client)


@pytest.fixture
def open_world(path, clock):
    with ExitStack() as stack:

        def open_world(way="process", model=None, **options):
            store = crux.open(path, **{"clock": clock, "sweep_every": None, **options})
            return World(stack, stack.enter_context(store), way, model)

        yield open_world


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def world(open_world, way):
    return open_world(way)


def said(notes):
    return [note.content for note in notes]
