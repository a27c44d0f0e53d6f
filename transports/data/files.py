"""What kind of file a user has given, its lines, and new files that appear whole or not at all."""

import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any, AnyStr, Self, TypeAlias, cast

import apsw
import msgspec

import crux
from crux import limits
from crux.backends.sqlite_file import APPLICATION_ID
from crux.errors import Conflict, Corrupt, InvalidInput, LimitExceeded, NotFound, shown
from crux.transfer import archive
from crux.transfer.items import Progress

FilePath: TypeAlias = str | os.PathLike[str]

_TABLES = ".csv", ".tsv", ".tab"
_JSON = ".json", ".jsonl", ".ndjson"
_NO_EXPORTS = *_TABLES, ".xlsx", ".db", ".sqlite", ".sqlite3", ".zip"
_WORKBOOKS = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_UNDECODED = re.compile("[\udc80-\udcff]")
_PRIVATE = 0o600  # a copy must not be open to those whom the store is closed to
_SAMPLE = 64 * limits.KIB


class Kind(Enum):
    STORE = auto()
    DATABASE = auto()  # another program's SQLite
    EXPORT = auto()
    TABLE = auto()
    JSON = auto()
    JSON_LINES = auto()


class Input:
    """A file to import, which may be compressed. Its lines can be read more than once."""

    def __init__(
        self, given: FilePath | IO[bytes], encoding: str | None, progress: Progress | None
    ) -> None:
        self._given = given
        self._encoding = encoding or "utf-8"
        self._progress = progress
        self._stack = ExitStack()
        self.path = self.stem = ""
        self.name = "the input"

    def __enter__(self) -> Self:
        with ExitStack() as stack, self._explained():
            if isinstance(given := self._given, str | os.PathLike):
                self.path, self.name = _absolute(given), os.fspath(given)
                self.stem = Path(self.path.removesuffix(".gz")).stem
                # Before open(): closing that would drop the locks of a store in this process.
                if kind := _database_kind(self.path):
                    self.kind = kind
                    return self
                given = stack.enter_context(open(self.path, "rb", _SAMPLE))
            if not (self.path and given.seekable()):
                copy = stack.enter_context(tempfile.SpooledTemporaryFile(limits.MIB))
                if isinstance(given.read(0), str):
                    raise InvalidInput("the file is open as text; open it with 'rb'")
                shutil.copyfileobj(given, copy)
                given = copy
            self._file, self._size = given, given.seek(0, os.SEEK_END)
            self.kind = self._kind()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def raw_lines(self, stage: str) -> Iterator[bytes]:
        with self._explained():
            yield from self._lines(self._bytes(), stage)

    def lines(self, stage: str | None) -> Iterator[str]:
        """Each ends in a line feed, whatever it ended in. Bytes that are no text are an error."""
        text = io.TextIOWrapper(self._bytes(), self._encoding, "surrogateescape")
        try:
            with self._explained():
                for number, line in enumerate(self._lines(text, stage), 1):
                    if not line.isascii():
                        line = line.removeprefix("\ufeff") if number == 1 else line
                        if _UNDECODED.search(line):
                            raise self._not_text("it")
                    yield line
        finally:
            with suppress(ValueError):  # the file has been closed
                text.detach()

    def _not_text(self, where: str) -> InvalidInput:
        return InvalidInput(
            f"{where} is not {self._encoding} text; name the file's encoding, such as "
            "--encoding cp1252 for Excel's CSV, or utf-16 for its Unicode text"
        )

    def _bytes(self) -> IO[bytes]:
        self._file.seek(0)
        compressed = self._file.read(2) == b"\x1f\x8b"
        self._file.seek(0)
        return cast(IO[bytes], gzip.GzipFile("", "rb", 0, self._file)) if compressed else self._file

    def _lines(self, file: IO[AnyStr], stage: str | None) -> Iterator[AnyStr]:
        most, unreported = limits.IMPORT_BYTES, 0
        while line := file.readline(most + 1):
            if (unreported := unreported + len(line)) > limits.MIB // 4:
                if len(line) > most:
                    raise too_long("a line")
                if self._progress and stage:
                    self._progress(stage, self._file.tell(), self._size)
                unreported = 0
            yield line
        if self._progress and stage:
            self._progress(stage, self._size, self._size)

    def _kind(self) -> Kind:
        start = self._bytes().read(_SAMPLE)
        if start.startswith(_WORKBOOKS):
            raise InvalidInput(f"{self.name} is a workbook or an archive; save its sheet as CSV")
        if start.startswith(b"SQLite format 3\0"):
            raise InvalidInput(f"{self.name} is a database that is damaged, compressed or piped")
        if archive.START.match(start):
            return Kind.EXPORT
        text = start.decode(self._encoding, "ignore").lstrip("\ufeff \t\r\n")
        if not text:
            raise InvalidInput(f"{self.name} is empty")
        if "\0" in text[:4]:
            raise self._not_text(self.name)
        name = self.path.lower().removesuffix(".gz")
        if name.endswith(_TABLES) or not (name.endswith(_JSON) or text[0] in "[{"):
            return Kind.TABLE
        if text[0] == "[":
            return Kind.JSON
        if name.endswith(_JSON[1:]):
            return Kind.JSON_LINES
        filled = (line for line in self.lines(None) if line.strip())
        try:
            msgspec.json.decode(next(filled), type=msgspec.Raw)
        except (ValueError, RecursionError):
            return Kind.JSON
        return Kind.JSON_LINES if next(filled, None) else Kind.JSON

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFound(f"there is no file {self.name}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Corrupt(f"the compression of {self.name} is damaged: {error}") from None
        except UnicodeError:
            raise self._not_text(self.name) from None
        except OSError as error:
            raise InvalidInput(f"cannot read {self.name}: {error.strerror or error}") from None


def too_long(what: str) -> LimitExceeded:
    return LimitExceeded(
        f"{what} is longer than {limits.IMPORT_BYTES:,} bytes; JSON Lines, with one object on "
        "each line, may be of any length"
    )


def _database_kind(path: str) -> Kind | None:
    if not os.path.isfile(path) or os.path.getsize(path) < 100:
        return None
    try:
        with closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(limits.LOCK_SECONDS * 1000)
            own = connection.pragma("application_id") == APPLICATION_ID
    except (apsw.NotADBError, apsw.CantOpenError):
        return None
    except apsw.Error as error:
        raise Corrupt(f"cannot read {path}: {error}") from None
    return Kind.STORE if own else Kind.DATABASE


def existing_store(path: str, blobs: str | None = None) -> crux.CruxStore:
    """Opened to be read: it sweeps nothing, and loads no embedder."""
    if os.path.isfile(found := os.path.expanduser(path)) and not os.path.getsize(found):
        raise Corrupt(f"{path} is empty")  # opening would make a store of it
    return crux.open(path, create=False, blobs=blobs, embed=False, sweep_every=None)


@contextmanager
def output(target: FilePath | IO[bytes]) -> Iterator[IO[bytes]]:
    if not isinstance(target, str | os.PathLike):
        if not hasattr(target, "write") or isinstance(target, io.TextIOBase):
            raise InvalidInput(f"expected a path or a binary file, not {shown(target)}")
        with _writing("the export"):
            yield target
            target.flush()
        return
    if (ending := Path(target).suffix.lower()) in _NO_EXPORTS:
        raise InvalidInput(
            f"an export is JSON Lines, so name it .jsonl or .jsonl.gz, not {ending}; --tables "
            "writes SQLite tables, and `crux backup` a store"
        )
    with new(target) as path:
        compressed = path.lower().endswith(".gz")
        with gzip.open(path, "wb", 3) if compressed else open(path, "wb") as file:
            yield cast(IO[bytes], file)


@contextmanager
def new_store(target: FilePath, **options: Any) -> Iterator[crux.CruxStore]:
    beside = ["-wal"] if options.get("blobs") else ["-wal", "-blobs"]
    with new(target, beside) as path, crux.open(path, sweep_every=None, **options) as store:
        yield store


@contextmanager
def new(target: FilePath, beside: Sequence[str] = ()) -> Iterator[str]:
    """A path to write to. It gets the name `target`, which must be free, once the block has ended.

    So do the files and folders `beside` it, whose names add these endings.
    """
    folder, name = os.path.split(final := _absolute(target))
    endings = [*beside, ""]  # itself last: until then, there is no store to open
    _check_free(target, endings)
    with _writing(target):
        with tempfile.TemporaryDirectory(".partial", f"{name}.", folder) as scratch:
            (path := Path(scratch, name)).touch(_PRIVATE)
            yield str(path)
            _sync(str(path), os.O_RDWR)
            _check_free(target, endings)
            for ending in endings:
                if os.path.exists(f"{path}{ending}"):
                    os.rename(f"{path}{ending}", final + ending)
        if os.name == "posix":
            _sync(folder, os.O_RDONLY)


@contextmanager
def _writing(target: object) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # its reader has had enough
        raise
    except OSError as error:
        raise crux.StorageError(f"cannot write {target}: {error.strerror or error}") from None


def _check_free(target: FilePath, endings: list[str]) -> None:
    for ending in reversed(endings):
        if os.path.lexists(_absolute(target) + ending):
            raise Conflict(f"{target}{ending} exists, and is not overwritten; choose another name")


def _sync(path: str, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _absolute(given: object) -> str:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if not name or not isinstance(name, str) or "\0" in name or "://" in name:
        raise InvalidInput(f"expected the path of a file, not {shown(name.partition('://')[0])}")
    return os.path.abspath(os.path.expanduser(name))
