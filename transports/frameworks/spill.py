"""A framework's record as a document, or in a blob if no document can hold it.

A message with an image may be past a document's size, and a model's text may hold half of a
surrogate pair. Neither should cost a run its history.
"""

import json
from collections.abc import Mapping
from typing import Any

from crux import CruxStore, Doc, InvalidInput, Set, limits
from crux.writes import Batch


def write_of(
    store: CruxStore, key: str, value: Mapping[str, Any], *, if_absent: bool = False
) -> Set:
    """A spilled record's numbers and short texts also stay in its document, for filters."""
    try:
        return Set(key, value, if_absent=if_absent)
    except InvalidInput as refusal:
        if not isinstance(value, Mapping):
            raise
        try:
            encoded = json.dumps(value).encode()
        except (TypeError, ValueError, RecursionError):
            raise refusal from None
    label = {name: field for name, field in value.items() if _is_short(field)}
    return Set(key, label, if_absent=if_absent, blobs=[store.blobs.put(encoded)])


def quiet(writes: list[Any]) -> Batch:
    """The request of `store.write`, without sending and decoding the documents that it wrote."""
    return Batch(writes, results=False)


def value_in(store: CruxStore, doc: Doc) -> Any:
    return json.loads(store.blobs.read(doc.blobs[0])) if doc.blobs else doc.value


def _is_short(field: object) -> bool:
    if isinstance(field, str):
        return len(field) <= limits.LABEL_BYTES and field.isprintable()
    return isinstance(field, int)
