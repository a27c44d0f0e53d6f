"""How a transaction that keeps losing gets its turn, across threads, processes and servers.

It stores a claim on what it reads, with a ticket. Writes to those addresses wait until it has
committed, unless they hold an earlier ticket. So the earliest ticket always gets through. A claim
expires, in case its process dies.
"""

from msgspec import Struct

from crux import documents
from crux.backends import Reader
from crux.engine.readset import ReadSet
from crux.namespaces import Namespace, after, start_of

CLAIMS = Namespace.system("claims")

_MOST_PARTS = 256


class Claim(Struct):
    ticket: int
    reads: ReadSet
    deadline: int


def load(reader: Reader) -> list[Claim]:
    claims = []
    for _, payload in reader.scan(CLAIMS.spans()[0], 0, 2**31):
        doc = documents.decode(payload)
        addresses = map(bytes.fromhex, doc.value["addresses"])
        spans = ((bytes.fromhex(low), bytes.fromhex(high)) for low, high in doc.value["spans"])
        claims.append(Claim(int(doc.key), ReadSet(addresses, spans), doc.expires_ms or 0))
    return claims


def stored_form(reads: ReadSet) -> dict[str, object]:
    addresses, spans = reads.addresses, reads.spans
    if len(addresses) + len(spans) > _MOST_PARTS:
        # One span for each namespace's addresses keeps the record small, and the neighbours free.
        groups: dict[bytes, list[bytes]] = {}
        for address in addresses:
            groups.setdefault(start_of(address), []).append(address)
        addresses, spans = set(), spans | {(min(g), after(max(g))) for g in groups.values()}
    return {
        "addresses": [address.hex() for address in addresses],
        "spans": [[low.hex(), high.hex()] for low, high in spans],
    }


def ahead(claims: list[Claim], ticket: int | None, now: int) -> list[Claim]:
    """The live claims that go before a ticket, or before a write that has none."""
    return [c for c in claims if c.deadline > now and (ticket is None or c.ticket < ticket)]
