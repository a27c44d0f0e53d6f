"""Answers the open tickets from another process: python staff.py "Bring it in on Monday." """

import os
import sys

from bot import CHAT, Desk

import crux


def close_tickets(tx: crux.CruxStore, visitor: str, answer: str) -> None:
    desk = Desk(tx, visitor)
    while claim := desk.tickets.claim("workshop"):
        desk.tickets.complete(claim.ticket, answer)
        desk.chat.record(answer, role="assistant", speaker="Workshop", conversation=CHAT)


if len(sys.argv) != 2:
    sys.exit(__doc__)
with crux.open(os.environ.get("SUPPORT_DB", "support.db"), create=False) as store:
    for visitor in {path[0] for path in store.namespace("visitors").namespaces(blocks=True)}:
        store.mutate(lambda tx, visitor=visitor: close_tickets(tx, visitor, sys.argv[1]))
