"""Each search system behind the same few methods. A hit comes with its text and its group."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from benchmarks.corpus import BATCH, GROUPS, NAMESPACE
from benchmarks.embeddings import TOP, Array, Data

Found = list[tuple[int, str]]  # a document's number, and its text


def _batches(data: Data) -> Iterator[tuple[range, list[str], Array]]:
    for at in range(0, len(data.texts), BATCH):
        texts = data.texts[at : at + BATCH]
        yield range(at, at + len(texts)), texts, data.vectors[at : at + BATCH]


class Crux:
    def __init__(self, folder: Path, url: str | None = None, **options: Any) -> None:
        import crux

        self.store = crux.open(url or folder / "store.db", **options)
        self.notes = self.store.namespace(NAMESPACE)

    def load(self, data: Data) -> None:
        for numbers, texts, vectors in _batches(data):
            values = {
                str(n): {"group": n % GROUPS, "text": text}
                for n, text in zip(numbers, texts, strict=True)
            }
            self.notes.set_many(values, texts=texts, vectors=vectors)

    def search(self, vector: Array, groups: int | None = None, text: str | None = None) -> Found:
        filter = {"group": {"$lt": groups}} if groups else None
        hits = self.notes.search(text, vector=vector, filter=filter)
        return [(int(hit.key), hit.value["text"]) for hit in hits]

    def close(self) -> None:
        self.store.close()


class Chroma:
    def __init__(self, folder: Path) -> None:
        import chromadb

        self.client: Any = chromadb.PersistentClient(
            folder, chromadb.Settings(anonymized_telemetry=False)
        )
        self.notes = self.client.get_or_create_collection(
            "notes", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def load(self, data: Data) -> None:
        for numbers, texts, vectors in _batches(data):
            groups = [{"group": n % GROUPS} for n in numbers]
            self.notes.add(list(map(str, numbers)), vectors, groups, texts)

    def search(self, vector: Array, groups: int | None = None) -> Found:
        where = {"group": {"$lt": groups}} if groups else None
        found = self.notes.query(vector[None], n_results=TOP, where=where)
        return list(zip(map(int, found["ids"][0]), found["documents"][0], strict=True))

    def close(self) -> None:
        self.client.close()


class LanceDB:
    """Flat below 5,000 rows, and then with HNSW, searched widely enough for the recall."""

    def __init__(self, folder: Path) -> None:
        import lancedb

        self.database = lancedb.connect(folder)
        self.table: Any = self.database.open_table("notes") if any(folder.iterdir()) else None

    def load(self, data: Data) -> None:
        import pyarrow

        for numbers, texts, vectors in _batches(data):
            column = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            groups = [n % GROUPS for n in numbers]
            rows = pyarrow.table({"n": numbers, "grp": groups, "text": texts, "vector": column})
            if self.table is None:
                self.table = self.database.create_table("notes", rows)
            else:
                self.table.add(rows)

    def prepare(self) -> None:
        self.table.optimize()
        if self.table.count_rows() >= 5_000:
            self.table.create_index("cosine", num_partitions=1, index_type="IVF_HNSW_SQ")
            self.table.create_scalar_index("grp", index_type="BITMAP")

    def search(self, vector: Array, groups: int | None = None) -> Found:
        query = self.table.search(vector).distance_type("cosine").ef(100).refine_factor(2)
        query = query.select(["n", "grp", "text", "_distance"]).limit(TOP)
        rows = (query.where(f"grp < {groups}", prefilter=True) if groups else query).to_list()
        return [(row["n"], row["text"]) for row in rows]

    def close(self) -> None:
        pass


class SqliteVec:
    """With an FTS5 table beside it, which its ingest does not include."""

    def __init__(self, folder: Path) -> None:
        import sqlite_vec

        self.connection = apsw.Connection(str(folder / "store.db"))
        self.connection.enable_load_extension(True)
        self.connection.load_extension(sqlite_vec.loadable_path())
        self.connection.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").fetchall()

    def load(self, data: Data) -> None:
        # The vectors have length 1, so its default distance, which is its fastest, ranks as cosine.
        self.connection.execute(
            f"CREATE VIRTUAL TABLE notes USING vec0(vector float[{data.vectors.shape[1]}], "
            "grp integer, +text text)"
        )
        for numbers, texts, vectors in _batches(data):
            rows = zip(
                numbers, map(bytes, vectors), [n % GROUPS for n in numbers], texts, strict=True
            )
            with self.connection:
                self.connection.executemany(
                    "INSERT INTO notes (rowid, vector, grp, text) VALUES (?, ?, ?, ?)", rows
                )

    def prepare(self) -> None:
        self.connection.execute(
            "CREATE VIRTUAL TABLE words USING fts5(text, tokenize = 'porter unicode61');"
            "INSERT INTO words (rowid, text) SELECT rowid, text FROM notes;"
            "INSERT INTO words (words) VALUES ('optimize')"
        )

    def search(self, vector: Array, groups: int | None = None, text: str | None = None) -> Found:
        near: list[Any] = []
        if vector is not None:
            narrowed = f"AND grp < {groups}" if groups else ""
            sql = f"SELECT rowid, text FROM notes WHERE vector MATCH ? AND k = {TOP} {narrowed}"
            near = self.connection.execute(sql, (bytes(vector),)).fetchall()
        if text is None:
            return near
        from crux.search.terms import STOP_WORDS

        words = re.findall(r"\w+", text.lower())
        match = " OR ".join(f'"{word}"' for word in set(words) - STOP_WORDS or words) or '""'
        sql = f"SELECT rowid, text FROM words WHERE words MATCH ? ORDER BY rank LIMIT {TOP}"
        worded: list[Any] = self.connection.execute(sql, (match,)).fetchall()
        return list(dict(worded[: TOP // 2] + near + worded).items())[:TOP]

    def close(self) -> None:
        self.connection.close()


SYSTEMS: dict[str, Any] = {
    "Crux": Crux,
    "Chroma": Chroma,
    "LanceDB": LanceDB,
    "sqlite-vec": SqliteVec,
}
