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
    if request.param == "namespace":
        yield open_store(clock=clock).namespace("app")
    elif request.node.callspec.params["open_store"] != "remote":
        yield Spaces(open_store(clock=clock), KIM)["shop"].store()
    else:  # by a key that reaches that space alone
        local = request.getfixturevalue("local")
        rights = {"permissions": ["read", "write"], "spaces": ["shop"]}
        _, key = crux.Keys(local).create("k", tenant="acme", user="kim", agent="planner", **rights)
        with crux.Server(local).start(port=0) as server, crux.open(server.url, key=key) as remote:
            yield Spaces(remote, KIM)["shop"].store()


@pytest.fixture
def writer_and_reader(local):
    """One place in a space, and the same for a principal who may only read it."""
    reader = Principal(tenant="acme", user="kim", agent="planner", permissions=["read"])
    return Spaces(local, KIM)["shop"].store(), Spaces(local, reader)["shop"].store()
