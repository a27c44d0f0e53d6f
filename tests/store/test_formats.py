"""A file of each format, made once and never again, must open whole in every later Crux."""

import shutil
from pathlib import Path

import pytest

import crux
from crux.backends.sqlite_file import MIGRATIONS
from crux.testing import WordEmbedder
from crux.testing.conformance.suite import keys


@pytest.mark.parametrize("format", range(1, len(MIGRATIONS) + 1))
def test_a_file_of_any_format_opens_whole(path, clock, format):
    shutil.copy(Path(__file__).parent / "formats" / f"{format}.crux", path)
    with crux.open(path, clock=clock, embed=WordEmbedder(8)) as store:
        kim = store.namespace("user", "kim")
        assert [index.fields for index in kim.indexes()] == [("n",)]
        assert keys(kim.list(order_by="n")) == ["b", "a"]
        assert kim.get("a").expires_at.timestamp() == clock.now + 60
        assert kim.block("facts").get("c").value == {"text": "北京"}
        [hit] = kim.search("dog", mode="vector", threshold=1, explain=True)
        assert (hit.key, hit.explanation.passage) == ("a", "dog")
        assert keys(kim.search(vector=[1] * 8, threshold=1)) == ["b"]
        assert keys(kim.search("cat", mode="keyword")) == ["a"]
        start = f"{store.position()[:8]}-{0:014}"
        kinds = [change.kind for change in kim.changes(start, follow=False)]
        assert kinds == ["set", "set", "set", "delete"]
        [key] = crux.Keys(store).list()
        assert (key.namespaces, key.read_only) == ((("user", "kim"),), True)
        assert kim.set("new", {"n": 0}).version > kim.get("b").version
