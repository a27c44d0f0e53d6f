"""A store in one schema of a PostgreSQL database, shared by any number of machines."""

from collections.abc import Callable, Sequence

import psycopg

from crux import forks, limits
from crux.backends import EVERYTHING, GraphStore, Head, Locks, Lost, SharedBackend
from crux.backends.postgres import schema
from crux.backends.postgres.bucket import PostgresBucket
from crux.backends.postgres.listener import Listener
from crux.backends.postgres.pool import Address, Pool, Seat
from crux.backends.postgres.reader import GET, HEAD, PostgresSnapshot, getting
from crux.backends.postgres.wire import explain
from crux.backends.postgres.writer import PostgresWriter
from crux.errors import Unavailable


class PostgresBackend(SharedBackend):
    def __init__(self, url: str, *, create: bool, timeout: float) -> None:
        address = Address(url)
        try:
            with address.connect() as connection:
                self.id = schema.prepare(connection, address.schema, create=create)
        except psycopg.Error as error:
            explained = explain(error)
            raise Unavailable(*explained.args) if type(explained) is Lost else explained from None
        self._pool = Pool(address, timeout)
        self._listener = Listener(address, f"crux_{self.id}")
        self.bucket = PostgresBucket(self._pool)
        forks.attend(self)

    def get(self, address: bytes) -> bytes | None:
        rows = self._pool.run((GET, [address]))
        return rows[0][1] if rows else None

    def get_many(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        return dict(self._pool.run(getting(addresses)))

    def head(self) -> Head:
        before = self._pool.history.latest
        return self._pool.history.saw(self._pool.run(HEAD)[0], before)

    def snapshot(self) -> PostgresSnapshot:
        return PostgresSnapshot(self._pool, self._pool.seat())

    def reserved_snapshot(self) -> PostgresSnapshot:
        return PostgresSnapshot(self._pool, Seat())

    def write(
        self,
        locks: Locks = EVERYTHING,
        addresses: Sequence[bytes] = (),
        patience: float = limits.LOCK_SECONDS,
    ) -> PostgresWriter:
        return PostgresWriter(self._pool, self.id, locks, addresses, patience)

    def graphs(self) -> GraphStore:
        from crux.backends.postgres.graphs import PostgresGraphs  # it brings numpy with it

        return PostgresGraphs(self._pool, self.id)

    def news(self, wake: Callable[[], None]) -> bool:
        return self._listener.news(wake)

    def scrub(self) -> None:
        """The database's files are its own: a vacuum frees dead rows, and zeroes nothing."""

    def hurry(self) -> None:
        self._pool.hurry()

    def close(self) -> None:
        self._pool.close()
        self._listener.close()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._listener = Listener(self._pool.address, f"crux_{self.id}")
