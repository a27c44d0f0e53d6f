"""The rules of a store, over any backend. Start at `local.py`."""
