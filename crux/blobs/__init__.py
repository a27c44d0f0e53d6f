"""Blobs: immutable bytes that documents refer to. Their rules are in `engine/blob_ledger.py`."""
