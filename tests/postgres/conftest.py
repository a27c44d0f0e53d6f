import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

import crux
from crux.testing.conformance.suite import PATIENCE
from tests.cli.conftest import shell  # noqa: F401
from tests.postgres.servers import start_postgres
from tests.server import proxy as proxies
from tests.spaces.test_webhooks import receiver  # noqa: F401


class Proxy(proxies.Proxy):
    def _pump(self, source, sink, replies):
        """A crashed server resets its connections, and the other end must hear of that too."""
        super()._pump(source, sink, replies)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def schema(postgres_url):
    return postgres_url.rpartition("=")[2]


@pytest.fixture
def connect(stack, postgres_url):
    """Opens the test's store once more, as another machine would."""

    def connect(url=postgres_url, **options):
        return stack.enter_context(crux.open(url, **{"sweep_every": None, **options}))

    return connect


@pytest.fixture
def proxy(stack, postgres):
    return stack.enter_context(closing(Proxy(postgres.port)))


@pytest.fixture
def proxied(postgres, schema, proxy):
    """The URL of the test's store by way of the proxy."""
    return postgres.url(schema, port=port_of(proxy))


@pytest.fixture
def own_postgres():
    """One to crash. Left to its settings, it would lose the last ten seconds of commits."""
    with start_postgres("fsync=off", "wal_writer_delay=10s") as server:
        server.reload("synchronous_commit", "off")
        yield server


@pytest.fixture
def background(stack):
    return stack.enter_context(ThreadPoolExecutor(16)).submit


def port_of(proxy):
    return int(proxy.url.rpartition(":")[2])


class Trap:
    """A clock. A commit reads it once it has its locks, and before it has sent its rows."""

    def __init__(self, clock):
        self._clock = clock
        self.once = None

    def __call__(self):
        action, self.once = self.once, None
        if action:
            action()
        return self._clock()

    def stall(self, start):
        """Call `start`, wait until its commit is under way, and give what lets that go on."""
        entered, released = threading.Event(), threading.Event()
        self.once = lambda: (entered.set(), released.wait(PATIENCE))
        started = start()
        assert entered.wait(PATIENCE)
        return lambda: (released.set(), started.result(PATIENCE))[1]


@pytest.fixture
def trap(clock):
    return Trap(clock)
