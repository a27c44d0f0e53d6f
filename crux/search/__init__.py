"""Search by vector and by keyword.

A document's texts and vectors are its card, which is stored and committed with it (`cards.py`).
Indexes are only a cache of cards (`cache.py`), and `ranking.py` answers a search from them.
"""
