"""Takes a store apart into items, and puts items into a store, on any backend.

    a store ──reading──> items ──staging──> a temporary file ──loading──> one commit
                         │   ^
                         v   │
                        archive

`crux.transports.data` has the functions that users call, and the other kinds of file.
"""
