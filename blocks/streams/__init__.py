"""A model's output, readable while it is produced.

A stream's documents, where <n> is a number in twelve digits:

    head          a `StreamStatus`
    metadata      what the writer said of it: apart, as the head is sent to readers at each change
    chunk/<n>     {"take", "offset", "text"}, numbered from 0 up to `chunks`, and never changed
    mark/<n>      {"chunk"}: the one that holds the character at n × 256
    lease/head    the writer's lease: see `leases`

Lengths and offsets count code points. `take` is random, and tells a stream from a cleared one
before it. A stream that is stored as "streaming" and has no lease is "interrupted".
"""
