"""Blobs' bytes in the database itself, where every server finds them with nothing more set up."""

from collections.abc import Sequence

from crux.backends.postgres.pool import Pool
from crux.backends.postgres.wire import byteas

_WRITE = "INSERT INTO @files VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
_SIZE = "SELECT start + length(data) FROM @files WHERE name = $1 ORDER BY start DESC LIMIT 1"
_READ = """
    SELECT start, data FROM @files WHERE name = $1 AND start < $3
    AND start >= (SELECT max(start) FROM @files WHERE name = $1 AND start <= $2) ORDER BY start
"""


class PostgresBucket:
    """A file is a row for each piece that was written."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def __str__(self) -> str:
        return "the database"

    def create(self, name: str) -> "_Sink":
        return _Sink(self._pool, name.encode())

    def size(self, name: str) -> int | None:
        rows = self._pool.run((_SIZE, [name.encode()]))
        return rows[0][0] if rows else None

    def read(self, name: str, start: int, length: int) -> bytes:
        if not (rows := self._pool.run((_READ, [name.encode(), start, start + max(length, 1)]))):
            raise FileNotFoundError(name)
        skipped = start - rows[0][0]
        return b"".join([data for _, data in rows])[skipped : skipped + length]

    def delete(self, names: Sequence[str]) -> None:
        array = byteas([name.encode() for name in names])
        self._pool.run(("DELETE FROM @files WHERE name = ANY ($1::bytea[])", [array]))


class _Sink:
    def __init__(self, pool: Pool, name: bytes) -> None:
        self._pool = pool
        self._name = name
        self._size = 0

    def write(self, data: bytes) -> None:
        if data:
            self._pool.run((_WRITE, [self._name, self._size, bytes(data)]))
            self._size += len(data)

    def close(self) -> None:
        if not self._size:
            self._pool.run((_WRITE, [self._name, 0, b""]))

    def abandon(self) -> None:
        pass
