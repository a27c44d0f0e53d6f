"""A knowledge base: documents in chunks, retrieved with citations."""
