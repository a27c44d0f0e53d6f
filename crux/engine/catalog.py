"""The store's own records that every commit consults, cached until one of them changes."""

from crux.backends import Reader
from crux.engine import claims, indexes
from crux.namespaces import Namespace

STARTS = (indexes.DECLARATIONS.start, claims.CLAIMS.start)  # a write under these opens a new epoch

_NAMESPACES = 4096


class Catalog:
    """Indexes and claims as every reader of one epoch sees them."""

    def __init__(self, epoch: int | None = None) -> None:
        self.epoch = epoch
        self._indexes: dict[bytes, list[indexes.Coverage]] = {}
        self._indexed: bool | None = None
        self._claims: list[claims.Claim] | None = None

    def has_indexes(self, reader: Reader) -> bool:
        if self._indexed is None:
            self._indexed = bool(reader.addresses(indexes.DECLARATIONS.spans()[0], 1))
        return self._indexed

    def indexes(self, reader: Reader, namespace: Namespace) -> "list[indexes.Coverage]":
        if (found := self._indexes.get(namespace.tree)) is None:
            if len(self._indexes) >= _NAMESPACES:
                self._indexes = {}
            found = self._indexes[namespace.tree] = indexes.covering(reader, namespace)
        return found

    def claims(self, reader: Reader) -> "list[claims.Claim]":
        if self._claims is None:
            self._claims = claims.load(reader)
        return self._claims


class Catalogs:
    def __init__(self) -> None:
        self._latest = Catalog()

    def of(self, reader: Reader) -> Catalog:
        """The catalog for a reader of committed data."""
        if (catalog := self._latest).epoch != reader.head.epoch:
            catalog = self._latest = Catalog(reader.head.epoch)
        return catalog
