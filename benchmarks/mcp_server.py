"""What MCP adds to a space's own calls, and how long `crux mcp` takes to start."""

import http.client
import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

from msgspec.json import decode, encode

import crux
from benchmarks import servers
from benchmarks.figures import Line, duration
from benchmarks.laps import fill
from benchmarks.processes import LOOPBACK, PATIENCE, ROOT, Command, listen, program
from benchmarks.run import Run, Table, Trial, expect
from benchmarks.timing import for_count, in_turn
from crux.blocks import Principal, Space, Spaces

Ask = Callable[[str, dict[str, Any]], Any]  # from a method and its parameters to the result

CLIENT = {"name": "bench", "version": "1"}
HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
HELLO = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": CLIENT}
READY = {"jsonrpc": "2.0", "method": "notifications/initialized"}
WAYS = ["stdio", "HTTP", "HTTP with a session"]
TOPICS = 10  # notes to each


def _request(method: str, params: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@contextmanager
def _stdio(command: Command) -> Iterator[Ask]:
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:

        def send(message: object) -> None:
            process.stdin.write(encode(message) + b"\n")
            process.stdin.flush()

        def ask(method: str, params: dict[str, Any]) -> Any:
            send(_request(method, params))
            return decode(process.stdout.readline())["result"]

        ask("initialize", HELLO)
        send(READY)
        yield ask


def _http(run: Run, port: int, secret: str, *, session: bool) -> Callable[[], Ask]:
    """Call the result before each round, since the server drops a connection that lies idle."""
    connection = run.enter(closing(http.client.HTTPConnection(LOOPBACK, port, PATIENCE)))
    headers = {
        "authorization": f"Bearer {secret}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": HANDSHAKE if session else STATELESS,
    }
    about = {"protocolVersion": STATELESS, "clientCapabilities": {}, "clientInfo": CLIENT}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in about.items()}

    def post(message: object, **more: str) -> bytes:
        connection.request("POST", "/mcp", encode(message), headers | more)
        response = connection.getresponse()
        if id := response.getheader("mcp-session-id"):
            headers["mcp-session-id"] = id
        return response.read()

    def ask(method: str, params: dict[str, Any]) -> Any:
        if session:
            return decode(post(_request(method, params)))["result"]
        routing = {"mcp-method": method, "mcp-name": params["name"]}
        return decode(post(_request(method, params | {"_meta": meta}), **routing))["result"]

    def connected() -> Ask:
        connection.close()
        connection.connect()
        return ask

    if session:
        ask("initialize", HELLO)
        post(READY)
    return connected


def _tool(ask: Ask, name: str, **arguments: object) -> Any:
    return ask("tools/call", {"name": name, "arguments": arguments})["structuredContent"]["result"]


def _space(store: crux.CruxStore) -> Space:
    return Spaces(store, Principal("local", "me", "bench"))["personal"]


def _filled(run: Run, notes: int) -> tuple[Path, str]:
    """A store's file, and a key to it."""

    def add(tx: crux.CruxStore, n: int) -> None:
        _space(tx).add(f"Decision {n} on topic{n // TOPICS}: refunds need two approvals by Friday")

    with crux.open(path := run.folder() / "store.db") as store:
        fill(store, notes, add)
        rights: Any = {"permissions": ["read", "write"], "spaces": ["personal"]}
        _, secret = crux.Keys(store).create("bench", tenant="local", user="me", agent="*", **rights)
    return path, secret


def _crux_mcp(path: Path) -> Command:
    return [sys.executable, "-m", "crux", "mcp", path]


# For each: the native call, the same as a tool, and what both must give. Each takes a topic.
_WORK: dict[str, tuple[Callable[[Space, str], int], Callable[[Ask, str], int], int]] = {
    "search, top 10": (
        lambda space, topic: len(space.search(topic)),
        lambda ask, topic: len(_tool(ask, "search_memory", query=topic)),
        TOPICS,
    ),
    "list 50": (
        lambda space, _: len(space.list(limit=50, newest_first=True)),
        lambda ask, _: len(_tool(ask, "list_memories", limit=50)["memories"]),
        50,
    ),
    "context": (
        lambda space, topic: space.context(topic, max_tokens=1000).text.count(topic),
        lambda ask, topic: _tool(ask, "get_context", query=topic).count(topic),
        TOPICS,
    ),
    "add": (
        lambda space, _: space.add("Kim likes tea").revision,
        lambda ask, _: _tool(ask, "add_memory", content="Kim likes tea")["revision"],
        1,
    ),
}


