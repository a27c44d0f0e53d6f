"""Which embedder a store uses: the one that it was opened with, or else the one it remembers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from crux.embedding.embedder import Embedder
from crux.errors import Corrupt, EmbedderFailed, WrongEmbedder
from crux.namespaces import Namespace, namespace_at
from crux.search.cards import model_of
from crux.writes import Delete, Set

if TYPE_CHECKING:
    from crux.engine.local import LocalStore

Embed: TypeAlias = str | Callable[[list[str]], Any]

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
        """Remember the given embedder, unless the store has another, or another's vectors."""
        if not (given := self._given) or not given.recipe or self._remembered():
            return
        snapshot = self._store.backend.snapshot()
        try:
            shelves = [s for span in namespace_at(()).subtree() for s in snapshot.shelves(span, 0)]
        finally:
            snapshot.close()
        names = {model.embedder for model in map(model_of, shelves) if model and model.embedder}
        if not names or given.name in names:
            self._store.answer(_SETTINGS, Set(_KEY, _record(given), if_absent=True))

    def adopt(self) -> None:
        """Remember the given embedder in place of any other."""
        if given := self._given:
            write = Set(_KEY, _record(given)) if given.recipe else Delete(_KEY)
            self._store.answer(_SETTINGS, write)

    def current(self, *, required: bool) -> Embedder | None:
        """Unless `required`, a remembered embedder that cannot be made here counts as none."""
        if self._given is False or (remembered := self._remembered()) is None:
            return self._given or None
        if self._given:
            if self._given.label != remembered.get("name"):
                raise WrongEmbedder(
                    f"this store's embedder is {remembered.get('name')!r}, not "
                    f"{self._given.label!r}; leave out embed=, or change over with reembed() or "
                    "`crux reembed`"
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


def _record(embedder: Embedder) -> dict[str, Any]:
    return {"name": embedder.name, "recipe": embedder.recipe}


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
