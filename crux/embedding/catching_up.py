"""Embeds texts that are already stored: those that lack vectors, or have another embedder's."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from crux.embedding.embedder import Embedder, scope_of
from crux.errors import EmbedderFailed, InvalidInput, WrongEmbedder, shown
from crux.namespaces import Namespace, namespace_at
from crux.requests import Request
from crux.search.requests import Progress, Reembed, Unembedded
from crux.search.vectors import Vectors
from crux.session import Root
from crux.writes import Batch, Embed

Texts = tuple[str, ...]


def fill(root: Root, namespace: Namespace, wanted: Unembedded, embedder: Embedder) -> None:
    with embedder.filling:
        while after := _embed_part(root, namespace, wanted, embedder).after:
            wanted = replace(wanted, after=after)


def reembed(send: Callable[[Request], Any], progress: Callable[[int, int], object] | None) -> int:
    """Ask for one part after another, so that no request is long and each can be reported."""
    if progress is not None and not callable(progress):
        raise InvalidInput(f"progress must be a function of (done, total), not {shown(progress)}")
    part: Progress = send(Reembed())
    done, total, failed = part.embedded, part.total or 0, list(part.failed)
    while part.after:
        if progress:
            progress(done, max(done, total))
        part = send(Reembed(part.after))
        done, failed = done + part.embedded, failed + part.failed
    if progress:
        progress(done, done + len(failed))
    if failed:
        raise InvalidInput(
            f"embedded {done:,} documents and passed over {len(failed):,}: {'; '.join(failed[:3])}"
        )
    return done


def reembed_part(
    root: Root, namespace: Namespace, embedder: Embedder, after: str | None
) -> Progress:
    if after is None:
        embedder.refused.clear()
    dimension = embedder.dimension or len(embedder.probe())
    wanted = Unembedded(None, True, True, embedder.name, dimension, after)
    return _embed_part(root, namespace, wanted, embedder)


def _embed_part(
    root: Root, namespace: Namespace, wanted: Unembedded, embedder: Embedder
) -> Progress:
    backlog = root.run(namespace, wanted)
    documents = [texts for _, by_key in backlog.texts for texts in by_key.values()]
    made = _vectors(embedder, namespace, documents)
    embedded, failed, force = 0, [], wanted.embedder is not None
    for path, by_key in backlog.texts:
        home = namespace_at(namespace.path + path)
        writes: list[Any] = [Embed(k, t, made[t], force) for k, t in by_key.items() if t in made]
        why = {k: "the embedder refuses its text" for k, t in by_key.items() if t not in made}
        try:
            root.run(home, Batch(writes, results=False))
            embedded += len(writes)
        except WrongEmbedder as error:
            why = dict.fromkeys(by_key, str(error))
            if not force:  # a caller's vector has found a namespace that this embedder cannot join
                embedder.refused.update(hash((namespace.path, t)) for t in by_key.values())
        failed += [f"{shown(key)} in {shown(home.path)} ({cause})" for key, cause in why.items()]
    return Progress(embedded, backlog.after, backlog.total, failed)


def _vectors(
    embedder: Embedder, namespace: Namespace, documents: list[Texts]
) -> dict[Texts, Vectors]:
    """Those that can be made. One text that the embedder refuses must not hold up the others."""
    documents = [t for t in documents if hash((namespace.path, t)) not in embedder.refused]
    for _ in range(2 if len(documents) == 1 else 1):  # one is given up only if it fails twice
        try:
            made = embedder.documents(documents, scope_of(namespace), {})
            return dict(zip(documents, made, strict=True))
        except (EmbedderFailed, InvalidInput) as error:
            cause = str(error)
        embedder.probe()  # it raises if the trouble is not with these texts
    if half := len(documents) // 2:
        first, second = documents[:half], documents[half:]
        return _vectors(embedder, namespace, first) | _vectors(embedder, namespace, second)
    import logging

    logging.getLogger("crux").warning("a stored text has no vector; reembed() names it: %s", cause)
    embedder.refused.add(hash((namespace.path, documents[0])))
    return {}
