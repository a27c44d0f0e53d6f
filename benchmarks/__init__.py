"""Crux beside its peers, in one run: `python -m benchmarks --help`."""

import os

# Set before any peer is imported, and inherited by every process the harness starts.
os.environ.update(
    DO_NOT_TRACK="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    SENTRY_DSN="",
)
