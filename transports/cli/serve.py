"""`crux serve`."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import crux
from crux import limits
from crux.errors import InvalidInput, StorageError, shown
from crux.opening import described
from crux.transports.cli.arguments import Embed, load, load_embedder

if TYPE_CHECKING:
    from crux.transports.server.listening import Port


def serve(
    store: Annotated[
        str, typer.Argument(help="The store's file or postgresql:// URL, created if need be.")
    ],
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    workers: Annotated[
        int, typer.Option(min=1, max=256, help="Processes that share the port.")
    ] = 1,
    embed: Embed = None,
    model: Annotated[
        str | None,
        typer.Option(help="The chat model that spaces use, by its name in OpenAI's API."),
    ] = None,
    model_url: Annotated[
        str | None, typer.Option(help="That model's base URL. Its key is CRUX_MODEL_KEY, if any.")
    ] = None,
    blobs: Annotated[
        str | None, typer.Option(help="A folder or s3://bucket/prefix to keep blobs in.")
    ] = None,
    search_memory: Annotated[
        int, typer.Option(min=1, help="MiB that search indexes may take, in each worker.")
    ] = limits.SEARCH_MEMORY // limits.MIB,
    app: Annotated[str | None, typer.Option(help="Your functions, as module:app.")] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name that clients reach the server by.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(help="A web page's origin that may call the server.")
    ] = None,
) -> None:
    """Serve a store over a websocket and HTTP.

    The admin key is CRUX_ADMIN_KEY, or else one that is made on the first start.
    """
    from crux.transports.server.listening import Listening, Port

    if workers > 1 and store == ":memory:":
        raise InvalidInput("workers cannot share a store in memory; give a file or a database")
    if model_url and not model:
        raise InvalidInput("--model-url needs --model, the name of the model there")
    hosts, origins = [host, *(allow_host or ())], allow_origin or []
    site = _Site(store, embed, model, model_url, blobs, search_memory, app, hosts, origins)
    _allow_many_connections()
    with site.opened() as (opened, server):  # with workers too, so that a mistake shows once
        bound = Port(host, port)
        if not os.environ.get("CRUX_ADMIN_KEY"):
            _ensure_admin_key(crux.Keys(opened), store)
        print(f"Serving {described(store)} at {bound.url}", flush=True)
        if workers == 1:
            Listening(server, server.drain, bound).run()
    if workers > 1:
        from crux.transports.cli.workers import supervise

        with suppress(KeyboardInterrupt):
            supervise(workers, partial(site.work, bound))
    _exit_soon()


@dataclass
class _Site:
    """What a process needs to serve, in a form that can be sent to another."""

    store: str
    embed: str | None
    model: str | None
    model_url: str | None
    blobs: str | None
    search_memory: int
    app: str | None
    hosts: list[str]
    origins: list[str]

    @contextmanager
    def opened(self) -> "Iterator[tuple[crux.CruxStore, crux.Server]]":
        """A signal to stop ends the block quietly."""
        import logging

        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        functions = load(self.app, "app") if self.app else None
        if self.app and not isinstance(functions, crux.App):
            raise InvalidInput(f"{shown(self.app)} is no crux.App")
        model = _model(self.model, self.model_url) if self.model else None
        embed, memory = load_embedder(self.embed), self.search_memory * limits.MIB
        with crux.open(self.store, embed=embed, blobs=self.blobs, search_memory=memory) as store:
            server = crux.Server(
                store, functions, hosts=self.hosts, origins=self.origins, model=model
            )
            # uvicorn raises the signal again once it has stopped, and the store must still close.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                yield store, server

    def work(self, port: "Port") -> None:
        from crux.transports.server.listening import Listening

        with self.opened() as (_, server):
            Listening(server, server.drain, port).run()
        _exit_soon()


def _model(name: str, url: str | None) -> Any:
    from crux.blocks.memory.models import OpenAIModel
    from crux.embedding.openai import new_client

    if url is None:
        return OpenAIModel(name)
    if not url.startswith(("http://", "https://")):
        raise InvalidInput("--model-url starts with http:// or https://, and usually ends in /v1")
    key = os.environ.get("CRUX_MODEL_KEY") or "none"  # OPENAI_API_KEY is not this server's to see
    return OpenAIModel(name, client=new_client(crux.ModelFailed, base_url=url, api_key=key))


def _exit_soon() -> None:
    """Python would wait for the threads of calls that the server has given up on."""
    last_resort = threading.Timer(2, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _ensure_admin_key(keys: "crux.Keys", store: str) -> None:
    if any(key.admin for key in keys.list()):
        return
    key, secret = keys.create("admin", admin=True)
    if sys.stdout.isatty():
        print(f"Made an admin key. It is not shown again:\n\n  export CRUX_KEY={secret}\n")
        return
    # Output that is not a terminal tends to end up in a log.
    is_file = store != ":memory:" and "://" not in store
    path = f"{os.path.expanduser(store) if is_file else 'crux'}.admin-key"
    try:
        with suppress(FileNotFoundError):
            os.remove(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            print(secret, file=file)
    except OSError as error:
        keys.revoke(key.id)
        raise StorageError(f"cannot save the admin key ({error}); set CRUX_ADMIN_KEY") from None
    print(f"Made an admin key, and saved it to {path}")


def _allow_many_connections() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
