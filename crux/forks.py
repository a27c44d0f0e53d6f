"""Tells open stores about a fork, since neither threads nor database connections survive one."""

import os
import threading
import weakref
from typing import Protocol


class Attendee(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self, *, child: bool) -> None: ...


_attendees: weakref.WeakSet[Attendee] = weakref.WeakSet()
_forking: list[Attendee] = []
_lock = threading.Lock()


def attend(attendee: Attendee) -> None:
    with _lock:
        _attendees.add(attendee)


def _before() -> None:
    _lock.acquire()
    _forking.extend(_attendees)
    for attendee in _forking:
        attendee.before_fork()


def _after(*, child: bool) -> None:
    for attendee in _forking:
        attendee.after_fork(child=child)
    _forking.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(child=False),
        after_in_child=lambda: _after(child=True),
    )
