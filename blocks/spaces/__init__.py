"""Memory spaces: many agents, applications and tenants on one store.

All of a tenant's is in one block, under the namespace ("tenant", name):

    spaces                      a record for each space, by name
    space/<name>/<audience>     notes, with history, links, usage, improvements, overrides
    space/<name>/<audience>/store      what `space.store()` gives
    events/<audience>           the change feed's entries, for a week
    attached/<agent>            the names of the spaces that an agent is attached to
    sizes                       an upper bound on the bytes of each space that has a limit
    users/<user>                a profile
    participants, records, values, rules, chains

An audience is a namespace, so a read can only find what its reader may see. A document that holds
someone's words outside their own audiences names them in `users`, which is how erasure finds it.
"""
