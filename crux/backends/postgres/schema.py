"""A store's schema: how it is recognised, created and migrated, and how its keys are indexed.

A B-tree's entry holds about 2,700 bytes, and an address or a term may be longer. So an index has
only the `cut` of one, and a statement narrows by that before it compares the whole.
"""

from hashlib import blake2b
from typing import Any

import psycopg

from crux import limits
from crux.errors import Incompatible, NotFound, StorageError

CUT = 1200


def qualified(sql: str, schema: str) -> bytes:
    """In a statement, `@` stands for the store's schema."""
    return sql.replace("@", f'"{schema}".').encode()


def cut(value: str) -> str:
    return f"substring({value}::bytea for {CUT})"


def equal(column: str, value: str) -> str:
    return f"{cut(column)} = {cut(value)} AND {column} = {value}"


def within(column: str, low: str, high: str) -> str:
    return (
        f"{cut(column)} BETWEEN {cut(low)} AND {cut(high)} "
        f"AND {column} >= {low} AND {column} < {high}"
    )


def rack(shelf: str) -> str:
    """A short name for a shelf, which tells nothing of its namespace."""
    return f"substring(sha256({shelf}::bytea) for 16)"


def lock_key(store: str, name: bytes) -> int:
    """An advisory lock's number. The whole database shares one range of those."""
    return int.from_bytes(
        blake2b(store.encode() + b"/" + name, digest_size=8).digest(), signed=True
    )


UNIQUE = f"{cut('address')}, (CASE WHEN length(address) > {CUT} THEN sha256(address) ELSE '' END)"

# Step n takes a schema from format n to format n + 1. A released step never changes.
MIGRATIONS = [
    f"""
    CREATE TABLE @store (id text NOT NULL, format integer NOT NULL);
    INSERT INTO @store VALUES (substring(gen_random_uuid()::text for 8), 0);

    CREATE TABLE @records (deadline bigint, address bytea NOT NULL, payload bytea NOT NULL)
        WITH (fillfactor = 90);
    CREATE UNIQUE INDEX records_by_address ON @records ({UNIQUE});
    CREATE INDEX records_by_deadline ON @records (deadline) WHERE deadline IS NOT NULL;

    CREATE TABLE @entries (term bytea NOT NULL, address bytea NOT NULL);
    CREATE INDEX entries_by_term ON @entries ({cut("term")}, {cut("address")});
    CREATE INDEX entries_by_address ON @entries ({cut("address")});

    -- A namespace has one writer at a time, so a shelf's serials are in the order of commits.
    CREATE TABLE @cards (
        serial bigint GENERATED ALWAYS AS IDENTITY,
        deadline bigint,
        rack bytea NOT NULL,
        address bytea NOT NULL,
        shelf bytea NOT NULL,
        texts bytea NOT NULL,
        vectors bytea NOT NULL,
        PRIMARY KEY (rack, serial)
    ) WITH (toast_tuple_target = 8160);
    ALTER TABLE @cards ALTER vectors SET STORAGE EXTERNAL;
    CREATE INDEX cards_by_address ON @cards ({cut("address")});
    CREATE INDEX cards_by_shelf ON @cards ({cut("shelf")}, rack, {cut("address")});

    -- The token tells a writer that lost its connection whether its commit went through.
    CREATE TABLE @log (
        position bigint PRIMARY KEY,
        version bigint NOT NULL,
        time bigint NOT NULL,
        epoch bigint NOT NULL,
        token bigint NOT NULL,
        entry bytea NOT NULL
    );
    INSERT INTO @log VALUES (0, 0, 0, 0, 0, '');

    -- Their `points` have a type of pgvector's, so that table is made with the first graph.
    CREATE TABLE @graphs (
        rack bytea PRIMARY KEY,
        operators text NOT NULL,
        through bigint NOT NULL DEFAULT 0,
        effort bigint NOT NULL DEFAULT 0,
        measured bigint NOT NULL DEFAULT 0,
        added bigint NOT NULL DEFAULT 0
    );

    CREATE TABLE @files (
        name bytea, start bigint, data bytea NOT NULL, PRIMARY KEY (name, start)
    );
    ALTER TABLE @files ALTER data SET STORAGE EXTERNAL;

    -- Statistics would keep samples of what has been erased.
    ALTER TABLE @records ALTER address SET STATISTICS 0, ALTER payload SET STATISTICS 0;
    ALTER TABLE @entries ALTER term SET STATISTICS 0, ALTER address SET STATISTICS 0;
    ALTER TABLE @cards ALTER address SET STATISTICS 0, ALTER shelf SET STATISTICS 0,
        ALTER texts SET STATISTICS 0, ALTER vectors SET STATISTICS 0;
    ALTER TABLE @log ALTER entry SET STATISTICS 0;
    ALTER TABLE @files ALTER data SET STATISTICS 0;
    ALTER INDEX @records_by_address ALTER 1 SET STATISTICS 0, ALTER 2 SET STATISTICS 0;
    ALTER INDEX @entries_by_term ALTER 1 SET STATISTICS 0, ALTER 2 SET STATISTICS 0;
    ALTER INDEX @entries_by_address ALTER 1 SET STATISTICS 0;
    ALTER INDEX @cards_by_address ALTER 1 SET STATISTICS 0;
    ALTER INDEX @cards_by_shelf ALTER 1 SET STATISTICS 0, ALTER 3 SET STATISTICS 0;
    """,
]

_TABLES = """
    SELECT array(SELECT relname::text FROM pg_class WHERE relnamespace = n.oid AND relkind = 'r')
    FROM pg_namespace n WHERE nspname = %s
"""


def prepare(connection: psycopg.Connection[Any], schema: str, *, create: bool) -> str:
    """Bring the schema to the current format, and give the store's id. Processes may race here."""

    def run(sql: str) -> Any:
        return connection.execute(qualified(sql, schema))

    if connection.info.server_version < 140_000:
        raise Incompatible("Crux needs PostgreSQL 14 or later")
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    with connection.transaction():
        run(f"SET LOCAL idle_in_transaction_session_timeout = '{limits.LEASE_SECONDS}s'")
        connection.execute(
            "SELECT pg_advisory_xact_lock(%s)", [lock_key("schema", schema.encode())]
        )
        found = connection.execute(_TABLES, [schema]).fetchone()
        if found and found[0]:
            format = _format_of(run, schema, found[0])
        elif not create:
            raise NotFound(f"the database {connection.info.dbname} has no store in schema {schema}")
        else:
            format = 0
        try:
            if not found:
                run(f'CREATE SCHEMA "{schema}"')
            for number, step in enumerate(MIGRATIONS[format:], format + 1):
                run(f"{step}; UPDATE @store SET format = {number}")
        except psycopg.errors.InsufficientPrivilege as error:
            raise StorageError(
                f"PostgreSQL: {error.diag.message_primary}; have its owner run CREATE SCHEMA "
                f"{schema} AUTHORIZATION {connection.info.user}"
            ) from None
        return str(run("SELECT id FROM @store").fetchone()[0])


def _format_of(run: Any, schema: str, tables: list[str]) -> int:
    if not {"store", "records", "log"} <= set(tables):
        raise Incompatible(
            f"the schema {schema} has another program's tables; name an empty one with ?schema="
        )
    [format] = run("SELECT format FROM @store").fetchone()
    if format > len(MIGRATIONS):
        raise Incompatible(
            f"the schema {schema} has format {format}, and this Crux reads up to format "
            f"{len(MIGRATIONS)}; upgrade Crux"
        )
    return int(format)
