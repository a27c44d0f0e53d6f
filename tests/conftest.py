import os
from contextlib import ExitStack

import pytest

import crux
from crux.testing import ManualClock

pytest_plugins = ["tests.children", "tests.postgres.servers"]

# For the tests and the programs that they start: no framework may trace, or look for updates.
os.environ |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
os.environ |= {"DO_NOT_TRACK": "1", "PYDANTIC_AI_NO_BANNER": "1"}

KEY = "a-test-key-of-16+-chars"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def path(tmp_path):
    """Where a store's file may go, in a folder of its own."""
    return tmp_path / "store.db"


@pytest.fixture(params=["memory", "file", "remote", "postgres"])
def open_store(request, path):
    """Opens the store of each kind, with the options of `crux.open`, and closes it afterwards."""
    target = ":memory:" if request.param == "memory" else path
    if request.param == "postgres":
        target = request.getfixturevalue("postgres_url")
    with ExitStack() as stack:

        def open_store(**options):
            local = stack.enter_context(crux.open(target, **{"sweep_every": None, **options}))
            if request.param != "remote":
                return local
            running = crux.Server(local, admin_key=KEY).start(port=0)
            stack.callback(running.stop)
            return stack.enter_context(crux.open(running.url, key=KEY))

        yield open_store
