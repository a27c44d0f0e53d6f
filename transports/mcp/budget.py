"""Fits a result into a budget of tokens, by leaving out whole items and fields, and saying so."""

from typing import Any, NamedTuple

import msgspec

from crux.blocks.context import estimate
from crux.blocks.ids import digest
from crux.errors import shown

_NOTICE_TOKENS = 250  # kept free for the notice and a longer cursor
_NAMED = 3  # of what is too large, how many a notice names
_MARK = "~"  # in a cursor, between an item's digest and the tool's own cursor


class Fitted(NamedTuple):
    """`omitted` tells a model what is missing, and what to do about it."""

    result: Any
    omitted: str | None = None

    def as_object(self) -> dict[str, Any]:
        return {"result": self.result} | ({"omitted": self.omitted} if self.omitted else {})


class Place(NamedTuple):
    """Where a listing goes on: in the page at a tool's `cursor`, from the `item` with a digest.

    A tool's own next cursor would pass over what a budget cut from its page. If the item has
    changed or gone meanwhile, the page starts again: some may come twice, and none is missed.
    """

    cursor: Any = None
    item: str | None = None

    @classmethod
    def at(cls, cursor: Any) -> "Place":
        if not (isinstance(cursor, str) and cursor.startswith(_MARK)):
            return cls(cursor)
        item, _, own = cursor[1:].partition(_MARK)
        return cls(own or None, item)

    def rest_of(self, page: dict[str, Any]) -> dict[str, Any]:
        items = _items(page) if self.item else []
        start = next((at for at, item in enumerate(items) if _digest(item) == self.item), 0)
        return _holding(page, items[start:]) if start else page

    def cursor_for(self, item: tuple[str, Any]) -> str:
        return f"{_MARK}{_digest(item)}{_MARK}{self.cursor or ''}"


def text_of(result: Any) -> str:
    return result if isinstance(result, str) else msgspec.json.encode(result).decode()


def fit(result: Any, max_tokens: int, place: Place | None = None) -> Fitted:
    """A result's items are those of its lists. With a `place`, it is a page with a cursor."""
    if estimate(text_of(result)) <= max_tokens:
        return Fitted(result)
    fields = result if isinstance(result, dict) else {"result": result}
    bare, items = _holding(fields, []), _items(fields)
    room = max_tokens - _NOTICE_TOKENS - (_cost(place.cursor) if place else 0)

    too_large = []
    costs = {name: _cost({name: value}) for name, value in bare.items()}
    room -= sum(costs.values())
    for name in sorted(costs, key=costs.__getitem__, reverse=True):
        if room < 0 and not (place and name == "cursor"):
            room += costs[name]
            del bare[name]
            too_large.append(f"the field {shown(name)}" if fields is result else "the result")

    kept, left, most = [], 0, room
    items = [item for item in items if item[0] in bare]
    for at, item in enumerate(items):
        if (cost := _cost(item[1])) > most:  # it would fit on no page, and must not block the rest
            named = item[1].get("id") if isinstance(item[1], dict) else None
            too_large.append(f"the item {shown(named or item[1])}")
        elif cost > room:
            left = len(items) - at
            bare |= {"cursor": place.cursor_for(item)} if place else {}
            break
        else:
            room -= cost
            kept.append(item)

    fitted = _holding(bare, kept)
    notice = _notice(max_tokens, left, too_large, paged=place is not None)
    return Fitted(fitted if fields is result else fitted.get("result"), notice)


def _notice(max_tokens: int, left: int, too_large: list[str], *, paged: bool) -> str:
    said = [f"To stay within {max_tokens:,} tokens, some of this is left out."]
    if left:
        way = "pass the cursor back for them" if paged else "ask more narrowly to see them"
        said.append(f"The last {left:,} item(s) did not fit; {way}.")
    if too_large:
        names = [name.encode()[:100].decode(errors="ignore") for name in too_large[:_NAMED]]
        names += [f"{len(too_large) - _NAMED:,} more"] * (len(too_large) > _NAMED)
        said.append(f"Too large: {', '.join(names)}. Ask for less, or read it as a resource.")
    return " ".join(said)


def _items(fields: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, item) for name, each in fields.items() if type(each) is list for item in each]


def _holding(fields: dict[str, Any], items: list[tuple[str, Any]]) -> dict[str, Any]:
    """The same fields, with only these items in their lists."""
    result: dict[str, Any] = {name: [] if type(v) is list else v for name, v in fields.items()}
    for name, item in items:
        result[name].append(item)
    return result


def _cost(value: Any) -> int:
    return estimate(f"{msgspec.json.encode(value).decode()},")


def _digest(item: tuple[str, Any]) -> str:
    return digest(item)[:12]
