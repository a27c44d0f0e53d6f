"""The work that tables share, as trials that check every answer."""

from collections.abc import Callable, Iterator
from itertools import count as counting
from typing import Protocol

from benchmarks import corpus
from benchmarks.corpus import BATCH, GROUPS, PAGE, SMALL, Page, Value
from benchmarks.run import Run, Trial, expect
from benchmarks.timing import Calls, for_count, for_seconds, in_turn


class Readable(Protocol):
    def get(self, key: str, /) -> object: ...


def gets(run: Run, calls: Calls, count: int, size: int = SMALL) -> Trial:
    def check(key: str, value: object) -> None:
        expect(value, corpus.document(corpus.number_of(key), size))

    return for_seconds(run.seconds, calls, corpus.random_keys(count), check)


def _read_back(store: Readable, key: str, value: Value) -> None:
    expect(store.get(key), value)


def sets(store: Readable, calls: Calls, start: int, writes: int, size: int = SMALL) -> Trial:
    """`writes` new keys a round, numbered upwards from `start`; one in 20 is read back."""

    def check(entry: tuple[str, Value], _: object) -> None:
        if corpus.number_of(entry[0]) % 20 == 0:
            _read_back(store, *entry)

    return for_count(writes, calls, corpus.new_documents(start, size), check)


def batches(
    store: Readable, calls: Calls, start: int, writes: int, length: int = BATCH, size: int = SMALL
) -> Trial:
    """`writes` batches of new keys a round; the two ends of each are read back."""

    def check(batch: dict[str, Value], _: object) -> None:
        for key in min(batch), max(batch):
            _read_back(store, key, batch[key])

    inputs = (corpus.documents(first, length, size) for first in counting(start, length))
    return for_count(writes, calls, inputs, check)


def _check_values(page: Page, size: int) -> None:
    expect(len(dict(page)), PAGE)
    for key, value in page:
        expect(value, corpus.document(corpus.number_of(key), size))


def pages(
    run: Run, calls: Calls, depths: Iterator[int], by_key: bool = True, size: int = SMALL
) -> Trial:
    def check(depth: int, page: Page) -> None:
        _check_values(page, size)
        if by_key:
            expect([key for key, _ in page], [corpus.key(depth + n) for n in range(PAGE)])

    return for_seconds(run.seconds, calls, depths, check)


def filtered_pages(run: Run, fetch: Callable[[int], Page], by_key: bool = True) -> Trial:
    def check(group: int, page: Page) -> None:
        _check_values(page, SMALL)
        expect({value["group"] for _, value in page}, {group})
        if by_key:
            expect([key for key, _ in page], [corpus.key(group + n * GROUPS) for n in range(PAGE)])

    return for_seconds(run.seconds, in_turn(fetch), corpus.random_numbers(GROUPS), check)
