"""What items are searched by: the texts at their indexed fields, and those texts' vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.store.base import PutOp, ensure_embeddings, get_text_at_path
from langgraph.store.base.embed import EmbeddingsLambda

from crux import InvalidInput
from crux.blocks import checks
from crux.transports.frameworks.langgraph_items import plain
from crux.twins import finish


class Indexing:
    """LangGraph's `IndexConfig`. Without its `embed`, texts are left to the Crux store's search."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        if (distance := config.get("distance_type", "cosine")) != "cosine":
            raise InvalidInput(f"Crux scores vectors by cosine, and not by {distance!r}")
        self._fields = config.get("fields") or config.get("text_fields") or ["$"]  # SQLite's name
        self.embeddings = ensure_embeddings(config["embed"]) if "embed" in config else None
        self._awaits = isinstance(self.embeddings, EmbeddingsLambda) and hasattr(
            self.embeddings, "afunc"
        )

    def cards(self, puts: Sequence[PutOp]) -> list[dict[str, Any]]:
        """The `texts` and `vectors` of each, from one call of the embedder."""
        texts = list(map(self._texts, puts))
        if self.embeddings is None:
            return [{"texts": its} for its in texts]
        wanted = list(dict.fromkeys(text for its in texts for text in its))
        made = self._embed("embed_documents", wanted) if wanted else []
        if len(made) != len(wanted):
            raise InvalidInput(f"the embedder gave {len(made)} vectors for {len(wanted)} texts")
        # A vector of zeros, as a bag of words gives an unknown text, is near to nothing.
        vectors = {text: row for text, row in zip(wanted, made, strict=True) if any(row)}
        kept = ([text for text in its if text in vectors] for its in texts)
        return [{"texts": its, "vectors": [vectors[t] for t in its] or None} for its in kept]

    def query(self, text: str) -> dict[str, Any] | None:
        """The arguments of `store.search`, or None if the text gives nothing to rank by."""
        if self.embeddings is None:
            return {"text": text}
        vector = self._embed("embed_query", text)
        return {"vector": vector} if any(vector) else None

    def _texts(self, put: PutOp) -> list[str]:
        if put.value is None or put.index is False:
            return []
        given = self._fields if put.index is None else put.index
        paths = [given] if isinstance(given, str) else checks.listed(given, "index")
        try:
            return [text for path in paths for text in get_text_at_path(put.value, path)]
        except (TypeError, ValueError):  # it makes JSON of whatever is not a text or a number
            return [text for path in paths for text in get_text_at_path(plain(put.value), path)]

    def _embed(self, method: str, argument: object) -> Any:
        if self._awaits:
            return finish(getattr(self.embeddings, f"a{method}")(argument))
        return getattr(self.embeddings, method)(argument)
