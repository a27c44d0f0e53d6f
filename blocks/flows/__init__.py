"""Functions that outlive their process: steps whose results are kept, signals and timeouts.

A flow's documents, where <n> is a number in twelve digits:

    run/<id>         a `RunStatus`
    open/<id>        {}, until the run has ended
    lease/<id>       the runner's lease; or, with no ticket, a suspended run's timer: see `leases`
    due/<ms>/<id>    when the run is next worth taking up

A run that is stored as "running" and has no lease is "interrupted". One that is "suspended", has
a `due_at` and has no timer is "ready". In the namespace <id> below are the run's own:

    input                          {"value"}
    step/<n>                       a `Step`
    signal/<bytes>:<name>/<n>      a `Signal` that is queued
    signals                        {"last"}, the last number given to one
    seen/<key>                     {}, for a signal that was sent with a key
    wait/<kind>/<name>             {"ends"}: the deadline of a wait that has begun
    timer/<kind>/<name>            {}, with a TTL that ends then
"""
