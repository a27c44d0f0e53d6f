"""Background work on a thread that exists only while there is some."""

import threading
import weakref
from collections.abc import Callable

_LINGER_SECONDS = 2.0


class Worker:
    """Calls a method whenever it is rung, and again after the pause that the method returns.

    It holds the method's object weakly, so that a store nobody closed can still be collected.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name = name
        self._step = weakref.WeakMethod(step)
        self._bell = threading.Lock()  # unlocked means rung
        self._bell.acquire()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopped = False

    def ring(self) -> None:
        with self._lock:
            if self._bell.locked():
                self._bell.release()
            self._start(_LINGER_SECONDS)

    def start(self, pause: float) -> None:
        """Take a step after a pause, unless the thread is running already."""
        if self._thread is None:
            with self._lock:
                self._start(pause)

    def stop(self) -> None:
        """Let the current step finish, and end the thread."""
        self._stopped = True
        self.ring()
        if (thread := self._thread) and thread is not threading.current_thread():
            thread.join()

    def _start(self, pause: float) -> None:
        if self._thread is None and not self._stopped:
            thread = threading.Thread(target=self._run, args=(pause,), name=self._name, daemon=True)
            thread.start()
            self._thread = thread

    def _run(self, pause: float | None) -> None:
        while True:
            rung = self._bell.acquire(timeout=_LINGER_SECONDS if pause is None else pause)
            if not rung and pause is None:
                with self._lock:
                    if self._bell.locked():
                        self._thread = None
                        return
                continue
            if self._stopped or (step := self._step()) is None:
                return
            try:
                pause = step()
            except Exception:
                import logging

                logging.getLogger("crux").exception("%s failed, and will try again", self._name)
                pause = _LINGER_SECONDS
            del step
