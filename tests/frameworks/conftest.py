import pytest

import crux
from crux.blocks import Principal, Spaces

KIM = Principal(tenant="acme", user="kim", agent="planner")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def local(clock):
    """A store in memory, for what no kind of store can change."""
    with crux.open(":memory:", clock=clock) as store:
        yield store


@pytest.fixture(params=["namespace", "space"])
def store(request, open_store, clock):
    """Each kind of store, plain and inside a space, under a clock that stands still."""
    root = open_store(clock=clock)
    if request.param == "space":
        return Spaces(root, KIM)["shop"].store()
    return root.namespace("app")


@pytest.fixture
def writer_and_reader(local):
    """One place in a space, and the same for a principal who may only read it."""
    reader = Principal(tenant="acme", user="kim", agent="planner", permissions=["read"])
    return Spaces(local, KIM)["shop"].store(), Spaces(local, reader)["shop"].store()
