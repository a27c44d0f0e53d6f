"""Building blocks for agents. A block uses only the public store API, so it runs on every store."""
