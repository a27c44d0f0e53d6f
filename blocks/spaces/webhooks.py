"""A tenant's webhooks: the addresses that its change feed is sent to."""

import builtins
import os
from base64 import b64encode
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from crux import CruxStore, Doc, LimitExceeded, PermissionDenied, limits
from crux.blocks.ids import new_id
from crux.blocks.spaces import addresses
from crux.blocks.spaces.events import EventType
from crux.blocks.spaces.layout import WEBHOOKS, queues_of
from crux.blocks.spaces.operations import Part, operation
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.records import Name
from crux.twins import threaded

SECRET_PREFIX = "whsec_"


class Webhook(Struct, frozen=True, kw_only=True):
    """Only `add` gives the `secret`. `error` is of the last attempt, and `waiting` counts events.

    It stops being `active` when its address answers 410 Gone.
    """

    id: str
    url: str
    types: list[str]
    all_audiences: bool
    active: bool
    waiting: int
    error: str | None = None
    secret: str | None = None


class Webhooks(Part):
    """An admin has those that it made, and an operator all. A `WebhookSender` sends them."""

    prefix = "spaces.webhooks"

    @operation("mutation", "admin", "read")
    def add(
        self,
        url: str,
        *,
        types: Sequence[EventType] = (),
        all_audiences: bool = False,
        private: bool = False,
    ) -> Webhook:
        """Send the events that the caller may see, or those of them that have these types.

        An operator may ask for `all_audiences`. No space key may allow a `private` address.
        """
        who = self.principal
        if all_audiences and not who.is_operator:
            raise PermissionDenied("all_audiences takes an admin that is bound to nobody")
        if private and self._caller.keyed:
            raise PermissionDenied("private=True is for whoever runs the store, not a space key")
        addresses.parsed(url) if private else addresses.check_as_written(url)
        if self._store.count() >= limits.WEBHOOKS:
            raise LimitExceeded(f"a tenant has at most {limits.WEBHOOKS} webhooks")
        secret = SECRET_PREFIX + b64encode(os.urandom(32)).decode()
        asked = {"url": url, "types": types, "all_audiences": all_audiences, "private": private}
        value = asked | {"secret": secret, "active": True, "maker": who, "users": who.users}
        return self._webhook(self._store.set(new_id(), value), secret)

    @operation("query", "admin", "read")
    def list(self) -> builtins.list[Webhook]:
        """The caller's webhooks, oldest first."""
        return [self._webhook(doc) for doc in self._store.scan() if self._is_own(doc)]

    @operation("mutation", "admin")
    def remove(self, id: Name) -> bool:
        """End a webhook, with what was waiting for it, and say whether there was one."""
        doc = self._store.get(id)
        return doc is not None and self._is_own(doc) and self._store.delete(id)

    @property
    def _store(self) -> CruxStore:
        return self._caller.tenant.namespace(WEBHOOKS)

    def _is_own(self, doc: Doc) -> bool:
        who = self.principal
        everywhere = who.is_operator and who.has_all_spaces
        return everywhere or msgspec.convert(doc.value["maker"], Principal) == who

    def _webhook(self, doc: Doc, secret: str | None = None) -> Webhook:
        waiting = queues_of(self._caller.root).namespace(doc.key).count()
        computed = {"id": doc.key, "waiting": waiting, "secret": secret}
        return msgspec.convert(doc.value | computed, Webhook)

    aadd = threaded(add)
    alist = threaded(list)
    aremove = threaded(remove)
