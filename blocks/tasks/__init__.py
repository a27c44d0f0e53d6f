"""A task list that many workers share, and a versioned plan.

A task list's documents, where <n> is a task's number in twelve digits:

    task/<id>                    a `Task`
    lease/<id>, due/<ms>/<id>    its lease, while it is in progress: see `leases`
    counts                       a `TaskCounts`, and "last", the last number given out
    order/<n>/<id>               {"assignee"}: every task, in the order of adding
    <state>/<n>/<id>             the same, by state
    ready/<bytes>:<assignee>/<rank>/<n>/<id>    its `data`, while it can be claimed
    after/<n>/<id>               {}: task <id> depends on task number <n>

A task that is stored as "in_progress" and has no lease is "pending", or "failed" if `attempts` has
reached `max_attempts`. The next claim stores that; until then every reader works it out.
"""
