"""The commands that read and write documents."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from crux.documents import Page
from crux.errors import InvalidInput, NotFound, shown
from crux.live.watch import Watch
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
from crux.writes import Set

Key = Annotated[str, typer.Argument(help="The document's key.", metavar="KEY")]
Prefix = Annotated[str, typer.Option(help="Only keys that start with this.")]
OrderBy = Annotated[str | None, typer.Option(help="A field to order by; -field descends.")]
Limit = Annotated[int, typer.Option(help="How many documents at most.")]
Deep = Annotated[bool, typer.Option("--deep", help="Include the namespaces below.")]
IfVersion = Annotated[
    int | None, typer.Option(help="Only if the document is at this version; 0: only if absent.")
]


def get(
    store: Store, name: Key, namespace: Namespace = "", key: ServerKey = None, json: AsJson = False
) -> None:
    """Print a document."""
    with open_store(store, key, namespace) as opened:
        if (doc := opened.get(name)) is None:
            raise NotFound(f"there is no document {shown(name)} in {namespace or 'the root'}")
    output.show(doc, json, partial(output.doc_view, doc))


def set_(
    store: Store,
    name: Key,
    value: Annotated[str, typer.Argument(help="A JSON object, or - to read standard input.")],
    namespace: Namespace = "",
    ttl: Annotated[float | None, typer.Option(help="Seconds until it expires.")] = None,
    if_version: IfVersion = None,
    patch: Annotated[bool, typer.Option("--patch", help="Change only these fields.")] = False,
    text: Annotated[str | None, typer.Option(help="What to search it by.")] = None,
    embed: Embed = None,
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Store a document. A file that does not exist is created."""
    fields = parse_json(value, "the value")
    options: Any = {"ttl": ttl, "if_version": if_version, "text": text}
    Set(name, fields, **options)  # so that a bad argument leaves no new file behind
    with open_store(store, key, namespace, create=not patch, embed=embed) as opened:
        doc = (opened.patch if patch else opened.set)(name, fields, **options)
    output.show(doc, json, partial(output.doc_view, doc))


def list_(
    store: Store,
    namespace: Namespace = "",
    prefix: Prefix = "",
    filter: Filter = None,
    order_by: OrderBy = None,
    limit: Limit = 100,
    cursor: Annotated[str | None, typer.Option(help="Go on from an earlier page.")] = None,
    all: Annotated[bool, typer.Option("--all", help="Every page, whatever the limit.")] = False,
    deep: Deep = False,
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """List documents."""
    query = {"filter": parse_json(filter, "the filter"), "order_by": order_by, "deep": deep}
    with open_store(store, key, namespace) as opened:
        if all:
            page = Page(list(opened.scan(prefix, cursor=cursor, **query)), None)
        else:
            page = opened.list(prefix, limit=limit, cursor=cursor, **query)
        hint = f"there are more: add --all, or --cursor {page.cursor}" if page.cursor else ""
        if not (page.docs or deep) and any(opened.namespaces()):
            hint = "namespaces below hold documents: add --deep"
    output.show(page, json, partial(output.page_view, page))
    if hint and output.for_terminal(json):
        print(hint)


def delete(
    store: Store,
    names: Annotated[
        list[str] | None, typer.Argument(help="The documents' keys.", metavar="[KEY]...")
    ] = None,
    namespace: Namespace = "",
    filter: Filter = None,
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Delete documents, by key or by filter."""
    spec = parse_json(filter, "the filter")
    if bool(names) == bool(spec):
        raise InvalidInput("name either the keys to delete, or a --filter with a condition")
    with open_store(store, key, namespace) as opened:
        count = opened.delete_many(names) if names else opened.delete_many(filter=spec)
    output.show({"deleted": count}, json, lambda: f"Deleted {count}.")


def watch(
    store: Store,
    name: Annotated[
        str | None, typer.Argument(help="One document; else the listing.", metavar="[KEY]")
    ] = None,
    namespace: Namespace = "",
    prefix: Prefix = "",
    filter: Filter = None,
    order_by: OrderBy = None,
    limit: Limit = 100,
    deep: Deep = False,
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Show a document or a listing as it changes. A pipe gets a line of JSON for each result."""
    query = {"filter": parse_json(filter, "the filter"), "order_by": order_by, "deep": deep}
    if name is not None and (prefix or any(query.values())):
        raise InvalidInput("watch takes either a key or the options of a listing")
    with open_store(store, key, namespace) as opened:
        if name is None:
            listing = opened.watch(lambda tx: tx.list(prefix, limit=limit, **query))
            _follow(listing, json, output.page_view)
        else:
            _follow(opened.watch(lambda tx: tx.get(name)), json, output.doc_view)


def call(
    server: Annotated[str, typer.Argument(help="A server's ws:// address.")],
    function: Annotated[str, typer.Argument(help="The function's name.")],
    args: Annotated[str, typer.Argument(help="Its arguments, as a JSON object.")] = "{}",
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Call one of a server's named functions."""
    arguments = parse_json(args, "the arguments")
    with open_store(server, key) as opened:
        result = opened.call(function, **arguments)
    output.show(result, json, partial(output.value_view, result))


def _follow(live: Watch[Any], as_json: bool, view: Callable[[Any], Any]) -> None:
    if output.for_terminal(as_json):
        from rich.live import Live

        with Live(auto_refresh=False) as screen:
            for result in live:
                screen.update(view(result), refresh=True)
    else:
        for result in live:
            output.show(result, True, str)
