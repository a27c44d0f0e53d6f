"""An embedder: a function from texts to vectors, with its name, its window and its batches."""

import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from hashlib import shake_128
from itertools import dropwhile
from typing import Any, TypeAlias

from crux import forks
from crux.embedding import chunks
from crux.errors import CruxError, EmbedderFailed, InvalidInput, shown
from crux.namespaces import BlockId, Namespace, encode_name
from crux.search import vectors
from crux.search.vectors import Vectors
from crux.twins import finish

Known: TypeAlias = dict[str, bytes]  # passages, and their vectors

_REMEMBERED = 1024
_BATCH_BYTES = 250_000  # OpenAI takes 300,000 tokens in a request, and a token is a byte at least
_PROBE = "The quick brown fox jumps over 13 lazy dogs."


def scope_of(namespace: Namespace) -> Hashable:
    """A namespace shares its recent texts with its blocks, but not with namespaces inside them."""
    return tuple(dropwhile(lambda segment: isinstance(segment, BlockId), reversed(namespace.path)))


class Embedder:
    """`function` takes a list of texts and gives a vector for each. It may be async.

    It gets at most `batch` texts at a time, each of at most `window` bytes; longer ones are cut
    into passages. Stored vectors carry `name`. Without one they carry the function's name, and a
    signature of its vector for a fixed sentence, which tells two models of one name apart.
    """

    recipe: dict[str, Any] | None = None  # how another process makes the same one, if it can

    def __init__(
        self,
        function: Callable[[list[str]], Any],
        *,
        name: str | None = None,
        window: int = 1000,
        batch: int = 64,
    ) -> None:
        if not callable(function):
            raise InvalidInput(
                "an embedder is 'local', 'local:FOLDER', 'openai:MODEL', or a function from a list "
                f"of texts to their vectors, not {shown(function)}"
            )
        for what, number in ("window", window), ("batch", batch):
            if type(number) is not int or number < 1:
                raise InvalidInput(f"{what} must be a whole number from 1 up, not {shown(number)}")
        if name is not None:
            encode_name(name, "embedder's name")
        self.label: str = name or getattr(function, "__name__", type(function).__name__)
        self.window = window
        self.dimension: int | None = None  # known once it has embedded something
        self.refused: set[int] = set()  # the hashes of texts that a search need not try again
        self._function = function
        self._name = name
        self._batch = batch
        self._recent: OrderedDict[tuple[Hashable, str], bytes] = OrderedDict()
        self.after_fork(child=True)
        forks.attend(self)

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        if child:
            self.filling = threading.RLock()  # so that two searches do not embed one backlog twice
            self._lock = threading.Lock()
            self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"<Embedder {self.label!r}>"

    def __call__(self, texts: list[str]) -> "vectors.Floats":
        """A unit vector for each text, from one call of the function."""
        try:
            result = self._function(texts)
            if inspect.isawaitable(result):
                result = finish(result)
            result = list(result) if isinstance(result, Iterator) else result
        except CruxError:
            raise
        except Exception as error:
            raise EmbedderFailed(
                f"the embedder {self.label!r} raised {type(error).__name__}: {error}"
            ) from error
        try:
            rows = vectors.unit_rows(result)
        except InvalidInput as error:
            raise type(error)(f"from the embedder {self.label!r}: {error}") from None
        if len(rows) != len(texts):
            raise InvalidInput(
                f"the embedder {self.label!r} gave {len(rows)} vectors for {len(texts)} texts"
            )
        self.dimension = rows.shape[1]
        return rows

    @property
    def name(self) -> str:
        if self._name is None:
            self._name = self.label + self._signature()
        return self._name

    def probe(self) -> "vectors.Floats":
        """The vector of a fixed sentence. It shows that the embedder works, and its dimension."""
        return self([_PROBE])[0]  # type: ignore[no-any-return]

    def size(self, text: str) -> int:
        """How much of the window a text takes."""
        return len(text.encode())

    def documents(
        self, documents: Sequence[Sequence[str]], scope: Hashable, known: Known
    ) -> list[Vectors]:
        """Each document's vectors. What is `known` is not embedded again, and all else is added.

        Nor are recent passages of the same `scope`. Sharing those more widely would let one tenant
        tell, by the time that it takes, what another has asked.
        """
        cut = [
            tuple(
                (number, start, end)
                for number, text in enumerate(texts)
                for start, end in chunks.passages(text, self.window, self.size)
            )
            for texts in documents
        ]
        passages = [
            [texts[number][start:end] for number, start, end in places]
            for texts, places in zip(documents, cut, strict=True)
        ]
        wanted = dict.fromkeys(text for each in passages for text in each if text not in known)
        most = max(map(len, passages), default=0)
        for batch in self._batches(self._not_recent(wanted, scope, known)):
            rows = self(batch)
            vectors.check_size(most * rows[0].nbytes)
            known.update(zip(batch, (row.tobytes() for row in rows), strict=True))
            self._remember(batch, scope, known)
        return [
            self._joined([known[text] for text in each], places)
            for each, places in zip(passages, cut, strict=True)
        ]

    def query(self, text: str, scope: Hashable, known: Known) -> Vectors:
        """One vector: for a text that is longer than the window, the mean of its passages'."""
        [found] = self.documents([[text]], scope, known)
        data = found.data
        if len(found.passages) > 1:
            data = vectors.unit_rows(found.rows().mean(0)).tobytes()
        return Vectors(found.dimension, data, found.embedder)

    def _joined(self, rows: list[bytes], places: tuple[vectors.Passage, ...]) -> Vectors:
        if len(set(map(len, rows))) > 1:
            raise InvalidInput(f"the embedder {self.label!r} gave vectors of different lengths")
        return Vectors(len(rows[0]) // 4, b"".join(rows), self.name, places)

    def _not_recent(self, texts: Iterable[str], scope: Hashable, known: Known) -> list[str]:
        with self._lock:
            for text in texts:
                if vector := self._recent.get((scope, text)):
                    self._recent.move_to_end((scope, text))
                    known[text] = vector
        return [text for text in texts if text not in known]

    def _remember(self, texts: list[str], scope: Hashable, known: Known) -> None:
        with self._lock:
            self._recent.update({(scope, text): known[text] for text in texts})
            while len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            size += len(text.encode())
            if batch and (len(batch) == self._batch or size > _BATCH_BYTES):
                yield batch
                batch, size = [], len(text.encode())
            batch.append(text)
        if batch:
            yield batch

    def _signature(self) -> str:
        """The sides of 64 fixed planes that the probe's vector lies on."""
        import numpy as np

        try:
            vector = self.probe()
        except CruxError as error:
            if isinstance(error, InvalidInput) or isinstance(error.__cause__, LookupError):
                return ""  # it knows only some texts, as a test's table does; the name must do
            raise
        signs = np.unpackbits(np.frombuffer(shake_128(b"crux").digest(8 * len(vector)), np.uint8))
        sides = (signs.reshape(64, -1) - 0.5) @ vector > 1e-6
        return f"#{np.packbits(sides).tobytes().hex()}"
