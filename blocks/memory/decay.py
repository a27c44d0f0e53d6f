"""Forgetting: memories fade unless they are recalled, and the faded are pruned."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Generic, Literal, Protocol, TypeVar

from msgspec import Struct

from crux import CruxStore, Doc, Hit, InvalidInput, NotFound, Patch, Set, limits
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.context import Item
from crux.blocks.listings import Listing, listing
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.twins import threaded

ARCHIVE = "archive"
_PRUNED_AT_ONCE = 500


class Decay(Struct, frozen=True):
    """strength = initial × e^(−rate × hours since the last access ÷ slowness)

    slowness = (1 + consolidation × recalls) × (1 + protection × importance). A recall adds `boost`,
    up to 1, and starts the hours afresh. Below `floor` a memory is pruned.
    """

    rate: float = 0.001  # an unused memory halves in 29 days, and is pruned after 125
    boost: float = 0.2
    consolidation: float = 0.5
    protection: float = 4.0
    floor: float = 0.05
    prune: Literal["archive", "delete"] = "archive"

    def __post_init__(self) -> None:
        for name in "rate", "consolidation", "protection":
            checks.number(getattr(self, name), name)
        checks.number(self.boost, "boost", 0, 1)
        checks.number(self.floor, "floor", 0, 1)
        checks.one_of(self.prune, "prune", ("archive", "delete"))

    def strength(self, doc: Doc, now: datetime) -> float:
        value = doc.value
        if value.get("pinned"):
            return 1.0
        hours = max(now.timestamp() - value.get("accessed", doc.created_ms) / 1000, 0) / 3600
        return float(value.get("strength", 1) * math.exp(-self.rate * hours / self._slowness(doc)))

    def seconds_left(self, doc: Doc, now: datetime) -> float:
        """Until it has faded, if it is not recalled before."""
        if doc.value.get("pinned") or not (self.rate and self.floor):
            return math.inf
        strength = max(self.strength(doc, now), self.floor)
        return math.log(strength / self.floor) * self._slowness(doc) / self.rate * 3600

    def _slowness(self, doc: Doc) -> float:
        recalls, importance = doc.value.get("recalls", 0), doc.value.get("importance", 0)
        return float((1 + self.consolidation * recalls) * (1 + self.protection * importance))

    def reinforced(self, doc: Doc, now: datetime) -> dict[str, Any]:
        return {
            "strength": min(self.strength(doc, now) + self.boost, 1),
            "accessed": max(round(now.timestamp() * 1000), doc.value.get("accessed", 0)),
            "recalls": doc.value.get("recalls", 0) + 1,
        }


class Recalled(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def score(self) -> float | None: ...


M = TypeVar("M", bound=Recalled)


def time_left(doc: Doc, now: datetime) -> float | None:
    """The TTL that makes another document expire together with this one."""
    return max((end - now).total_seconds(), 0.001) if (end := doc.expires_at) else None


def weight(strength: float) -> float:
    """What strength does to a score. It decides between like matches, and hides no clear one."""
    return 0.6 + 0.4 * strength


class Fading(Block[list[M]], ABC, Generic[M]):
    """A block of memories, one to a document, to which a Decay may apply."""

    def __init__(
        self, store: CruxStore, id: str, embed: EmbedderSpec | None, decay: Decay | None
    ) -> None:
        super().__init__(store, id=id, embed=embed)
        if decay is not None and not isinstance(decay, Decay):
            raise InvalidInput(f"decay must be a Decay(...), not {shown(decay)}")
        self._decay = decay

    def prune(self) -> int:
        """Prune all that has faded, and count it. Reads also prune what they meet."""
        if (decay := self._decay) is None:
            return 0
        now = self.store.now()
        keys = [doc.key for doc in self.store.scan() if decay.strength(doc, now) < decay.floor]
        return sum(self.store.mutate(step) for step in self._prunings(keys, decay))

    def archived(self, *, limit: int | None = None, cursor: str | None = None) -> Listing[M]:
        """What has been pruned, and can be restored."""

        def convert(docs: list[Doc]) -> list[M | None]:
            return [self._memory(doc, 0.0) for doc in docs]

        return listing(self.store.namespace(ARCHIVE), convert, limit, cursor)

    def restore(self, id: str) -> M:
        """Bring a memory back from the archive, at full strength."""

        def restore(tx: CruxStore) -> M:
            if (doc := tx.namespace(ARCHIVE).get(id)) is None:
                raise NotFound(f"the archive holds no {shown(id)}")
            tx.namespace(ARCHIVE).delete(id)
            return self._put_back(tx, doc)

        return self.store.mutate(restore)

    @abstractmethod
    def _memory(self, doc: Doc, strength: float, score: float | None = None) -> M: ...

    @abstractmethod
    def _remove(self, tx: CruxStore, docs: list[Doc]) -> None:
        """Delete these memories, with all that points at them."""

    @abstractmethod
    def _put_back(self, tx: CruxStore, doc: Doc) -> M:
        """Store an archived memory again."""

    def _strengths(self, docs: Sequence[Doc | None]) -> list[float | None]:
        """Each one's strength, or None if it is absent or has faded."""
        if (decay := self._decay) is None or not docs:
            return [1.0 if doc else None for doc in docs]
        now = self.store.now()
        strengths = [decay.strength(doc, now) if doc else None for doc in docs]
        faded = [
            d.key for d, s in zip(docs, strengths, strict=True) if d and (s or 0) < decay.floor
        ]
        for step in self._prunings(faded, decay):
            self.store.defer(step)
        return [None if s is None or s < decay.floor else s for s in strengths]

    def _memories(self, docs: Sequence[Doc | None]) -> list[M | None]:
        pairs = zip(docs, self._strengths(docs), strict=True)
        return [self._memory(doc, s) if doc and s is not None else None for doc, s in pairs]

    def _search(self, text: str, limit: int, **options: Any) -> list[tuple[Hit, float]]:
        """The best hits that have not faded, each with its strength."""
        size = limit
        while True:
            hits = self.store.search(text, limit=size, **options)
            pairs = zip(hits, self._strengths(hits), strict=True)
            alive = [(hit, strength) for hit, strength in pairs if strength is not None]
            if len(alive) >= limit or len(hits) < size or size == limits.PAGE:
                return alive[:limit]
            size = min(4 * size, limits.PAGE)

    def _reinforce(self, recalled: Iterable[M]) -> None:
        """Only good matches count: a search by meaning fills its page with whatever there is."""
        if (decay := self._decay) is None or not (scored := [m for m in recalled if m.score]):
            return
        bar, now = max(m.score or 0 for m in scored) / 2, self.store.now()
        keys = [m.id for m in scored if (m.score or 0) >= bar]

        def reinforce(tx: CruxStore) -> None:
            docs = filter(None, tx.get_many(keys))
            tx.write([Patch(doc.key, decay.reinforced(doc, now)) for doc in docs])

        self.store.defer(reinforce)

    def _reinforce_items(self, used: list[Item]) -> None:
        self._reinforce(item.source for item in used)

    def _forget_archived(self, tx: CruxStore, id: str) -> bool:
        return tx.namespace(ARCHIVE).delete(id)

    def _prunings(self, keys: list[str], decay: Decay) -> list[Callable[[CruxStore], int]]:
        def pruning(part: list[str]) -> Callable[[CruxStore], int]:
            return lambda tx: self._prune(tx, tx.get_many(part), decay)

        starts = range(0, len(keys), _PRUNED_AT_ONCE)
        return [pruning(keys[start : start + _PRUNED_AT_ONCE]) for start in starts]

    def _prune(self, tx: CruxStore, docs: Sequence[Doc | None], decay: Decay) -> int:
        now = tx.now()
        if faded := [doc for doc in docs if doc and decay.strength(doc, now) < decay.floor]:
            self._remove(tx, faded)
        if faded and decay.prune == "archive":
            fresh = "strength", "accessed"  # so that a restored memory starts over
            values = [{k: v for k, v in doc.value.items() if k not in fresh} for doc in faded]
            copies = zip(faded, values, strict=True)
            tx.namespace(ARCHIVE).write([Set(d.key, v, time_left(d, now)) for d, v in copies])
        return len(faded)

    aprune = threaded(prune)
    aarchived = threaded(archived)
    arestore = threaded(restore)
