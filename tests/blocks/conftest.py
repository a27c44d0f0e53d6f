import json

import pytest

import crux
from crux.testing.conformance.twinned import Twinned, twinned
from tests.conftest import KEY


@pytest.fixture
def store(open_store, clock):
    """Each kind of store, under a clock that stands still."""
    return open_store(clock=clock)


@pytest.fixture
def local(clock):
    """A store in memory, for what no kind of store can change."""
    with crux.open(":memory:", clock=clock) as store:
        yield store


@pytest.fixture(params=["sync", "async"])
def drive(request, store):
    """Gives a block as it is, or behind its asyncio twins."""
    if request.param == "sync":
        yield lambda block: block
    else:
        with twinned(store) as twin:
            yield lambda block: Twinned(block, twin._loop)


@pytest.fixture
def scripted():
    """Makes a model that gives these answers in turn, and keeps what it was `asked`."""

    def scripted(*answers):
        def model(messages):
            model.asked.append(messages)
            if isinstance(answer := answers[len(model.asked) - 1], Exception):
                raise answer
            return answer if isinstance(answer, str) else json.dumps(answer)

        model.asked = []
        return model

    return scripted


@pytest.fixture(params=["file", "remote"])
def shared(request, path):
    """A store under the real clock, and the code by which another process opens it."""
    with crux.open(path) as store:
        if request.param == "file":
            yield store, "crux.open(path)"
            return
        running = crux.Server(store, admin_key=KEY).start(port=0)
        yield store, f"crux.open({running.url!r}, key={KEY!r})"
        running.stop()
