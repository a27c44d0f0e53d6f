"""Every error that Crux raises. Each has a stable `code`, and crosses the wire as the same class.

CruxError
├── InvalidInput          an argument or value that Crux cannot take
│   ├── LimitExceeded     ... because it is past a stated limit
│   ├── NoEmbedder        ... because it needs an embedder, and the store has none
│   └── WrongEmbedder     ... because the stored vectors come from another model
├── UsageError            a call that is not allowed where it was made
│   └── Closed            ... because the store, watch or transaction has ended
├── NotFound              no such document, blob, function, key or file
├── Conflict              the document is not at the expected version
├── PermissionDenied      the key does not allow it
│   └── Unauthenticated   ... because it is missing, unknown or revoked
├── Unavailable           the store cannot be reached now; nothing was written
│   ├── EmbedderFailed    ... because its embedder raised, or cannot be loaded
│   └── ModelFailed       ... because a language model raised, or answered amiss
├── OutcomeUnknown        a write may or may not have been applied
├── FunctionFailed        a named function raised on the server
├── ProtocolError         the other side sent something that is not the protocol
└── StorageError          the disk or the database failed
    ├── Corrupt           ... because stored bytes are damaged or foreign
    └── Incompatible      ... because the file is not a store that this version can open
"""

from typing import ClassVar


class CruxError(Exception):
    code: ClassVar[str] = "error"


class InvalidInput(CruxError):
    code = "invalid_input"


class LimitExceeded(InvalidInput):
    code = "limit_exceeded"


class NoEmbedder(InvalidInput):
    code = "no_embedder"


class WrongEmbedder(InvalidInput):
    code = "wrong_embedder"


class UsageError(CruxError):
    code = "usage_error"


class Closed(UsageError):
    code = "closed"


class NotFound(CruxError):
    code = "not_found"


class Conflict(CruxError):
    code = "conflict"


class PermissionDenied(CruxError):
    code = "permission_denied"


class Unauthenticated(PermissionDenied):
    code = "unauthenticated"


class Unavailable(CruxError):
    code = "unavailable"


class EmbedderFailed(Unavailable):
    code = "embedder_failed"


class ModelFailed(Unavailable):
    code = "model_failed"


class OutcomeUnknown(CruxError):
    code = "outcome_unknown"


class FunctionFailed(CruxError):
    code = "function_failed"


class ProtocolError(CruxError):
    code = "protocol_error"


class StorageError(CruxError):
    code = "storage_error"


class Corrupt(StorageError):
    code = "corrupt"


class Incompatible(StorageError):
    code = "incompatible"


class Stale(BaseException):
    """What a function has read is out of date, so it must run again. Callers never see this.

    It is no Exception, so that a function's own `except Exception` does not swallow it.
    """

    code: ClassVar[str] = "stale"


def shown(value: object) -> str:
    """A caller's value as an error message quotes it: recognisable, and never long."""
    import reprlib

    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 80
    try:
        return brief.repr(value)
    except ValueError:  # an integer of more digits than Python will print
        return f"an enormous {type(value).__name__}"
