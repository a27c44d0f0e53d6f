"""Blobs on a real S3 server."""

import random

import pytest

import crux
from crux import limits
from crux.testing.conformance import TestBlobs  # noqa: F401


@pytest.fixture
def open_store(connect, s3_url):
    return lambda **options: connect(blobs=s3_url, **options)


def files(url):
    from obstore.store import from_url

    found = [item["path"] for items in from_url(url).list() for item in items]
    return [path for path in found if not path.endswith("/mark")]


def test_a_blob_of_several_parts_is_read_by_another_process_and_erased(open_store, s3_url):
    one, other, data = open_store(), open_store(), random.Random(0).randbytes(20 * limits.MIB)
    one.set("a", {}, blobs=[one.blobs.put(data)])
    [blob] = other.get("a").blobs
    assert other.blobs.read(blob) == data
    assert (
        other.blobs.read(blob, start=8 * limits.MIB - 2, length=4) == data[8 * limits.MIB - 2 :][:4]
    )
    assert len(files(s3_url)) == 1
    other.erase()
    assert files(s3_url) == []


def test_a_process_that_was_not_told_the_bucket_says_so(open_store, connect):
    blob = open_store().blobs.put(b"bytes")
    with pytest.raises(crux.StorageError, match="not in the database"):
        connect().blobs.read(blob)


def test_a_wrong_secret_is_an_error_and_stores_nothing(open_store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(crux.StorageError, match="S3") as caught:
        open_store().blobs.put(b"bytes")
    assert "not-the-secret" not in str(caught.value)
