"""Namespaces as the bridge's arguments name them."""

from typing import TypeAlias

import msgspec

from crux.errors import InvalidInput
from crux.namespaces import Path
from crux.store import CruxStore
from crux.transports.app import Context

Place: TypeAlias = tuple[str | dict[str, str], ...]  # a path, in the form that pydantic can check


def path_of(place: Place) -> Path:
    try:
        return msgspec.convert(place, Path)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"bad namespace: {error}") from None


def at(ctx: Context, place: Place) -> CruxStore:
    return ctx.store.namespace(*path_of(place))
