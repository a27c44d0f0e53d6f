"""Vectors as they are stored and sent: float32 rows of length 1."""

from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
from msgspec import Struct

from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import encode_name

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats: TypeAlias = NDArray[np.float32]

Passage: TypeAlias = tuple[int, int, int]  # which text, and from where to where in it


class Vectors(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """One document's vectors. An embedder's also have its name, and the passage behind each."""

    dimension: int
    data: bytes
    embedder: str = ""
    passages: tuple[Passage, ...] = ()

    def rows(self) -> "Floats":
        import numpy as np

        return np.frombuffer(self.data, "<f4").reshape(-1, self.dimension)


def checked(vector: Any) -> Vectors:
    """From a vector, a list of vectors, or the form that a client sends."""
    if type(vector) is Vectors:
        return vector
    if isinstance(vector, dict):
        return _received(vector)
    rows = unit_rows(vector)
    return Vectors(rows.shape[1], rows.tobytes())


def unit_rows(vector: Any) -> "Floats":
    import numpy as np

    try:
        rows = np.asarray(vector)
    except (ValueError, TypeError, RecursionError):  # ragged, for example
        rows = np.empty(0)
    if rows.dtype.kind not in "fiu" or not 1 <= rows.ndim <= 2 or not rows.size:
        raise InvalidInput(
            f"a vector is a list of numbers, or several of one length; {shown(vector)} is neither"
        )
    if (dimension := rows.shape[-1]) > limits.DIMENSIONS:
        raise LimitExceeded(
            f"a vector has {dimension:,} dimensions; the limit is {limits.DIMENSIONS:,}"
        )
    check_size(4 * rows.size)
    rows = rows.astype(np.float64).reshape(-1, dimension)
    squares = np.einsum("ij,ij->i", rows, rows)  # unlike vecdot, it does not warn of an overflow
    if not all(1e-300 < square < 1e300 for square in squares.tolist()):
        raise InvalidInput("a vector is all zeros, or holds NaN or infinity: it has no direction")
    return (rows / np.sqrt(squares)[:, None]).astype("<f4")  # type: ignore[no-any-return]


def check_size(size: int) -> None:
    if size > limits.VECTOR_BYTES:
        raise LimitExceeded(
            f"one document's vectors come to more than {limits.VECTOR_BYTES:,} bytes; "
            "split it into several documents"
        )


def _received(fields: dict[str, Any]) -> Vectors:
    try:
        sent = msgspec.convert(fields, Vectors)
        if sent.dimension < 1:
            raise ValueError("its dimension is not positive")
        rows = sent.rows()
    except (ValueError, OverflowError) as error:
        raise InvalidInput(
            f"a vector is a list of numbers, or packed; this is not: {error}"
        ) from None
    encode_name(sent.embedder, "embedder's name", may_be_empty=True)
    placed = all(0 <= at <= limits.DOCUMENT_BYTES for passage in sent.passages for at in passage)
    if not placed or len(sent.passages) not in (0, len(rows)):
        raise InvalidInput("packed vectors need one passage of the text each, or none")
    unit = unit_rows(rows)
    # Scaling again could change a last bit, and with it the order of two equal scores.
    if abs(unit - rows).max() < 1e-6:
        return sent
    return msgspec.structs.replace(sent, data=unit.tobytes())
