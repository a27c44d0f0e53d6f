"""Sends a big list as edits to the last one.

A result's list is the result itself, or else its `docs`. Each edit adds to the new list either
`[start, end]`, a run of the old items, or `{"add": [...]}`, new ones.
"""

from typing import TypeAlias

import msgspec
from msgspec import Raw

from crux.errors import ProtocolError

Edit: TypeAlias = tuple[int, int] | dict[str, list[Raw]]

_WORTHWHILE_BYTES = 2048

_items = msgspec.json.Decoder(list[Raw]).decode
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_encode = msgspec.json.Encoder().encode


def diff(old: bytes, new: bytes) -> tuple[bytes, list[Edit]] | None:
    """The new result with its list emptied, and the edits. None if the whole is about as small."""
    if (
        len(new) < _WORTHWHILE_BYTES
        or not (before := _list_in(old))
        or not (after := _list_in(new))
    ):
        return None
    places = {bytes(item): at for at, item in enumerate(before)}
    edits: list[Edit] = []
    saved = 0
    for item in after:
        last, at = edits[-1] if edits else None, places.get(bytes(item))
        if at is None and isinstance(last, dict):
            last["add"].append(item)
        elif at is None:
            edits.append({"add": [item]})
        elif isinstance(last, tuple) and last[1] == at:
            edits[-1] = last[0], at + 1
        else:
            edits.append((at, at + 1))
        saved += 0 if at is None else len(item)
    return (_with_list(new, []), edits) if saved - 16 * len(edits) > len(new) // 4 else None


def patched(old: bytes, shell: bytes, edits: list[Edit]) -> bytes:
    if not (before := _list_in(old)):
        raise ProtocolError("the server sent edits to a result that has no list")
    runs = (edit["add"] if isinstance(edit, dict) else before[edit[0] : edit[1]] for edit in edits)
    return _with_list(shell, [item for run in runs for item in run])


def _list_in(result: bytes) -> list[Raw] | None:
    try:
        return _items(_fields(result).get("docs", b"[]") if result[:1] == b"{" else result)
    except ValueError:
        return None


def _with_list(result: bytes, items: list[Raw]) -> bytes:
    return _encode({**_fields(result), "docs": items} if result[:1] == b"{" else items)
