"""Real texts with their real embeddings, and the true nearest neighbours."""

import gzip
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import install
from benchmarks.corpus import GROUPS
from benchmarks.run import Run, Unavailable, progress
from crux.embedding.local import LocalEmbedder

QUERIES = 1_000
TOP = 10

Array = Any

_serial = itertools.count()


@dataclass(frozen=True)
class Data:
    """Document `n` is in the group `n % 100`. The queries are none of the documents."""

    texts: list[str]
    vectors: Array
    questions: list[str]
    queries: Array

    def recall(self, found: dict[int, list[int]], groups: int | None = None) -> float:
        """The share of each query's true top ten that was found. A tie with the tenth counts."""
        hits = 0
        barred = np.arange(len(self.vectors)) % GROUPS >= (groups or GROUPS)
        for query, numbers in found.items():
            cosines = np.where(barred, -2, self.vectors @ self.queries[query])
            tenth = np.partition(cosines, -TOP)[-TOP]
            hits += int((cosines[list(set(numbers))] >= tenth - 2e-6).sum())
        return hits / (TOP * len(found))


def unseen(questions: list[str]) -> Iterator[str]:
    """The questions over and over, with white space that keeps an embedder from knowing them."""
    for question in itertools.cycle(questions):
        yield question.replace(" ", f"{next(_serial):b}".replace("0", " ").replace("1", "\t"), 1)


def real(run: Run, count: int) -> Data:
    if run.texts is None:
        raise Unavailable("search needs real text; pass --texts FILE, or TEXTS=FILE to make.")
    texts, vectors = _embedded(run.texts)
    if len(texts) < count + QUERIES:
        raise Unavailable(f"{run.texts} has fewer than {count + QUERIES:,} lines.")
    return Data(texts[:count], vectors[:count], texts[-QUERIES:], vectors[-QUERIES:])


@cache
def _embedded(path: Path) -> tuple[list[str], Array]:
    packed = path.read_bytes()
    texts = gzip.decompress(packed).decode().splitlines()
    kept = install.INSTALLED / f"{hashlib.sha256(packed).hexdigest()[:16]}.npy"
    if not kept.exists():
        progress(f"  embedding {len(texts):,} texts, once")
        model = LocalEmbedder()
        vectors = [model(texts[at : at + 1000]) for at in range(0, len(texts), 1000)]
        kept.parent.mkdir(exist_ok=True)
        np.save(kept, np.concatenate(vectors))
    return texts, np.load(kept)


def reshaped(data: Data, kind: str) -> Data:
    """Vectors that are harder to search than the real ones."""
    rng, rows = np.random.default_rng(0), np.concatenate([data.vectors, data.queries])
    noise = rng.standard_normal(rows.shape, np.float32) / np.sqrt(rows.shape[1], dtype=np.float32)
    match kind:
        case "1,536 dimensions":  # all on one side, as some large models' are
            rows = np.tanh(rows @ rng.standard_normal((rows.shape[1], 1536), np.float32)) + 1
        case "100 clusters":
            rows = rows[rng.integers(100, size=len(rows))] + 0.5 * noise
        case "near duplicates":
            rows = rows[rng.integers(len(rows) // 100, size=len(rows))] + 0.02 * noise
        case "no structure":
            rows = noise
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return Data(data.texts, rows[:-QUERIES], data.questions, rows[-QUERIES:])
