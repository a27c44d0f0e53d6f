"""The wire protocol, with no I/O in it. docs/protocol.md describes it."""
