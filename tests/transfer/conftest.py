import io
from contextlib import ExitStack

import pytest

import crux
from crux.search.requests import Cards
from crux.transports import data
from tests.cli.conftest import shell

__all__ = ["shell"]


@pytest.fixture
def opened(tmp_path, clock):
    """Opens stores in memory or, given a name, in a file. All go by one clock."""
    with ExitStack() as stack:

        def opened(name=None, **options):
            options = {"clock": clock, "sweep_every": None, **options}
            target = tmp_path / name if name else ":memory:"
            return stack.enter_context(crux.open(target, **options))

        yield opened


@pytest.fixture(params=[None, "target.db"], ids=["memory", "file"])
def target(opened, request):
    return opened(request.param)


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


def exported(store):
    data.export_to(store, file := io.BytesIO())
    return file.getvalue()


def imported(store, content, **options):
    return data.import_from(store, io.BytesIO(content), **options)


def contents(store):
    """All that a store holds, as its own reads give it. The repr tells 1 from 1.0 and True."""
    found = {}
    for path in store.namespaces(blocks=True):
        place = store.namespace(*path)
        docs = list(place.scan())
        for doc, card in zip(docs, place._run(Cards([doc.key for doc in docs])), strict=True):
            blobs = list(map(place.blobs.read, doc.blobs))
            found[path, doc.key] = doc, repr(doc.value), card, blobs
        for depth in range(len(path) + 1):
            found[path[:depth]] = store.namespace(*path[:depth]).indexes()
    return found


def values(store):
    return {doc.key: doc.value for doc in store.scan()}


def furnish(store):
    """One of everything."""
    kim = store.namespace("user", "kim")
    kim.index("n")
    store.index("n", "$updated_at", deep=True)
    kim.set("a", {"n": 2, "id": "007"}, ttl=60, text=["cat", "dog"])
    kim.set("b", {"n": 1.0}, vector=[1] * 8, blobs=[kim.blobs.put(b"picture")])
    kim.block("facts").set("c", {"text": "北京"}, blobs=[kim.block("facts").blobs.put(b"")])
    store.set("gone", {})
    store.delete("gone")
    return crux.Keys(store).create("reader", namespaces=[("user", "kim")], read_only=True)
