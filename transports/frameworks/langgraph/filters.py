"""LangGraph's filters, as Crux's."""

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from crux.blocks import checks
from crux.transports.frameworks.langgraph_items import as_json

_RANGES = "$gt", "$gte", "$lt", "$lte"
_OPERATORS = "$eq", "$ne", *_RANGES, "$in", "$nin", "$exists", "$contains", "$prefix"


def translated(filter: Mapping[str, Any] | None) -> dict[str, Any] | None:
    parts = list(_conditions(filter or {}, ""))
    return {"$and": parts} if len(parts) > 1 else parts[0] if parts else None


def _conditions(fields: Mapping[str, Any], path: str) -> Iterator[dict[str, Any]]:
    """A nested object stands for its fields, as in LangGraph's in-memory store."""
    for name, wanted in fields.items():
        if checks.text(name, "a filter's field").startswith("$"):
            if name not in _OPERATORS or not path:
                raise ValueError(
                    f"Unsupported operator: {name}; a field takes {', '.join(_OPERATORS)}"
                )
            yield {path: _operator(name, wanted)}
            continue
        inner = f"{path}.{name}" if path else name
        yield from _conditions(wanted if isinstance(wanted, Mapping) else {"$eq": wanted}, inner)


def _operator(name: str, operand: Any) -> dict[str, Any]:
    if isinstance(operand, float) and math.isinf(operand):
        operand = math.copysign(sys.float_info.max, operand)
    operand = as_json(operand)
    # In SQL, a field that is null or missing is not unequal to anything.
    return {"$nin": [operand, None]} if name == "$ne" else {name: operand}
