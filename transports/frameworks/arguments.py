"""The check of what an adapter is made from."""

from typing import TypeVar

from crux import CruxStore, InvalidInput
from crux.errors import shown

T = TypeVar("T")


def expected(given: object, kind: type[T], wanted: str) -> T:
    if not isinstance(given, kind):
        raise InvalidInput(f"expected {wanted}, not {shown(given)}")
    return given


def checked_store(given: object) -> CruxStore:
    return expected(given, CruxStore, "a store that crux.open gave")
