"""`from_conn_string`, as LangGraph's SQLite classes have it."""

from collections.abc import Callable
from typing import Generic, TypeVar

import crux
from crux import CruxStore, Incompatible
from crux.twins import in_thread

T = TypeVar("T")


class Opening(Generic[T]):
    """Opens whatever `crux.open` does, for the length of a `with` or an `async with`."""

    def __init__(self, target: str, adapter: Callable[[CruxStore], T]) -> None:
        self._target = target
        self._adapter = adapter

    def __enter__(self) -> T:
        try:
            self._store = crux.open(self._target)
        except Incompatible as error:
            raise Incompatible(
                f"{error}. If it is LangGraph's, name a new file, and bring its items over with "
                f"`crux import NEW_FILE {self._target}`"
            ) from None
        try:
            return self._adapter(self._store)
        except BaseException:
            self._store.close()
            raise

    def __exit__(self, *_: object) -> None:
        self._store.close()

    async def __aenter__(self) -> T:
        return await in_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await self._store.aclose()
