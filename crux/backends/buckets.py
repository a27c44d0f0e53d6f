"""Where blobs' bytes are kept: a folder, memory, or an object store. A bucket knows only names."""

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from crux.errors import CruxError, InvalidInput, StorageError, UsageError, shown

if TYPE_CHECKING:
    from obstore.store import ObjectStore


class Sink(Protocol):
    def write(self, data: bytes, /) -> object: ...

    def close(self) -> None:
        """Make it whole and durable."""

    def abandon(self) -> None:
        """Let go of it, whatever has been written. It never raises."""


class Bucket(Protocol):
    """Its `str` says where it is. A name is segments with `/` between, and is written once."""

    def create(self, name: str) -> Sink: ...

    def size(self, name: str) -> int | None: ...

    def read(self, name: str, start: int, length: int) -> bytes:
        """Raises FileNotFoundError if there is no such name."""

    def delete(self, names: Sequence[str]) -> None:
        """Durably, and without complaint about any that are not there."""


def bucket_for(given: "str | os.PathLike[str] | ObjectStore") -> Bucket:
    # Not imported here: whoever has one of its stores has imported it.
    if (stores := sys.modules.get("obstore.store")) and isinstance(given, stores.ObjectStore):
        if not isinstance(given, stores.LocalStore):
            return ObjectBucket(given)
        if given.prefix is None:
            raise InvalidInput("a LocalStore for blobs needs a prefix: the folder to keep them in")
        given = given.prefix
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if isinstance(name, str) and re.fullmatch(r"(s3|gs|az)://[\w.-]+(/[\w./-]*)?", name):
        from obstore.store import from_url

        try:
            return ObjectBucket(from_url(name))  # the provider's own variables give the rest
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InvalidInput(f"cannot keep blobs at {name}: {cause}") from None
    if not name or not isinstance(name, str) or "\0" in name or "://" in name:
        raise InvalidInput(
            "blobs takes a folder, an obstore store, or s3://, gs:// or az:// with a bucket and a "
            f"prefix; not {'this URL' if '://' in str(name) else shown(given)}"
        )
    return FolderBucket(os.path.abspath(os.path.expanduser(name)))


@contextmanager
def explained(bucket: Bucket, doing: str) -> Iterator[None]:
    try:
        yield
    except CruxError:
        raise
    except Exception as error:  # obstore's share no root with the file system's
        cause = str(error).partition("\n")[0]
        raise StorageError(f"cannot {doing} in {bucket}: {cause}") from error


class FolderBucket:
    """Not obstore's LocalStore: that syncs neither file nor folder, can neither list nor delete
    the staging files that a crash leaves, and hangs in a forked child."""

    def __init__(self, folder: str, as_private_as: str | None = None) -> None:
        self._folder = folder
        self._model = as_private_as
        self._synced: set[str] = set()

    def __str__(self) -> str:
        return self._folder

    def create(self, name: str) -> Sink:
        path = self._path(name)
        if self._model and not self._synced:
            mode = os.stat(self._model).st_mode & 0o666
            os.makedirs(self._folder, mode | (mode & 0o444) >> 2, exist_ok=True)
        os.makedirs(folder := os.path.dirname(path), exist_ok=True)
        # Also if it was there already: whoever made it may not have got this far.
        while folder.startswith(self._folder) and folder not in self._synced:
            _sync_folder(parent := os.path.dirname(folder))
            self._synced.add(folder)
            folder = parent
        return _FileSink(path)

    def size(self, name: str) -> int | None:
        try:
            return os.path.getsize(self._path(name))
        except FileNotFoundError:
            return None

    def read(self, name: str, start: int, length: int) -> bytes:
        with open(self._path(name), "rb") as file:
            file.seek(start)
            return file.read(length)

    def delete(self, names: Sequence[str]) -> None:
        paths = list(map(self._path, names))
        for path in paths:
            with suppress(FileNotFoundError):
                os.remove(path)
        for folder in set(map(os.path.dirname, paths)):
            with suppress(FileNotFoundError):
                _sync_folder(folder)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, *name.split("/"))


class _FileSink:
    def __init__(self, path: str) -> None:
        self._folder = os.path.dirname(path)
        # Unbuffered, or a child forked meanwhile would write the buffer a second time.
        self._file = io.FileIO(path, "w")

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())
        _sync_folder(self._folder)

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()


def _sync_folder(folder: str) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class MemoryBucket:
    def __init__(self) -> None:
        self._items: dict[str, _MemorySink] = {}

    def __str__(self) -> str:
        return "memory"

    def create(self, name: str) -> Sink:
        sink = self._items[name] = _MemorySink()
        return sink

    def size(self, name: str) -> int | None:
        return len(item.data) if (item := self._items.get(name)) else None

    def read(self, name: str, start: int, length: int) -> bytes:
        if (item := self._items.get(name)) is None:
            raise FileNotFoundError(name)
        return bytes(item.data[start : start + length])

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            self._items.pop(name, None)


class _MemorySink:
    def __init__(self) -> None:
        self.data = bytearray()

    def write(self, data: bytes) -> None:
        self.data += data

    def close(self) -> None:
        pass

    def abandon(self) -> None:
        pass


class ObjectBucket:
    _process: int | None = None  # the one whose threads obstore counts on

    def __init__(self, store: "ObjectStore") -> None:
        ObjectBucket._process = ObjectBucket._process or os.getpid()
        self._given = store

    def __str__(self) -> str:
        return f"the {type(self._given).__name__}"

    @property
    def _store(self) -> "ObjectStore":
        if os.getpid() != self._process:
            raise UsageError("obstore hangs in a forked child; start the process with 'spawn'")
        return self._given

    def create(self, name: str) -> Sink:
        return _ObjectSink(self._store, name)

    def size(self, name: str) -> int | None:
        try:
            return self._store.head(name)["size"]
        except FileNotFoundError:
            return None

    def read(self, name: str, start: int, length: int) -> bytes:
        return bytes(self._store.get_range(name, start=start, length=length))

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                self._store.delete(name)


class _ObjectSink:
    def __init__(self, store: "ObjectStore", name: str) -> None:
        from obstore import open_writer

        # Its defaults would hold twelve parts of 10 MiB.
        self._writer = open_writer(store, name, buffer_size=8 * 2**20, max_concurrency=2)

    def write(self, data: bytes) -> None:
        self._writer.write(data)

    def close(self) -> None:
        self._writer.close()

    def abandon(self) -> None:
        # It has no abort, and the parts of an unfinished upload cannot be deleted by name.
        with suppress(Exception):
            self._writer.close()