def _calls(run: Run, notes: int) -> list[Line]:
    path, secret = _filled(run, notes)
    space = _space(run.enter(closing(crux.open(path))))
    server = cache(partial(servers.crux, run, path))

    @cache
    def reach(way: str) -> Callable[[], Any]:
        if way.startswith("HTTP"):
            return _http(run, server().port, secret, session=way != "HTTP")
        target = space if way == "native" else run.enter(_stdio(_crux_mcp(path)))
        return lambda: target

    def side(work: str, way: str) -> Trial:
        natively, as_tool, wanted = _WORK[work]
        topics = itertools.cycle(f"topic{n}" for n in range(notes // TOPICS))
        return _trial(reach(way), natively if way == "native" else as_tool, topics, wanted)

    def line(work: str) -> Line:
        sides = {way: partial(side, work, way) for way in ["native", *WAYS]}
        return duration(f"{work}, {notes:,} notes", run.compare(sides, min(3, run.rounds)))

    return list(map(line, _WORK))


def _trial(reach: Callable[[], Any], call: Any, inputs: Iterator[Any], wanted: object) -> Trial:
    return lambda: for_count(
        100, in_turn(partial(call, reach())), inputs, lambda _, found: expect(found, wanted)
    )()


def mcp_calls(run: Run) -> list[Line]:
    """Mean time of a call, one at a time, with no embedder; three rounds of 100.

    "native" is the space's own method. The other sides are `crux mcp` and `crux serve` on the same
    file, called by a client that only writes and reads JSON. "HTTP" speaks the protocol of
    2026-07-28, and the other two that of 2025-11-25.
    """
    return _calls(run, 100) + _calls(run, max(100, run.scaled(10_000)))


def mcp_floor(run: Run) -> list[Line]:
    """As `mcp_calls`, for a tool that does nothing on the SDK's own `MCPServer`."""
    port = servers.Server().port
    listen(run, program("bare_mcp", str(port)), port, cwd=ROOT)
    ask = run.enter(_stdio(program("bare_mcp")))
    reach = {"stdio": lambda: ask} | {
        w: _http(run, port, "none", session=w != "HTTP") for w in WAYS[1:]
    }
    sides = {
        way: partial(_trial, reach[way], _tool, itertools.repeat("nothing"), True) for way in WAYS
    }
    return [duration("the SDK alone, doing nothing", run.compare(sides, min(3, run.rounds)))]


def mcp_start(run: Run) -> list[Line]:
    """From starting a stdio server's process until it has listed its tools, or also searched."""

    def started(command: Command, *, search: bool = False) -> float:
        begun = perf_counter()
        with _stdio(command) as ask:
            expect(bool(ask("tools/list", {})["tools"]), True)
            if search:
                expect(len(_tool(ask, "search_memory", query="topic1")), TOPICS)
            return perf_counter() - begun

    path, _ = _filled(run, notes := max(100, run.scaled(10_000)))
    trials: dict[str, Trial] = {
        "start the SDK alone": partial(started, program("bare_mcp")),
        "start, making a new file": lambda: started(_crux_mcp(run.folder() / "store.db")),
        f"start, {notes:,} notes": partial(started, _crux_mcp(path)),
        f"start and search, {notes:,} notes": partial(started, _crux_mcp(path), search=True),
    }
    figures = run.compare({work: lambda trial=trial: trial for work, trial in trials.items()})
    return [duration(work, {"stdio": figure}) for work, figure in figures.items()]


TABLE = Table("mcp", "MCP", [mcp_calls, mcp_floor, mcp_start], grid=True)
