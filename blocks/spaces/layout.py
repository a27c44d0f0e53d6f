"""Where a tenant's things are: in one block, under the namespace ("tenant", name).

    spaces                      a record for each space, by name
    space/<name>/<audience>     notes, with history, links, usage, improvements, overrides
    space/<name>/<audience>/store      what `space.store()` gives
    events/<audience>           the change feed's entries, for a week
    attached/<agent>            the names of the spaces that an agent is attached to
    sizes                       an upper bound on the bytes of each space that has a limit
    entered/<user>              the names of the spaces where a user has stored something
    pointers                    delegations by their source, their parent and their notes
    users/<user>                a profile
    personal/<user>             that user's records and values
    participants, records, values, rules, chains, webhooks

An audience is a namespace, so a read can only find what its reader may see. A document that holds
someone's words outside their own audiences names them in `users`, which is how erasure finds it.

Two blocks at the root hold the work that is owed to any tenant: erasures, and webhooks' queues.
"""

from crux import CruxStore

SPACES, SPACE, EVENTS, ATTACHED, SIZES = "spaces", "space", "events", "attached", "sizes"
ENTERED, POINTERS, WEBHOOKS = "entered", "pointers", "webhooks"
PERSONAL = "personal"


def home_of(root: CruxStore, tenant: str) -> CruxStore:
    return root.namespace("tenant", tenant).block("spaces")


def queues_of(root: CruxStore) -> CruxStore:
    """Below it, for each webhook's id, what is to be sent: "<due, epoch ms>/<event's id>"."""
    return root.block(WEBHOOKS)


def erasures_of(root: CruxStore) -> CruxStore:
    return root.block("erasures")
