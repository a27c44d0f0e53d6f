"""The export file: JSON Lines, with a header, an item on each line, and an end.

    {"_cruxExport":1}
    {"type":"document","namespace":["user","kim"],"doc":{"_cruxDoc":1,...},"texts":["hi"]}
    {"type":"end","crc32":123}

The checksum covers the lines before it, without their ends. A released format never changes.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import IO, Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict, replace

from crux import documents, limits
from crux.blobs.requests import checked_blob, checked_blobs
from crux.documents import Blob, RawDoc
from crux.errors import Corrupt, Incompatible, InvalidInput, LimitExceeded
from crux.namespaces import encode_name, namespace_at
from crux.requests import AddIndex
from crux.search import vectors
from crux.search.cards import checked_texts
from crux.transfer import items
from crux.transfer.items import Document, Item, Moved
from crux.values import decode_object, encode_object

FORMAT = 1
START = re.compile(rb'(\xef\xbb\xbf)?\{\s*"_cruxExport"')

_LATEST_MS = 253_402_300_800_000  # the year 10000, which no datetime reaches


class _Header(Struct):
    format: int = msgspec.field(name="_cruxExport")


class _End(Struct, tag_field="type", tag="end", forbid_unknown_fields=True):
    crc32: int | None = None  # whoever edits an export takes it out


_decode = msgspec.json.Decoder(Item | _End).decode


def write(source: Iterable[Item], file: IO[bytes]) -> Moved:
    moved, encode = Moved(0), documents.encode
    pending = [encode(_Header(FORMAT))]
    checksum, size = zlib.crc32(pending[0]), 0
    for item in source:
        moved.count(item)
        pending.append(line := encode(item))
        checksum = zlib.crc32(line, checksum)
        if (size := size + len(line)) > limits.MIB:
            file.write(b"\n".join([*pending, b""]))
            pending, size = [], 0
    file.write(b"\n".join([*pending, encode(_End(checksum)), b""]))
    return moved


def is_line(row: dict[str, Any]) -> bool:
    """Whether what is being read as a user's row is an export's header or one of its documents."""
    return "_cruxExport" in row or (type(doc := row.get("doc")) is dict and "_cruxDoc" in doc)


class ArchiveSource(items.Source):
    """Trusts nothing in the file. It has been read whole only once the iteration ends."""

    def __init__(self, name: str, lines: Iterable[bytes]) -> None:
        self._name = name
        self._lines = lines

    def place(self, at: int) -> str:
        return f"{self._name}, line {at:,}"

    def __iter__(self) -> Iterator[Item]:
        parsed = self._parsed()
        for item in parsed:
            _check(item)
            yield item
            if type(item) is items.BlobStart:
                yield from _pieces(item.blob, parsed)

    def _parsed(self) -> Iterator[Item]:
        checksum, ended = 0, False
        for self.at, line in enumerate(self._lines, 1):  # noqa: B020 - it is `at` that moves
            if not (line := line.rstrip(b"\r\n")):
                continue
            if ended:
                raise Corrupt("there is more after the export's end")
            try:
                if self.at == 1:
                    _check_header(line := line.removeprefix(b"\xef\xbb\xbf"))
                elif not isinstance(item := _decode(line), _End):
                    yield item
                elif not (ended := item.crc32 in (None, checksum)):
                    raise Corrupt(
                        "the export fails its checksum, so a line above is damaged or missing; if "
                        'you edited it, end it with {"type":"end"}'
                    )
            except (ValueError, RecursionError) as error:
                raise Corrupt(f"this is not a line of an export: {error}") from None
            checksum = zlib.crc32(line, checksum)
        if not ended:
            raise Corrupt("the export is cut short: it has no end line")


def _check_header(line: bytes) -> None:
    if (found := msgspec.json.decode(line, type=_Header).format) != FORMAT:
        raise Incompatible(
            f"the export has format {found}, and this Crux reads up to format {FORMAT}; "
            "upgrade Crux"
        )


def _check(item: Item) -> None:
    match item:
        case Document():
            namespace_at(item.namespace)
            item.doc = _checked(item.doc)
            if item.texts:
                item.texts = checked_texts(item.texts)
            if item.vectors:
                item.vectors = vectors.checked(asdict(item.vectors))
        case items.AccessKey():
            item.doc = _checked(item.doc)
        case items.Sequence():
            if not 0 <= item.version < 2**53:
                raise InvalidInput(f"{item.version} is not a version")
        case items.Setting():
            encode_name(item.name)
            encode_object(item.value)
        case items.Indexes():
            for index in item.indexes:
                AddIndex(index.fields, index.deep)
        case items.BlobStart():
            checked_blob(item.blob)
        case items.Piece():
            raise Corrupt("this piece belongs to no blob")


def _checked(doc: RawDoc) -> RawDoc:
    encode_name(doc.key)
    if not 0 < doc.version < 2**53:
        raise InvalidInput(f"{doc.version} is not a version")
    for time in doc.created_ms, doc.updated_ms, doc.expires_ms or 0:
        if not 0 <= time < _LATEST_MS:
            raise InvalidInput(f"{time} is not a time in epoch milliseconds")
    if doc.blobs:
        checked_blobs(doc.blobs)
    try:
        value = decode_object(doc.value)
    except RecursionError:
        raise LimitExceeded(f"the value nests deeper than {limits.NESTING} levels") from None
    except ValueError as error:
        raise Corrupt(f"the value is not JSON: {error}") from None
    return replace(doc, value=Raw(encode_object(value)))


def _pieces(blob: Blob, parsed: Iterator[Item]) -> Iterator[Item]:
    digest, size = sha256(), 0
    while size < blob.size and isinstance(piece := next(parsed, None), items.Piece):
        digest.update(piece.data)
        if (size := size + len(piece.data)) >= blob.size:
            break  # the last is given only once it has proved the whole
        yield piece
    if Blob(digest.hexdigest(), size) != blob:
        raise Corrupt(f"the pieces of the blob {blob.id[:12]} are not its bytes")
    if size:
        assert piece
        yield piece
