"""The same few calls through every way into Crux."""

import http.client
import sys
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from itertools import count, repeat
from pathlib import Path
from typing import Any

from msgspec.json import decode, encode

from benchmarks import corpus, servers, workloads
from benchmarks.corpus import BATCH, LARGE, NAMESPACE, PAGE, SMALL, Page, Value
from benchmarks.figures import Line, duration
from benchmarks.processes import LOOPBACK, PATIENCE, output
from benchmarks.run import Run, Table, Trial, WrongResult, expect
from benchmarks.stores import Crux, Entry
from benchmarks.timing import Calls, awaited, for_count, in_turn

COUNTER = "counter"  # in a namespace of its own, so that it is on no page


def _increment(tx: Any) -> int:
    counters = tx.namespace(COUNTER)
    value = counters.get(COUNTER).value
    counters.set(COUNTER, {**value, "number": value["number"] + 1})
    return int(value["number"])


def _sync_calls(store: Crux) -> dict[str, Calls]:
    return {
        "get": in_turn(store.get),
        "set": in_turn(store.set),
        "page": in_turn(store.page),
        "set_many": in_turn(store.set_many),
        "mutate": in_turn(store.notes.mutate),
    }


def _async_calls(store: Crux) -> dict[str, Calls]:
    async def page(_: int) -> Page:
        return [(doc.key, doc.value) for doc in (await store.notes.alist(limit=PAGE)).docs]

    return {
        "get": awaited(store.runner, store.aget),
        "set": awaited(store.runner, store.aset),
        "page": awaited(store.runner, page),
        "set_many": awaited(store.runner, store.notes.aset_many),
        "mutate": awaited(store.runner, store.notes.amutate),
    }


def poster(run: Run, server: servers.Server) -> tuple[Callable[..., Any], Callable[..., Calls]]:
    """A function that calls the store over HTTP, and one that times such calls."""
    connection = run.enter(closing(http.client.HTTPConnection(LOOPBACK, server.port, PATIENCE)))
    headers = {"Authorization": f"Bearer {server.secret}", "Content-Type": "application/json"}

    def post(function: str, **arguments: object) -> Any:
        body = encode({"namespace": [NAMESPACE], **arguments})
        connection.request("POST", f"/call/store.{function}", body, headers)
        response = connection.getresponse()
        if response.status != 200:
            raise WrongResult(f"store.{function}: {response.status} {response.read()!r}")
        return decode(response.read())

    def kept_alive(call: Callable[[Any], object]) -> Calls:
        def calls(inputs: list[Any]) -> tuple[float, list[Any]]:
            try:
                post("get", key="none")
            except ConnectionError:  # the server dropped it during the other sides' rounds
                connection.close()
                post("get", key="none")
            return in_turn(call)(inputs)

        return calls

    return post, kept_alive


def _http_calls(run: Run, server: servers.Server) -> dict[str, Calls]:
    post, kept_alive = poster(run, server)

    def set_many(batch: dict[str, Value]) -> None:
        post("write", writes=[{"op": "set", "key": k, "value": v} for k, v in batch.items()])

    def page(_: int) -> Page:
        return [(doc["key"], doc["value"]) for doc in post("list", limit=PAGE)["docs"]]

    return {
        "get": kept_alive(lambda key: post("get", key=key)["value"]),
        "set": kept_alive(lambda entry: post("set", key=entry[0], value=entry[1])),
        "page": kept_alive(page),
        "set_many": kept_alive(set_many),
    }


def _command_calls(path: Path) -> dict[str, Calls]:
    def crux(verb: str, *arguments: str) -> str:
        return output([sys.executable, "-m", "crux", verb, path, *arguments, "-n", NAMESPACE])

    def set_one(entry: Entry) -> None:
        crux("set", entry[0], encode(entry[1]).decode())

    def page(_: int) -> Page:
        docs = decode(crux("list", "--limit", str(PAGE)))["docs"]
        return [(doc["key"], doc["value"]) for doc in docs]

    return {
        "get": in_turn(lambda key: decode(crux("get", key))["value"]),
        "set": in_turn(set_one),
        "page": in_turn(page),
    }


def _connect(run: Run, interface: str) -> tuple[Crux, dict[str, Calls]]:
    """The calls of an interface to an empty store of its own, and a handle on that store."""
    if interface in ("websocket", "HTTP"):
        server = servers.crux(run)
        store = Crux(run, server.url("ws"), key=server.secret)
        return store, _http_calls(run, server) if interface == "HTTP" else _sync_calls(store)
    path = run.folder() / "store.db"
    store = Crux(run, path)
    if interface == "CLI":
        return store, _command_calls(path)
    return store, _async_calls(store) if interface == "async" else _sync_calls(store)


def _measure(run: Run, label: str, size: int, stored: int, writes: int, length: int) -> list[Line]:
    @cache
    def loaded(interface: str) -> tuple[Crux, dict[str, Calls]]:
        store, calls = _connect(run, interface)
        for start in range(0, stored, PAGE):
            store.set_many(corpus.documents(start, PAGE, size))
        store.notes.namespace(COUNTER).set(COUNTER, corpus.document(0, size))
        return store, calls

    def side(call: str, interface: str) -> Trial:
        store, offered = loaded(interface)
        calls = offered[call]
        times = 1 if interface == "CLI" else run.scaled(writes)
        match call:
            case "get":
                return workloads.gets(run, calls, stored, size)
            case "set":
                return workloads.sets(store, calls, stored, times, size)
            case "page":
                return workloads.pages(run, calls, repeat(0), size=size)
            case "set_many":
                return workloads.batches(store, calls, 10_000_000, 2, length, size)
            case _:
                earlier = count()
                return for_count(
                    times, calls, repeat(_increment), lambda _, found: expect(found, next(earlier))
                )

    def line(work: str, call: str, interfaces: list[str]) -> Line:
        sides = {interface: partial(side, call, interface) for interface in interfaces}
        return duration(f"{work}, {label}", run.compare(sides, rounds=min(3, run.rounds)))

    python = ["sync", "async", "websocket"]
    return [
        line("get", "get", [*python, "HTTP", "CLI"]),
        line("set", "set", [*python, "HTTP", "CLI"]),
        line("page of 50", "page", [*python, "HTTP", "CLI"]),
        line(f"set_many of {length:,}", "set_many", [*python, "HTTP"]),
        line("mutate", "mutate", python),
    ]


def small_documents(run: Run) -> list[Line]:
    """Mean time of a call, one at a time, on a store of 1,000 documents of 400 bytes; three rounds.

    The page is the first, and `mutate` reads a document and writes it back with one field changed.
    Websocket is the sync client, and HTTP is `http.client` on a connection that is kept alive. The
    CLI is a whole process for each call, on a file.
    """
    return _measure(run, "400 B", SMALL, stored=1_000, writes=300, length=BATCH)


def large_documents(run: Run) -> list[Line]:
    """As `small_documents`, on 100 documents of 100 KB. A batch is 50 of them, which is 5 MB."""
    return _measure(run, "100 KB", LARGE, stored=100, writes=40, length=50)


TABLE = Table("interfaces", "Interfaces", [small_documents, large_documents], grid=True)
