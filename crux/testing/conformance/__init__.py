"""The pytest suite that every store passes. To run it on yours, put this in a test module:

    from crux.testing.conformance import *

    @pytest.fixture
    def open_store():
        return lambda **options: crux.open(..., sweep_every=None, **options)

A test calls `open_store` once, with `clock`, `history` and perhaps `embed`, for an empty store that
never sweeps by itself, and closes it. Most tests run twice: through the store's methods, and
through their asyncio twins.
"""

from crux.testing.conformance.test_asyncio import TestAsyncio
from crux.testing.conformance.test_bad_input import TestBadInput
from crux.testing.conformance.test_blobs import TestBlobs
from crux.testing.conformance.test_changes import TestChanges
from crux.testing.conformance.test_contention import TestContention
from crux.testing.conformance.test_documents import TestDocuments
from crux.testing.conformance.test_embedding import TestEmbedding
from crux.testing.conformance.test_expiry import TestExpiry
from crux.testing.conformance.test_filters import TestFilters
from crux.testing.conformance.test_keywords import TestKeywords
from crux.testing.conformance.test_lifetime import TestLifetime
from crux.testing.conformance.test_listing import TestListing
from crux.testing.conformance.test_namespaces import TestNamespaces
from crux.testing.conformance.test_search import TestSearch
from crux.testing.conformance.test_transactions import TestTransactions
from crux.testing.conformance.test_typed import TestTyped
from crux.testing.conformance.test_watch import TestWatch

__all__ = [
    "TestAsyncio",
    "TestBadInput",
    "TestBlobs",
    "TestChanges",
    "TestContention",
    "TestDocuments",
    "TestEmbedding",
    "TestExpiry",
    "TestFilters",
    "TestKeywords",
    "TestLifetime",
    "TestListing",
    "TestNamespaces",
    "TestSearch",
    "TestTransactions",
    "TestTyped",
    "TestWatch",
]
