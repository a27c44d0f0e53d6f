"""Who may use the console. Three secrets lead to one another, and only their hashes are stored.

| secret | is kept in | lasts | buys |
|---|---|---|---|
| a ticket | the fragment of a link | one use | a session |
| a session | an HttpOnly cookie and the page's storage, half in each | hours | passes |
| a pass | the page's memory | minutes | an admin's rights at the console's socket |

A session has two halves because a browser sends a cookie to every port of its host.
"""

import secrets
from hashlib import sha256
from typing import Any

from crux import limits
from crux.documents import Doc
from crux.engine.local import LocalStore
from crux.errors import PermissionDenied, Unauthenticated
from crux.namespaces import Namespace
from crux.store import CruxStore
from crux.transports.keys import Key, Keyring

RECORDS = Namespace.system("console")


class Pass(Key, frozen=True):
    """The passes of one session have one `id`. `records` must all exist for it to hold."""

    records: tuple[str, ...] = ()
    inviter: str | None = None


class Sessions(Keyring):
    """The keyring of the console's socket, which knows nothing but passes."""

    def __init__(self, store: LocalStore, admin_key: str | None) -> None:
        super().__init__(store, admin_key)
        self._secrets: CruxStore = CruxStore(store, RECORDS)

    def ticket(self, inviter: Key | None = None) -> str:
        """Whatever comes of it ends with the key of its `inviter`."""
        if inviter and (not inviter.admin or isinstance(inviter, Pass)):
            raise PermissionDenied("a link to the console takes an admin key")
        return self._issue("ticket", {"inviter": inviter and inviter.id}, limits.TICKET_SECONDS)

    def open(self, ticket: str) -> tuple[str, str]:
        """Use up a ticket, and give the two halves of a session."""
        if (doc := self._find("ticket", ticket)) is None or not self._secrets.delete(doc.key):
            raise Unauthenticated("that link has been used or has expired; each works once")
        secret = self._issue("session", doc.value, limits.SESSION_SECONDS)
        return secret[: len(secret) // 2], secret[len(secret) // 2 :]

    def renew(self, cookie: str, proof: str) -> str:
        """A new pass."""
        if (session := self._find("session", cookie + proof)) is None:
            raise Unauthenticated("this browser is not signed in, or its session has ended")
        return self._issue("pass", session.value | {"session": session.key}, limits.PASS_SECONDS)

    def close(self, cookie: str, proof: str) -> None:
        self._secrets.delete(_record("session", cookie + proof))

    def identify(self, secret: str) -> Key:
        if (doc := self._find("pass", secret)) is None:
            raise Unauthenticated("the console's pass is unknown or has expired")
        session, inviter = doc.value["session"], doc.value["inviter"]
        key = Pass(session, "console", admin=True, records=(doc.key, session), inviter=inviter)
        self.confirm(key)
        return key

    def records_of(self, key: Key) -> list[tuple[Namespace, str]]:
        assert isinstance(key, Pass)
        return [(RECORDS, record) for record in key.records] + self._of_inviter(key.inviter)

    def _issue(self, kind: str, grant: dict[str, Any], seconds: int) -> str:
        secret = secrets.token_hex(32)
        sealed = grant | {"seal": self._seal(grant["inviter"], secret)}
        self._secrets.set(_record(kind, secret), sealed, ttl=seconds)
        return secret

    def _find(self, kind: str, secret: str) -> Doc | None:
        if (doc := self._secrets.get(_record(kind, secret))) is None:
            return None
        inviter = doc.value["inviter"]
        stands = all(self._store.get(*record) for record in self._of_inviter(inviter))
        return doc if stands and doc.value["seal"] == self._seal(inviter, secret) else None

    def _of_inviter(self, id: str | None) -> list[tuple[Namespace, str]]:
        return super().records_of(Key(id, "")) if id else []

    def _seal(self, inviter: str | None, secret: str) -> str:
        """Ties a secret to an admin key that is in no record, and tells nothing of that key."""
        return _digest(self._admin_hash + secret) if inviter == self.ADMIN.id else ""


def _record(kind: str, secret: str) -> str:
    return f"{kind}/{_digest(secret)}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()
