"""Declared indexes: which ones cover a namespace, and the terms that they file a document under."""

from hashlib import blake2b

import msgspec

from crux import documents
from crux.backends import Reader
from crux.documents import Index, JsonDoc
from crux.errors import Corrupt
from crux.namespaces import Namespace, Span, starting_with
from crux.ordering import field_sorter

DECLARATIONS = Namespace.system("indexes")  # one record for each namespace that declares any


class Coverage:
    """An index as it applies to a namespace. A term is `stem`, then each field's sort bytes.

    Every namespace has a stem of its own, so that its reads never pass another's entries. Under a
    deep index they all share that of the namespace which declared it, its `home`.
    """

    def __init__(self, index: Index, home: Namespace) -> None:
        self.index = index
        self.home = home
        identity = msgspec.msgpack.encode((home.tree, index.fields, index.deep))
        self.stem = blake2b(identity, digest_size=16).digest()
        self._sorters = [field_sorter(field) for field in index.fields]

    def term(self, doc: JsonDoc) -> bytes:
        return self.stem + b"".join([sorter(doc) for sorter in self._sorters])


def declaration_key(namespace: Namespace) -> str:
    return namespace.tree.hex()


def declarations_under(namespace: Namespace) -> list[Span]:
    return [starting_with(DECLARATIONS.address(low.hex())) for low, _ in namespace.subtree()]


def parse(doc: JsonDoc | None) -> list[Index]:
    try:
        return msgspec.convert(doc.value.get("indexes"), list[Index]) if doc else []
    except ValueError as error:
        raise Corrupt(f"the declaration of an index is damaged: {error}") from None


def covering(reader: Reader, namespace: Namespace) -> list[Coverage]:
    """The indexes declared on a namespace or above it. None reaches into a block from outside."""
    above = [n for n in namespace.lineage() if n.tree[0] == namespace.tree[0]]
    homes = {DECLARATIONS.address(declaration_key(n)): n for n in above}
    by_stem: dict[bytes, Coverage] = {}
    for address, payload in reader.get(list(homes)).items():
        for index in parse(documents.decode(payload)):
            coverage = Coverage(index, homes[address] if index.deep else namespace)
            if index.ready or coverage.stem not in by_stem:
                by_stem[coverage.stem] = coverage
    return list(by_stem.values())
