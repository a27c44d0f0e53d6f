"""A store's SQLite file: how it is opened, recognised, created and migrated."""

import os
import random
import time
from contextlib import suppress

import apsw

from crux import limits
from crux.errors import Corrupt, CruxError, Incompatible, StorageError, Unavailable

FAILURES = apsw.Error, UnicodeDecodeError  # the second is how apsw meets damaged text

APPLICATION_ID = int.from_bytes(b"Crux")
_LOG_BYTES = 4 * limits.MIB  # SQLite starts the log over after 1,000 pages

# Step n takes a file from format n to format n + 1. A released step never changes.
MIGRATIONS = [
    """
    CREATE TABLE store (id TEXT NOT NULL);
    INSERT INTO store VALUES (lower(hex(randomblob(4))));

    -- A rowid table with a narrow index: new payloads are appended wherever their keys sort.
    CREATE TABLE records (
        id INTEGER PRIMARY KEY,
        address BLOB NOT NULL UNIQUE,
        deadline INTEGER,
        payload BLOB NOT NULL
    );
    CREATE INDEX records_by_deadline ON records (deadline) WHERE deadline IS NOT NULL;

    CREATE TABLE entries (
        term BLOB NOT NULL,
        address BLOB NOT NULL,
        record INTEGER NOT NULL,
        PRIMARY KEY (term, address)
    ) WITHOUT ROWID;
    CREATE INDEX entries_by_record ON entries (record);

    -- Apart from the records, so that neither listing those nor loading these reads the other.
    CREATE TABLE cards (
        record INTEGER PRIMARY KEY,
        address BLOB NOT NULL,
        deadline INTEGER,
        shelf BLOB NOT NULL,
        texts BLOB NOT NULL,
        vectors BLOB NOT NULL
    );
    CREATE INDEX cards_by_shelf ON cards (shelf);

    CREATE TRIGGER record_deleted AFTER DELETE ON records BEGIN
        DELETE FROM entries WHERE record = old.id;
        DELETE FROM cards WHERE record = old.id;
    END;

    CREATE TABLE log (
        position INTEGER PRIMARY KEY,
        version INTEGER NOT NULL,
        time INTEGER NOT NULL,
        epoch INTEGER NOT NULL,
        entry BLOB NOT NULL
    );
    """,
]


def connect(path: str, cache_bytes: int) -> apsw.Connection:
    connection = apsw.Connection(path)
    connection.set_busy_handler(wait_for_lock)
    # fullfsync is what makes a sync reach the disk on macOS.
    connection.execute(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        f"PRAGMA journal_size_limit = {64 * limits.MIB}; PRAGMA cache_size = {-cache_bytes // 1024}"
    ).fetchall()
    return connection


def prepare(connection: apsw.Connection, path: str) -> str:
    """Bring the file to the current format, and give the store's id. Processes may race here."""
    found = _format_of(connection, path)  # first, so that a foreign file is left untouched
    _use_wal(connection, path)
    if found < len(MIGRATIONS):
        connection.execute("BEGIN IMMEDIATE")
        try:
            for step in MIGRATIONS[_format_of(connection, path) :]:
                connection.execute(step)
            connection.pragma("application_id", APPLICATION_ID)
            connection.pragma("user_version", len(MIGRATIONS))
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
    return str(connection.execute("SELECT id FROM store").get)


def grow_log(connection: apsw.Connection) -> None:
    """Give the write-ahead log its working size at once, by a write that is rolled back.

    A sync that lengthens a file must also commit the file system's journal, and takes twice as
    long. Left alone, the first few hundred commits after every open would each do that.
    """
    with suppress(OSError, apsw.FullError, apsw.IOError):  # the real write will meet it too, or not
        if (missing := _LOG_BYTES - os.path.getsize(connection.filename_wal)) > 0:
            connection.execute("BEGIN IMMEDIATE")
            try:
                connection.execute("INSERT INTO store VALUES (zeroblob(?))", (missing,))
                connection.cache_flush()
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")


def explain(error: Exception, path: str) -> CruxError:
    """The error that a caller gets for one of SQLite's."""
    match error:
        case apsw.NotADBError():
            return Incompatible(f"{path} is not a Crux store, or its header is damaged")
        case apsw.CorruptError() | UnicodeDecodeError():
            return Corrupt(f"{path} is damaged ({error}); restore it from a backup")
        case apsw.BusyError():
            return Unavailable(f"another process has held {path} for {limits.LOCK_SECONDS} seconds")
        case apsw.CantOpenError():
            return StorageError(
                f"cannot open {path}; check that its folder exists and that you may write there"
            )
    return StorageError(f"{path}: {error}")


def _format_of(connection: apsw.Connection, path: str) -> int:
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
        "FROM pragma_application_id, pragma_user_version"
    ).get
    if not tables and os.path.getsize(path) == 1:  # SQLite takes that for an empty file
        raise explain(apsw.NotADBError(), path)
    if application != APPLICATION_ID and (application or version or tables):
        raise Incompatible(f"{path} is another program's SQLite database, not a Crux store")
    if version > len(MIGRATIONS):
        raise Incompatible(
            f"{path} has format {version}, and this Crux reads up to format {len(MIGRATIONS)}; "
            "upgrade Crux"
        )
    return int(version)


def _use_wal(connection: apsw.Connection, path: str) -> None:
    # The switch upgrades a read lock, where SQLite gives up at once rather than risk a deadlock.
    deadline = time.monotonic() + limits.LOCK_SECONDS
    while True:
        try:
            mode = connection.pragma("journal_mode", "wal")
            break
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(random.uniform(0, 0.01))
    if mode != "wal":
        raise StorageError(f"{path} is on a file system that cannot hold a write-ahead log")


def wait_for_lock(attempts: int) -> bool:
    # SQLite's own handler backs off to 100 ms, which lets a busy process starve the others.
    time.sleep(random.uniform(0.0001, 0.0019))
    return attempts < limits.LOCK_SECONDS * 1000
