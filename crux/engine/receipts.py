"""Makes a resent write apply once: its result is stored by the commit that applies it."""

from typing import Any, NamedTuple

from crux import documents, limits
from crux.documents import JsonDoc
from crux.engine.draft import Draft
from crux.errors import OutcomeUnknown
from crux.namespaces import Namespace, after

RECEIPTS = Namespace.system("receipts")


class Once(NamedTuple):
    """Names a write. A client reuses a slot, with a higher serial, once it has had its answer.

    So there are as many receipts as writes in flight, however many writes there are.
    """

    slot: str
    serial: int

    @property
    def address(self) -> bytes:
        return RECEIPTS.address(self.slot)


class Repeat(Exception):
    """The write was applied before, with this result."""

    def __init__(self, result: Any) -> None:
        self.result = result


def check(receipt: JsonDoc | None, once: Once) -> None:
    """Raise if this is not the write's first time."""
    if receipt is None or receipt.value["serial"] < once.serial:
        return
    if receipt.value["serial"] > once.serial or "result" not in receipt.value:
        raise OutcomeUnknown("this write was sent before, and its result is no longer kept")
    raise Repeat(receipt.value["result"])


def issue(draft: Draft, once: Once, result: Any) -> None:
    # Twice the window that clients keep to, so that a slow resend still finds it.
    deadline = draft.now + 2 * limits.RESEND_SECONDS * 1000
    draft.put(RECEIPTS, once.slot, {"serial": once.serial, "result": result}, deadline)


def blank_all(draft: Draft) -> None:
    """Drop the results, since any might quote what is being erased. Repeats are still refused."""
    low, high = RECEIPTS.spans()[0]
    while rows := draft.reader.scan((low, high), 0, 64, needle=b'"result":'):
        for doc in documents.decode_all([payload for _, payload in rows]):
            kept = {name: item for name, item in doc.value.items() if not _has_content(item)}
            if kept != doc.value:
                draft.put(RECEIPTS, doc.key, kept, doc.expires_ms)
        low = after(rows[-1][0])


def _has_content(item: object) -> bool:
    return not (item is None or isinstance(item, int))
