"""The bridge's commands as named functions, and the manifest that describes them."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from crux import requests
from crux.errors import CruxError, PermissionDenied
from crux.search.requests import Search
from crux.store import CruxStore
from crux.transports.app import App, Context, Kind, NamedFunction
from crux.transports.devtools import blocks, contexts, documents, feed, searches, spaces, tree
from crux.transports.devtools.sessions import Sessions
from crux.transports.keys import KEYS, Key
from crux.transports.server.functions import Functions
from crux.transports.server.metrics import Metrics

FORMAT = 1

_OF_THE_STORE = requests.Get, requests.List, requests.Count, requests.Namespaces, Search
_COMMANDS: dict[Kind, list[Callable[..., Any]]] = {
    "query": [
        *(tree.tree, tree.places, tree.overview, documents.rows, documents.count),
        *(documents.document, searches.search, feed.changes, blocks.inspect, contexts.context),
        *(spaces.tenants, spaces.audiences),
    ],
    "mutation": [documents.save, blocks.change],
}


class Command(Struct, frozen=True):
    """Call it by its `name`, over HTTP or the websocket. A query can be subscribed to."""

    name: str
    kind: Kind
    description: str
    arguments: list[str]


class Manifest(Struct, frozen=True):
    format: int
    version: str
    store: str
    embedder: str | None
    commands: list[Command]
    blocks: dict[str, blocks.Offer]


def commands(
    functions: Functions, counted: Metrics, sessions: Sessions
) -> dict[str, NamedFunction]:
    """Any key may read by them, since each request is checked as if the key had sent it."""

    def manifest(ctx: Context) -> Manifest:
        """Describe the commands, and what can be asked of each kind of block."""
        listed = [
            Command(r.name, "query", r.__doc__ or "", ["namespace", *r.__struct_fields__])
            for r in _OF_THE_STORE
        ]
        for name, each in app.functions.items():
            arguments = list(inspect.signature(each.function).parameters)[1:]
            listed.append(Command(name, each.kind, inspect.getdoc(each.function) or "", arguments))
        about = version("crux-store"), functions.store.id, _embedder(functions)
        return Manifest(FORMAT, *about, listed, blocks.offers())

    def metrics(ctx: Context) -> Any:
        """The server's counters. It takes an admin key, or one that lists this function."""
        return counted.read(ctx.principal)

    def connections(ctx: Context) -> Any:
        """The server's connections and subscriptions. It takes an admin key."""
        return counted.activity(ctx.principal)

    def ticket(ctx: Context) -> str:
        """Make the secret of a link that signs in to the console. It takes an admin key."""
        return sessions.ticket(ctx.principal)

    app = App()
    app.add(manifest, "query", "devtools.manifest")
    app.add(_keys, "query", "devtools.keys")
    for kind, group in _COMMANDS.items():
        for command in group:
            app.add(_checked(command, kind, functions), kind, f"devtools.{command.__name__}")
    for action in metrics, connections, ticket:
        app.add(action, "action", f"devtools.{action.__name__}")
    return app.functions


def _checked(command: Callable[..., Any], kind: Kind, functions: Functions) -> Callable[..., Any]:
    """An app's function is trusted with the store. A command gets only what its caller reaches."""

    @wraps(command)
    def call(ctx: Context, /, **arguments: Any) -> Any:
        # They pass by a block's schema and a space's signatures, so reaching a place is not enough.
        if kind != "query" and not ctx.principal.admin:
            raise PermissionDenied("a change through the bridge takes an admin key")
        store = ctx._root.guarded(partial(functions.check, ctx.principal, ctx._root._session))
        return command(replace(ctx, store=store), **arguments)

    return call


def _keys(ctx: Context) -> Any:
    """What `keys.list` gives, as a query that can be subscribed to. It takes an admin key."""
    if not ctx.principal.admin:
        raise PermissionDenied("the list of keys takes an admin key")
    records = CruxStore(ctx._root._session, KEYS).scan(order_by="$created_at")
    return [msgspec.convert(doc.value["key"], Key) for doc in records]


def _embedder(functions: Functions) -> str | None:
    try:
        embedder = functions.store.embedder.current(required=False)
    except CruxError:  # a search says what is wrong with it
        return None
    return embedder.label if embedder else None
