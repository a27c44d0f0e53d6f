"""`crux search` and `crux reembed`."""

import sys
from functools import partial
from typing import Annotated, Any, cast

import typer

from crux.search.hits import Hit
from crux.search.requests import Mode
from crux.transports.cli import output
from crux.transports.cli.arguments import (
    AsJson,
    Embed,
    Filter,
    Namespace,
    ServerKey,
    Store,
    open_store,
    parse_json,
)
from crux.transports.cli.documents import Deep, Limit, Prefix


def search(
    store: Store,
    text: Annotated[str | None, typer.Argument(help="What to look for.")] = None,
    namespace: Namespace = "",
    vector: Annotated[
        str | None, typer.Option(help="A JSON array, or - to read standard input.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="keyword, vector or hybrid.")] = None,
    prefix: Prefix = "",
    filter: Filter = None,
    limit: Limit = 10,
    offset: Annotated[int, typer.Option(help="How many of the best to skip.")] = 0,
    threshold: Annotated[float | None, typer.Option(help="The lowest score to show.")] = None,
    deep: Deep = False,
    language: Annotated[str, typer.Option(help="Whose word endings to ignore.")] = "english",
    explain: Annotated[bool, typer.Option("--explain", help="Show each score's parts.")] = False,
    embed: Embed = None,
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Find documents by their text or vector."""
    numbers, spec = parse_json(vector, "the vector", list[float]), parse_json(filter, "the filter")
    with open_store(store, key, namespace, embed=embed) as opened:
        hits = opened.search(
            text,
            vector=numbers,
            mode=cast(Mode, mode),
            filter=spec,
            prefix=prefix,
            limit=limit,
            offset=offset,
            threshold=threshold,
            deep=deep,
            language=language,
            explain=explain,
        )
    output.show(hits, json, partial(_hits_view, hits))


def reembed(
    store: Store,
    embed: Embed = None,
    namespace: Namespace = "",
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Change a store to another embedder, or fill in missing vectors. Run it again to resume."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty())
    with open_store(store, key, namespace, embed=embed) as opened, bar:
        task = bar.add_task("Embedding", total=None)
        count = opened.reembed(lambda done, total: bar.update(task, completed=done, total=total))
    output.show({"embedded": count}, json, lambda: f"Embedded {count:,}.")


def _hits_view(hits: list[Hit]) -> Any:
    if not hits:
        return "No hits among the documents that were stored with a text or a vector."
    columns = output.columns_of(hits)
    columns.insert(1, ("score", lambda hit: f"{hit.score:.3f}"))
    if any(hit.explanation for hit in hits):
        columns.insert(2, ("why", _why))
    if any(hit.explanation and hit.explanation.passage for hit in hits):
        columns.insert(3, ("passage", lambda hit: hit.explanation.passage or ""))
    return output.listing(columns, hits, "")


def _why(hit: Any) -> str:
    cosine = [] if hit.explanation.cosine is None else [("cosine", hit.explanation.cosine)]
    parts = [*cosine, *hit.explanation.terms.items()]
    return ", ".join(f"{name} {part:.2f}" for name, part in parts)
