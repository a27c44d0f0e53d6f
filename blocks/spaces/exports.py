"""A space as a ZIP file: space.json, documents.jsonl, and blobs/<id>."""

import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from crux import Blob, InvalidInput
from crux.blocks.spaces.audiences import DEPTH
from crux.blocks.spaces.layout import SPACE
from crux.blocks.spaces.ledger import USAGE
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.records import Json, SpaceInfo
from crux.blocks.spaces.visit import Visit
from crux.errors import shown
from crux.namespaces import Path

FORMAT = 1

_DOCUMENTS = 200  # in a part


class Exported(Struct, frozen=True):
    """`namespace` starts with the audience: user, visibility, agent, application."""

    namespace: Path
    key: str
    value: Json
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    blobs: tuple[Blob, ...]


class ExportPart(Struct, frozen=True):
    space: SpaceInfo
    documents: list[Exported]
    cursor: str | None


def part(visit: Visit, cursor: str | None) -> ExportPart:
    """An operator's parts are of the whole space, and anyone else's of each audience in turn."""
    info = visit.info
    places = [()] if visit.principal.is_operator else [a.path for a in visit.audiences]
    number, _, inner = (cursor or "0.").partition(".")
    if number not in map(str, range(len(places))):
        raise InvalidInput(f"the cursor {shown(cursor)} is not from an export")
    place = places[int(number)]
    page = visit.store.namespace(*place).list(
        deep=True, blocks=True, limit=_DOCUMENTS, cursor=inner or None
    )
    documents = [
        Exported(
            (*place, *d.namespace),
            d.key,
            d.value,
            d.created_at,
            d.updated_at,
            d.expires_at,
            d.blobs,
        )
        for d in page.docs
        if _is_shown(visit, (*place, *d.namespace), d.value)
    ]
    following = f"{int(number) + 1}." if int(number) + 1 < len(places) else None
    return ExportPart(info, documents, f"{number}.{page.cursor}" if page.cursor else following)


def _is_shown(visit: Visit, path: Path, value: Json) -> bool:
    """Who else has read a note, and how they voted, is for `explain` to tell its owner."""
    who = visit.principal
    if who.is_operator or path[DEPTH:] != (USAGE,):
        return True
    return (value["user"], value["agent"]) == (who.user, who.agent)


def write(
    caller: Caller,
    name: str,
    read: Callable[[str | None], ExportPart],
    path: str | os.PathLike[str],
) -> int:
    found, count, blobs = read(None), 0, dict[Blob, Path]()
    try:
        archive = zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise InvalidInput(f"cannot make {os.fspath(path)}: {error.strerror}") from None
    try:
        with archive:
            header: dict[str, Any] = {"format": FORMAT, "tenant": caller.principal.tenant}
            archive.writestr("space.json", msgspec.json.encode(header | {"space": found.space}))
            with archive.open("documents.jsonl", "w", force_zip64=True) as lines:
                while True:
                    lines.write(msgspec.json.Encoder().encode_lines(found.documents))
                    count += len(found.documents)
                    blobs |= {blob: doc.namespace for doc in found.documents for blob in doc.blobs}
                    if found.cursor is None:
                        break
                    found = read(found.cursor)
            for blob, namespace in blobs.items():
                with archive.open(f"blobs/{blob.id}", "w", force_zip64=True) as file:
                    file.writelines(
                        caller.tenant.namespace(SPACE, name, *namespace).blobs.stream(blob)
                    )
    except BaseException:
        with suppress(OSError):
            os.remove(path)  # half an export would pass for a whole one
        raise
    return count
