"""The fixtures and the few verbs that the tests share."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pytest

from crux import CruxStore, Doc, Page
from crux.live.stream import Stream
from crux.testing.clock import ManualClock
from crux.testing.conformance.twinned import twinned

T = TypeVar("T")

HISTORY = 20
PATIENCE = 20.0  # seconds to wait for what must come
MOMENT = 0.05  # and for what must not


class Suite:
    @pytest.fixture
    def clock(self) -> ManualClock:
        return ManualClock()

    @pytest.fixture
    def direct(
        self, open_store: Callable[..., CruxStore], clock: ManualClock
    ) -> Iterator[CruxStore]:
        """The store itself."""
        with open_store(clock=clock, history=HISTORY) as store:
            yield store

    @pytest.fixture(params=["sync", "async"])
    def store(self, request: pytest.FixtureRequest, direct: CruxStore) -> Iterator[CruxStore]:
        """The same store: once as it is, and once behind its asyncio twins."""
        if request.param == "sync":
            yield direct
        else:
            with twinned(direct) as store:
                yield store


def present(found: T | None) -> T:
    assert found is not None
    return found


def read(store: CruxStore[Any], key: str) -> Any:
    """The value at a key, or None."""
    return doc.value if (doc := store.get(key)) else None


def keys(docs: Page[Any] | Iterable[Doc[Any]]) -> list[str]:
    return [doc.key for doc in (docs.docs if isinstance(docs, Page) else docs)]


def fill(store: CruxStore, names: Iterable[str]) -> None:
    store.set_many({name: {} for name in names})


def increment(tx: CruxStore, key: str = "n") -> int:
    count: int = (read(tx, key) or {"n": 0})["n"] + 1
    tx.set(key, {"n": count})
    return count


def elsewhere(function: Callable[[], T]) -> T:
    """Run on another thread, as a rival to the function that calls this would."""
    return together(1, lambda _: function())[0]


def together(workers: int, work: Callable[[int], T]) -> list[T]:
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, range(workers)))


def reaches(live: Stream[T], expected: T) -> None:
    """Take results until the expected one."""
    seen: list[T] = []
    while not seen or seen[-1] != expected:
        try:
            seen.append(live.next(PATIENCE))
        except TimeoutError:
            pytest.fail(f"expected {expected!r}, but the last results were {seen[-3:]!r}")


def stays_quiet(live: Stream[Any]) -> None:
    try:
        result = live.next(MOMENT)
    except TimeoutError:
        return
    pytest.fail(f"expected nothing, but {result!r} arrived")
