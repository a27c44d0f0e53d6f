"""Each live system as one document that can be written, and subscribed to on the bare protocol."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, Protocol

import psycopg
from msgspec.json import decode, encode

import crux
from benchmarks import corpus, servers
from benchmarks.corpus import NAMESPACE, Value
from benchmarks.processes import LOOPBACK
from benchmarks.run import Run, WrongResult, expect
from benchmarks.servers import Server
from benchmarks.wire import Connection, Listener, WebSocket

KEY = corpus.key(0)


class Channel(Protocol):
    server: Server

    def write(self, value: Value, /) -> object:
        """Replace the document, durably."""

    def subscribe(self) -> Connection:
        """A new connection, whose subscription the server has confirmed."""

    def read(self, connection: Any, message: bytes, /) -> Value | None:
        """The document that a message delivers, if it delivers one."""


class CruxChannel:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.server = servers.crux(run)
        self.notes = self.connect()

    def connect(self) -> crux.CruxStore:
        store = crux.open(self.server.url("ws"), key=self.server.secret)
        return self._run.enter(closing(store)).namespace(NAMESPACE)

    def write(self, value: Value) -> None:
        self.notes.set(KEY, value)

    def subscribe(self, keys: Sequence[str] = (KEY,)) -> WebSocket:
        connection = WebSocket(self.server.port, "/ws")
        connection.send({"type": "hello", "protocol": 1, "key": self.server.secret})
        expect(decode(connection.receive())["type"], "welcome")
        waiting = dict(enumerate(keys, 1))
        for number, key in waiting.items():
            call = {"function": "store.get", "args": {"namespace": [NAMESPACE], "key": key}}
            connection.send({"type": "subscribe", "id": number, **call})
        while waiting:
            for result in self._results(connection, connection.receive()):
                expect(result.get("error"), None)
                waiting.pop(result["id"], None)
        return connection

    def _results(self, connection: WebSocket, message: bytes) -> Any:
        frame = decode(message)
        if frame["type"] == "update":
            return frame["results"]
        if frame["type"] != "ping":
            raise WrongResult(f"a subscriber got {frame!r:.200}")
        connection.send({"type": "pong"})
        return []

    def read(self, connection: WebSocket, message: bytes) -> Value | None:
        results = self._results(connection, message)
        return results[0]["value"]["value"] if results else None


class PostgresChannel:
    WRITE = """
        WITH written AS (
            INSERT INTO docs VALUES (%(key)s, %(value)s::text::json)
            ON CONFLICT (key) DO UPDATE SET value = excluded.value
        )
        SELECT pg_notify('docs', %(value)s::text)
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self.server = servers.postgresql(run)
        self.writer = self.connect()
        self.writer.execute("CREATE TABLE docs (key text PRIMARY KEY, value json NOT NULL)")
        # Checking a password by SCRAM is slow by design, and would only lengthen the set-up.
        self.writer.execute("SET password_encryption = md5")
        self.writer.execute(f"ALTER ROLE bench PASSWORD '{self.server.secret}'")

    def connect(self) -> psycopg.Connection[Any]:
        login = f"user=bench password={self.server.secret} dbname=postgres"
        address = f"host={LOOPBACK} port={self.server.port}"
        return self._run.enter(psycopg.connect(f"{address} {login}", autocommit=True))

    def write(self, value: Value) -> None:
        self.writer.execute(self.WRITE, {"key": KEY, "value": encode(value).decode()}, prepare=True)

    def subscribe(self) -> Listener:
        return Listener(self.server.port, self.server.secret, "docs")

    def read(self, connection: Listener, message: bytes) -> Value | None:
        value: Value = decode(message)
        return value


class TriplitChannel:
    """Triplit's sync protocol, whose changes are maps and sets in SuperJSON."""

    def __init__(self, run: Run) -> None:
        self.server = servers.triplit(run)
        self.writer = run.enter(closing(self._connect()))

    def _connect(self) -> WebSocket:
        connection = WebSocket(self.server.port, f"/?token={self.server.secret}")
        expect(decode(connection.receive())["type"], "READY")
        return connection

    def write(self, value: Value) -> None:
        changes = {NAMESPACE: {"sets": [[KEY, {"id": KEY, **value}]], "deletes": []}}
        types = {f"{NAMESPACE}.sets": ["map"], f"{NAMESPACE}.deletes": ["set"]}
        payload = {"changes": {"json": changes, "meta": {"values": types}}}
        self.writer.send({"type": "CHANGES", "payload": payload})
        expect(decode(self.writer.receive())["type"], "CHANGES_ACK")

    def subscribe(self) -> WebSocket:
        connection = self._connect()
        query = {"collectionName": NAMESPACE, "where": [["id", "=", KEY]]}
        connection.send({"type": "CONNECT_QUERY", "payload": {"id": "1", "params": query}})
        expect(decode(connection.receive())["type"], "ENTITY_DATA")
        return connection

    def read(self, connection: WebSocket, message: bytes) -> Value | None:
        changes = decode(message)["payload"]["changes"]["json"]
        return changes[NAMESPACE]["sets"][0][1] if changes else None


class BroadcastChannel:
    def __init__(self, run: Run) -> None:
        self.server = servers.broadcast(run)
        self.writer = WebSocket(self.server.port, "/write")
        run.defer(self.writer.close)

    def write(self, value: Value) -> None:
        self.writer.send(value)

    def subscribe(self) -> WebSocket:
        connection = WebSocket(self.server.port, "/")
        connection.receive()
        return connection

    def read(self, connection: WebSocket, message: bytes) -> Value | None:
        value: Value = decode(message)
        return value
