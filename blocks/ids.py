"""Keys for blocks' documents: new ones that sort as they were made, and ones from content."""

import os
import threading
import time
from base64 import b32hexencode
from hashlib import sha256

import msgspec

from crux import InvalidInput

_lock = threading.RLock()
_last = 0


def new_id() -> str:
    """Microseconds and 45 random bits. The store's clock will not do: it may stand still."""
    global _last
    with _lock:
        stamp = _last = max(time.time_ns() // 1000, _last + 1)
    bits = stamp << 65 | int.from_bytes(os.urandom(8))
    return b32hexencode(bits.to_bytes(15))[:20].decode().lower()


def digest(item: object) -> str:
    """A key for a JSON value of any size: 128 bits of its SHA-256."""
    try:
        return sha256(msgspec.json.encode(item)).hexdigest()[:32]
    except UnicodeEncodeError:
        raise InvalidInput("the text holds a lone surrogate, which is not text") from None


def _unlock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
