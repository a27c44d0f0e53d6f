"""What is behind a CruxStore, and the way that a request takes from it to a session."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

from crux import typed
from crux.embedding import steps as embedding
from crux.embedding.embedder import Embedder
from crux.namespaces import Namespace, Path, namespace_at
from crux.requests import Request
from crux.schemas import Schema
from crux.session import Function, Session
from crux.twins import in_thread

R = TypeVar("R")

# It refuses by raising. It may give a function, to run first in one transaction with the request.
Guard: TypeAlias = Callable[[Path, Request], Function | None]


def check_both(first: Guard, second: Guard, path: Path, request: Request) -> Function | None:
    steps = [step for guard in (first, second) if (step := guard(path, request))]
    return (lambda tx: [step(tx) for step in steps]) if steps else None


class Handle:
    __slots__ = ("_embedder", "_guard", "_namespace", "_schema", "_session")

    def __init__(
        self,
        session: Session,
        namespace: Namespace | None = None,
        schema: Schema | None = None,
        guard: Guard | None = None,
        embedder: Embedder | None = None,
    ) -> None:
        self._session = session
        self._namespace = namespace or namespace_at(())
        self._schema = schema
        self._guard = guard
        self._embedder = embedder

    def _run(self, request: Request) -> R:  # type: ignore[type-var]
        if self._guard and (step := self._guard(self._namespace.path, request)):
            return self._run_after(step, request)  # type: ignore[no-any-return]
        if self._embedder and request.embeds:
            return self._embed(request)  # type: ignore[no-any-return]
        if self._schema:
            return typed.run(self._session, self._namespace, self._schema, request)  # type: ignore[no-any-return]
        return self._session.run(self._namespace, request)  # type: ignore[no-any-return]

    def _arun(self, request: Request) -> Awaitable[Any]:
        if self._guard and (step := self._guard(self._namespace.path, request)):
            return in_thread(self._run_after, step, request)
        if self._embedder and request.embeds:
            return in_thread(self._embed, request)
        if self._schema:
            return typed.arun(self._session, self._namespace, self._schema, request)
        return self._session.arun(self._namespace, request)

    def _run_after(self, step: Function, request: Request) -> Any:
        def both(tx: Any) -> Any:
            step(tx)
            return Handle(tx, self._namespace, self._schema, None, self._embedder)._run(request)

        return self._session.transact(both, writable=True)

    def _embed(self, request: Request) -> Any:
        plain = Handle(self._session, self._namespace, self._schema)
        own = self._embedder
        return embedding.run(
            self._session, self._namespace, request, lambda required: own, plain._run
        )

    def _json(self, value: object) -> object:
        """A typed view takes the dates and ids that its type reads back; a plain one does not."""
        return self._schema.soften(value) if self._schema else value
