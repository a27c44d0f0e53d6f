"""What can be asked about blobs."""

import re

from crux import limits
from crux.documents import Blob
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.requests import Command, Request

CHUNK = limits.MIB  # what is checksummed, read and sent as one. It is part of the stored format

_ID = re.compile("[0-9a-f]{64}")


class PutBlob(Command):
    """Stands for an upload when a key is checked. The bytes travel apart from it."""

    name = "store.put_blob"
    returns = Blob


class ReadBlob(Request):
    """Read up to 1 MiB of a blob, in base64. Fewer bytes than `length` come only at its end."""

    name = "store.read_blob"
    returns = bytes

    id: str
    start: int = 0
    length: int = CHUNK

    def __post_init__(self) -> None:
        check_id(self.id)
        check_sizes(start=self.start, length=self.length)
        if self.length > CHUNK:
            raise LimitExceeded(f"length is {self.length:,}; one read takes at most {CHUNK:,}")


def checked_blobs(given: object) -> tuple[Blob, ...]:
    blobs = (given,) if isinstance(given, Blob) else given
    if not isinstance(blobs, list | tuple):
        raise InvalidInput(f"blobs takes a list of what blobs.put() returned, not {shown(given)}")
    if len(blobs) > limits.BLOBS:
        raise LimitExceeded(f"a document has {len(blobs):,} blobs; the limit is {limits.BLOBS:,}")
    return tuple(map(checked_blob, blobs))


def checked_blob(blob: object) -> Blob:
    if not isinstance(blob, Blob):
        raise InvalidInput(f"expected a Blob, as blobs.put() returns, not {shown(blob)}")
    check_id(blob.id)
    check_sizes(size=blob.size)
    return blob


def check_id(id: object) -> None:
    if not isinstance(id, str) or not _ID.fullmatch(id):
        raise InvalidInput(f"a blob's id is 64 hexadecimal digits, not {shown(id)}")


def check_sizes(**sizes: object) -> None:
    for name, size in sizes.items():
        if type(size) is not int or not 0 <= size < 2**53:
            raise InvalidInput(f"{name} must be a number of bytes from 0 up, not {shown(size)}")


def check_upload(size: int) -> None:
    if size > limits.BLOB_BYTES:
        raise LimitExceeded(f"a blob is larger than {limits.BLOB_BYTES:,} bytes")
