"""A workspace's documents. They share one namespace, so that a copy can share its blobs.

    f:<folder>/ <name>       a file without its content, or a folder that holds some
    d:<path>                 the same for a deleted file, while its history is kept
    v:<path> <countdown>     a version with its content, the newest first
    u:<shard>, x:<shard>:…   usage, and what is to come off it when files expire
    snapshots, s:…, k:…      the snapshots, the paths changed since each, and what those held

The gap is U+0001, which no path holds and which sorts first. So a folder's own entries are one
range of keys, and all that is below it is another.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crux import Blob, CruxStore, Doc
from crux.blocks.workspace.results import Action, File, Version
from crux.documents import moment_at

ONLY_FILES = {"folder": None}


class Content(Struct, frozen=True):
    """The bytes of the blobs in order, and then those of the text."""

    blobs: tuple[Blob, ...] = ()
    text: str = ""


class Record(Struct, frozen=True, omit_defaults=True):
    """One version of a file. Only a version's or a snapshot's document has the `content`."""

    path: str
    version: int = 0
    size: int = 0
    sha256: str | None = None
    media_type: str | None = None
    metadata: dict[str, Any] = {}
    final: bool = False
    expires: int | None = None
    deleted: bool = False
    action: Action = "write"
    author: str | None = None
    parent: int = 0  # the version that an undo returns to; 0 is no file
    oldest: int = 1  # the first version that was still kept
    history: int = 10  # how many versions are kept
    keep_deleted: float = 7 * 86_400  # and for how many seconds after a deletion
    epoch: int = 0  # how many snapshots had ever been taken
    content: Content = Content()

    def holding(self, content: Content) -> "Record":
        tail = content.text.encode()
        if not content.blobs:
            digest = sha256(tail).hexdigest()
        else:
            digest = content.blobs[0].id if len(content.blobs) == 1 and not tail else ""
        size = sum(blob.size for blob in content.blobs) + len(tail)
        return replace(self, content=content, size=size, sha256=digest or None)

    def head(self) -> dict[str, Any]:
        value: dict[str, Any] = msgspec.to_builtins(replace(self, content=Content()))
        value.pop("content", None)
        return value

    def whole(self) -> dict[str, Any]:
        """Its document's value. The blobs go beside that."""
        return {**self.head(), "text": self.content.text}


def record_in(doc: Doc) -> Record:
    record = msgspec.convert(doc.value, Record)
    if "text" not in doc.value:
        return record
    return replace(record, content=Content(doc.blobs, doc.value["text"]))


def file_in(doc: Doc) -> File:
    r = record_in(doc)
    about = r.media_type, r.final, r.metadata, r.author
    times = doc.created_at, doc.updated_at, doc.expires_at
    return File(r.path, r.size, r.version, r.sha256, *about, *times)


def version_in(doc: Doc) -> Version:
    r = record_in(doc)
    return Version(r.version, r.action, r.size, r.deleted, r.author, doc.created_at)


def is_folder(doc: Doc) -> bool:
    return "folder" in doc.value


def head_key(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return entries_of(folder) + name


def entries_of(folder: str) -> str:
    return f"f:{folder}/\x01"


def all_below(folder: str) -> str:
    return f"f:{folder}/"


def deleted_key(path: str) -> str:
    return f"d:{path}"


def versions_of(path: str) -> str:
    return f"v:{path}\x01"


def version_key(path: str, version: int) -> str:
    return f"{versions_of(path)}{2**53 - version:016}"


def newest(store: CruxStore, path: str) -> Record | None:
    """A file with its content, in one read."""
    docs = store.list(versions_of(path), limit=1).docs
    return record if docs and not (record := record_in(docs[0])).deleted else None


def fetch(store: CruxStore, keys: Iterable[str], at_once: int = 200) -> dict[str, Doc]:
    """Those that exist, in requests that fit a frame however full the documents are."""
    wanted = list(dict.fromkeys(keys))
    parts = (store.get_many(wanted[at : at + at_once]) for at in range(0, len(wanted), at_once))
    return {doc.key: doc for part in parts for doc in part if doc}


def epoch_ms(moment: datetime) -> int:
    return (moment - moment_at(0)) // timedelta(milliseconds=1)
