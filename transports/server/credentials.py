"""The key or token that a connection goes by, for as long as it holds."""

from collections.abc import Callable

from crux import requests
from crux.errors import CruxError, PermissionDenied
from crux.transports.keys import Keyring, lapsed
from crux.transports.rights import Key, Token
from crux.transports.server.broadcaster import Broadcaster, Query
from crux.transports.server.functions import Functions, StoreCall


class Credentials:
    """The records behind them are live queries like any other, so no update outruns their end."""

    def __init__(
        self,
        functions: Functions,
        keyring: Keyring,
        broadcaster: Broadcaster,
        end: Callable[[CruxError], None],
    ) -> None:
        self.key = Key("", "")
        self._functions = functions
        self._keyring = keyring
        self._broadcaster = broadcaster
        self._end = end
        self._records: set[Query] = set()

    async def present(self, secret: str) -> float | None:
        """Go by this secret from now on, and give the seconds that it has left, if it expires."""
        key = await self._keyring.aidentify(secret)
        if self.key.id not in ("", key.id):
            raise PermissionDenied("the new token has other rights, so it takes a new connection")
        left = await self._keyring.seconds_left(key)
        self.close()
        self.key = key
        for namespace, id in self._keyring.records_of(key):
            record = StoreCall(self._functions, namespace, requests.Get(id))
            self._records.add(self._broadcaster.subscribe("key", record, self._changed))
        return left

    async def confirm(self) -> None:
        try:
            await self._keyring.aconfirm(self.key)
        except CruxError as error:
            if isinstance(self.key, Token):  # unanswered, the call is resent with a new token
                self._end(error)
            raise

    def close(self) -> None:
        while self._records:
            self._broadcaster.unsubscribe(self._records.pop(), self._changed)

    def _changed(self, query: Query) -> None:
        if query.state and query.state.outcome == b"null":
            self._end(lapsed(self.key))
