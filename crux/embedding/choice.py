"""Which embedder a store uses: the one that it was opened with, or else the one it remembers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from crux.embedding.embedder import Embedder
from crux.errors import Corrupt, EmbedderFailed, WrongEmbedder
from crux.namespaces import Namespace, namespace_at
from crux.search.cards import model_of, same_embedder
from crux.writes import Delete, Set

if TYPE_CHECKING:
    from crux.engine.local import LocalStore

EmbedderSpec: TypeAlias = str | Callable[[list[str]], Any]

_SETTINGS = Namespace.system("settings")
_KEY = "embedder"


def embedder_for(embed: Any) -> Embedder:
    if isinstance(embed, Embedder):
        return embed
    kind, _, rest = embed.partition(":") if isinstance(embed, str) else ("", "", "")
    if kind == "local":
        return _made({"kind": kind, "folder": rest or None})
    if kind == "openai" and rest:
        return _made({"kind": kind, "model": rest})
    return Embedder(embed)


def _made(recipe: dict[str, Any]) -> Embedder:
    options = {name: item for name, item in recipe.items() if name not in ("kind", "endpoint")}
    if recipe["kind"] == "local":
        from crux.embedding.local import LocalEmbedder

        return LocalEmbedder(**options)
    from crux.embedding.openai import OpenAIEmbedder

    return OpenAIEmbedder(**options)


class Choice:
    """`given` is False for a process that wants no embedder, whatever the store remembers."""

    def __init__(self, store: "LocalStore", given: Embedder | Literal[False] | None) -> None:
        self._store = store
        self._given = given
        self._recalled: tuple[dict[str, Any], Embedder] | None = None

    def offer(self) -> None:
        """Remember the given embedder, unless the stored vectors speak for another."""
        if not (given := self._given):
            return
        remembered = (self._remembered() or {}).get("name")
        if remembered == given.label or (remembered is None and not given.recipe):
            return
        snapshot = self._store.backend.snapshot()
        try:
            shelves = [s for span in namespace_at(()).subtree() for s in snapshot.shelves(span, 0)]
        finally:
            snapshot.close()
        names = {model.embedder for model in map(model_of, shelves) if model and model.embedder}
        if not names or (remembered is None and given.label in names):
            self._remember(given)

    def adopt(self) -> None:
        """Remember the given embedder in place of any other, once it has shown that it works."""
        if given := self._given:
            given.probe()
            self._remember(given)

    def check_takeover(self, name: str) -> None:
        """The whole store goes over only to its own embedder, or all its users would be refused."""
        if (own := self.current(required=False)) and not same_embedder(own.name, name):
            raise WrongEmbedder(
                f"this store's embedder is {own.label!r}, not {name!r}; to change it, open the "
                "file or start its server with the new one, and reembed through that"
            )

    def _remember(self, embedder: Embedder) -> None:
        record = {"name": embedder.label, "recipe": embedder.recipe}
        self._store.answer(_SETTINGS, Set(_KEY, record) if embedder.recipe else Delete(_KEY))

    def current(self, *, required: bool) -> Embedder | None:
        """Unless `required`, a remembered embedder that cannot be made here counts as none."""
        if self._given is False or (remembered := self._remembered()) is None:
            return self._given or None
        if self._given:
            if self._given.label != remembered.get("name"):
                raise WrongEmbedder(
                    f"this store's embedder is {remembered.get('name')!r}, not "
                    f"{self._given.label!r}; leave out embed=, or change over with `crux reembed` "
                    "or reembed() on the whole store"
                )
            return self._given
        try:
            if not self._recalled or self._recalled[0] != remembered:
                self._recalled = remembered, _recall(remembered)
            return self._recalled[1]
        except EmbedderFailed as error:
            if not required:
                return None
            raise EmbedderFailed(
                f"this store's embedder is {remembered['name']!r}, but {error}. A search with "
                "mode='keyword' needs none"
            ) from None

    def _remembered(self) -> dict[str, Any] | None:
        doc = self._store.fetch(_SETTINGS, _KEY)
        return doc.value if doc else None


def _recall(remembered: dict[str, Any]) -> Embedder:
    try:
        name, recipe = remembered["name"], remembered["recipe"]
        embedder = _made(recipe)
    except (KeyError, TypeError, AttributeError):
        raise Corrupt("the store's record of its embedder is damaged") from None
    # A file must not be able to send this process's key and texts to an address of its choosing.
    if (embedder.recipe or {}).get("endpoint") != recipe.get("endpoint"):
        raise EmbedderFailed(f"it was reached at {recipe['endpoint']}; set OPENAI_BASE_URL to that")
    if embedder.name != name:
        raise EmbedderFailed(f"{recipe.get('folder')} now holds another model")
    return embedder
