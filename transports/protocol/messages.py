"""The frames that a client and a server exchange: one JSON object each, named by its `type`."""

from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from crux import errors, limits
from crux.errors import CruxError, LimitExceeded, ProtocolError, Stale

VERSION = 1

M = TypeVar("M")

encode = msgspec.json.Encoder().encode


class Message(Struct, tag_field="type", tag=str.lower, omit_defaults=True):
    pass


# From the client


class Hello(Message):
    protocol: int
    key: str


class Ask(Message, forbid_unknown_fields=True):
    """A message that gets a result or an error under its `id`."""

    id: int


class Call(Ask):
    function: str
    args: Raw = Raw(b"{}")
    tx: int | None = None
    once: tuple[str, int] | None = None  # slot and serial
    resent: bool = False
    ordered: bool = False  # if it writes, it waits for the ordered calls before it
    optimistic: bool = False  # the client shows its effect already, and must know when to stop


class Begin(Ask):
    """Start a transaction, or start it again after a "stale". Answered when it may go on."""

    tx: int
    writable: bool = False


class Rollback(Ask):
    tx: int
    steps: int


class Commit(Ask):
    tx: int
    once: tuple[str, int]


class Sync(Ask):
    """Answered once the connection's subscriptions are current."""


class Renew(Ask):
    """Go on with a new token of the same rights. The result is the seconds that it has left."""

    key: str


class End(Message):
    tx: int


class Subscribe(Message, forbid_unknown_fields=True):
    id: int
    function: str
    args: Raw = Raw(b"{}")


class Unsubscribe(Message):
    id: int


class Pong(Message):
    pass


# From the server


class Fault(Struct):
    code: str
    message: str

    @classmethod
    def of(cls, error: CruxError | Stale) -> "Fault":
        return cls(error.code, str(error).encode(errors="replace").decode())

    def error(self) -> CruxError | Stale:
        return _ERRORS.get(self.code, CruxError)(self.message)


class Welcome(Message):
    protocol: int
    heartbeat: float
    resend_window: float
    writable: bool
    principal: dict[str, Any] | None = None  # a space key's
    identity: str = ""  # a write that is sent again applies once only under the same one
    expires_in: float | None = None  # a token's seconds


class Result(Message):
    id: int
    value: Raw


class Error(Message):
    id: int | None  # None: about the connection, or about a frame whose id could not be read
    error: Fault


class Outcome(Struct):
    """A subscription's new state: an error, a value, or a value whose list `edits` rebuild."""

    id: int
    value: Raw = Raw(b"null")
    edits: list[tuple[int, int] | dict[str, list[Raw]]] | None = None
    error: Fault | None = None


class Update(Message):
    position: str
    results: list[Outcome] = field(default_factory=list)
    more: bool = False  # the next update frame is part of the same one


class Applied(Message):
    """The updates before this lack an optimistic call's write, and those after it have it."""

    id: int


class Ping(Message):
    pass


FromClient: TypeAlias = (
    Hello | Call | Begin | Rollback | Commit | Sync | Renew | End | Subscribe | Unsubscribe | Pong
)
FromServer: TypeAlias = Welcome | Result | Error | Update | Applied | Ping

CLIENT_FRAMES: msgspec.json.Decoder[FromClient] = msgspec.json.Decoder(FromClient)
SERVER_FRAMES: msgspec.json.Decoder[FromServer] = msgspec.json.Decoder(FromServer)

_ERRORS: dict[str, type[CruxError | Stale]] = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, CruxError | Stale)
}


def decode(decoder: msgspec.json.Decoder[M], frame: str | bytes) -> M:
    try:
        return decoder.decode(frame)
    except RecursionError:
        raise LimitExceeded(f"a frame nests deeper than {limits.NESTING} levels") from None
    except ValueError as error:
        raise ProtocolError(f"malformed frame: {error}") from None


def id_in(frame: str | bytes) -> int | None:
    """The id of a frame that `decode` refused, if it has one."""
    try:
        found: Any = msgspec.json.decode(frame, type=dict[str, Raw]).get("id", b"null")
        return msgspec.json.decode(found, type=int)
    except (ValueError, RecursionError):
        return None


def within_frame(encoded: bytes, what: str) -> bytes:
    if len(encoded) > limits.FRAME_BYTES:
        raise LimitExceeded(
            f"{what} is {len(encoded):,} bytes, and the limit is {limits.FRAME_BYTES:,}; "
            "use smaller pages or batches"
        )
    return encoded
