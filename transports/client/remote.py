"""A store that a server runs. Every rule is applied there; this only carries requests."""

import threading
import weakref
from asyncio import CancelledError
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Raw

from crux import forks
from crux.documents import Blob
from crux.errors import InvalidInput, PermissionDenied, shown
from crux.namespaces import Namespace
from crux.requests import Call, Request
from crux.session import Function, Root, Source, Transaction
from crux.transports.client import calls, uploads
from crux.transports.client.link import Link
from crux.transports.client.live import RemoteSource
from crux.transports.client.transaction import RemoteTransaction
from crux.transports.protocol import messages
from crux.transports.protocol.client_state import Question

_inherited: list[Link] = []  # a forked child must not close these: their sockets are the parent's


class RemoteStore(Root):
    def __init__(self, url: str, key: str, timeout: float) -> None:
        if not isinstance(key, str) or not key.isprintable():
            raise InvalidInput("a key must be one line of text")
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise InvalidInput(f"timeout must be a number of seconds, not {shown(timeout)}")
        self._connect = partial(Link, url, key, timeout)
        self._upload = partial(uploads.upload, key=key, timeout=timeout)
        self._connecting = threading.Lock()
        self._link: Link | None = None
        self.writable, self.principal = self.link.writable, self.link.principal
        super().__init__()
        forks.attend(self)

    @property
    def link(self) -> Link:
        if self._link is None:
            with self._connecting:
                if self._link is None:
                    self._link = self._connect()
                    self._finalizer = weakref.finalize(self, self._link.stop)
                    self._finalizer.atexit = False  # at exit the store is closed, in good order
        return self._link

    @property
    def online(self) -> bool:
        return self._link is None or bool(self._link.state.welcome or self._link.state.failure)

    def answer(self, namespace: Namespace, request: Request) -> Any:
        question = self._question(namespace, request).expect()
        self.link.ask(question, may_write=_may_write(request))
        try:
            return calls.result(request, question.wait())
        except KeyboardInterrupt:  # or closing the store would wait for it
            self.link.forget(question)
            raise

    async def aanswer(self, namespace: Namespace, request: Request) -> Any:
        question = self._question(namespace, request)
        answered = question.aexpect()
        self.link.ask(question, may_write=_may_write(request))
        try:
            await answered
        except CancelledError:
            self.link.forget(question)
            raise
        return calls.result(request, question.result())

    def upload(self, namespace: Namespace, pieces: Iterator[bytes]) -> Blob:
        if not self.writable:  # the server would say so too, but only after all the bytes
            raise PermissionDenied("this key may not write")
        return self._upload(self.link.url, into=namespace, pieces=pieces)

    def begin(self, *, writable: bool) -> Transaction:
        return RemoteTransaction(self, self.link, writable=writable)

    def source(self, function: Function, wake: Callable[[], None]) -> Source:
        return RemoteSource(self, self.link, function, wake)

    def shut_down(self) -> None:
        if self._link:
            self._link.close()

    def after_fork(self, *, child: bool) -> None:
        super().after_fork(child=child)
        if child and self._link and not self.closed:
            self._finalizer.detach()
            _inherited.append(self._link)
            self._link, self._connecting = None, threading.Lock()

    def _question(self, namespace: Namespace, request: Request) -> Question:
        function, args = calls.topic(namespace, request)
        return Question(messages.Call(self.link.state.next_id(), function, Raw(args)))


def _may_write(request: Request) -> bool:
    return request.mutates or isinstance(request, Call)
