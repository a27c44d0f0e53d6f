"""A card holds what a document is searched by. It lies on a shelf of the document's namespace.

A shelf's name is the namespace, then the dimension and embedder of the vectors on it. So a
namespace remembers its embedder for as long as it has a vector, and cards that lack one are found
at once.
"""

import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from crux import limits
from crux.backends import CardRow
from crux.errors import Corrupt, InvalidInput, LimitExceeded, WrongEmbedder, shown
from crux.namespaces import Path, locate, start_of
from crux.search.vectors import Passage, Vectors

_SIGNED = re.compile(r"(.*)#([0-9a-f]{16})", re.DOTALL)
_SIGNATURE_SLACK = 12  # of 64 bits; two models differ in about 32

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[tuple[str, ...], tuple[Passage, ...]]).decode


class Card(Struct, frozen=True, gc=False):
    texts: tuple[str, ...] = ()
    vectors: Vectors | None = None

    def passage(self, vector: int) -> str | None:
        """The text that one of its vectors was made from, if an embedder made it."""
        if not (self.vectors and self.vectors.passages):
            return None
        number, start, end = self.vectors.passages[vector]
        return "".join(self.texts[number : number + 1])[start:end]  # a client's number may be wrong

    def row(self, address: bytes, deadline: int | None) -> CardRow:
        if (vectors := self.vectors) is None:
            return address, deadline, start_of(address), b"", _encode((self.texts, ()))
        shelf = b"%b%d:%b" % (start_of(address), vectors.dimension, vectors.embedder.encode())
        texts = _encode((self.texts, vectors.passages)) if self.texts else b""
        return address, deadline, shelf, vectors.data, texts


class Model(NamedTuple):
    """Where vectors come from. Those that a caller supplies have no embedder's name."""

    dimension: int
    embedder: str

    def fits(self, other: "Model") -> bool:
        return self.dimension == other.dimension and (
            not (self.embedder and other.embedder) or same_embedder(self.embedder, other.embedder)
        )

    def __str__(self) -> str:
        source = f" from the embedder {self.embedder!r}" if self.embedder else ""
        return f"vectors of {self.dimension} dimensions{source}"


def same_embedder(one: str, other: str) -> bool:
    """A function's name ends in a signature of what it computes, which may vary by a few bits."""
    if one == other:
        return True
    first, second = _SIGNED.fullmatch(one), _SIGNED.fullmatch(other)
    if first and second and (int(first[2], 16) ^ int(second[2], 16)).bit_count() > _SIGNATURE_SLACK:
        return False
    return (first[1] if first else one) == (second[1] if second else other)


def model_of(shelf: bytes) -> Model | None:
    """None for the shelf of cards that have no vectors."""
    if not (label := locate(shelf)[1]):
        return None
    dimension, _, embedder = label.partition(":")
    if not dimension.isdecimal() or not 0 < int(dimension) <= limits.DIMENSIONS:
        raise Corrupt("the shelf of a stored vector is damaged")
    return Model(int(dimension), embedder)


def mismatch(path: Path, held: Model, offered: Model) -> WrongEmbedder:
    advice = (
        "use that embedder, or change over with reembed() or `crux reembed`"
        if held.embedder and offered.embedder
        else "all of a namespace's vectors must come from one model"
    )
    return WrongEmbedder(f"the namespace {shown(path)} holds {held}, not {offered}; {advice}")


def card_in(row: CardRow) -> Card:
    _, _, shelf, data, encoded = row
    texts, passages = texts_in(encoded)
    model = model_of(shelf)
    return Card(texts, model and Vectors(model.dimension, data, model.embedder, passages))


def texts_in(encoded: bytes) -> tuple[tuple[str, ...], tuple[Passage, ...]]:
    try:
        return _decode(encoded) if encoded else ((), ())
    except ValueError as error:
        raise Corrupt(f"a document's stored text is damaged: {error}") from None


def checked_texts(text: Any) -> tuple[str, ...]:
    """From one text or a list of them. If all are blank, there are none."""
    texts = (text,) if isinstance(text, str) else text
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise InvalidInput(f"text must be a string or a list of strings, not {shown(text)}")
    try:
        size = sum(len(each.encode()) + 1 for each in texts)
    except UnicodeEncodeError:
        raise InvalidInput("the text holds a lone surrogate") from None
    if size > limits.DOCUMENT_BYTES:
        raise LimitExceeded(f"the text is {size:,} bytes; the limit is {limits.DOCUMENT_BYTES:,}")
    return tuple(map(str.__str__, texts)) if any(map(str.strip, texts)) else ()
