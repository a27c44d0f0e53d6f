"""The shipped suite, on each store that the `open_store` fixture opens."""

from crux.testing.conformance import *  # noqa: F403
