import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crux import InvalidInput, LimitExceeded, NotFound, limits
from crux.blocks import KnowledgeBase
from crux.blocks.memory.knowledge.chunks import chunks_of
from crux.testing import WordEmbedder

GUIDE = """\
---
title: Café guide
---
# Guide

## Setup

Install the grinder first.

```sh
# not a heading
grind --fine
```

Refunds
-------

They take five days.
"""


def cited(passages):
    return [passage.citation for passage in passages]


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    return folder


def test_passages_are_cited_by_source_lines_and_headings(store, drive):
    knowledge = drive(KnowledgeBase(store))
    assert knowledge.add("guide.md", GUIDE, metadata={"team": "a"}).chunks == 3
    knowledge.add("notes", "# Refunds are rare", markdown=False)
    assert cited(knowledge.recall("grind")) == ["guide.md:4-13 (Guide > Setup)"]
    assert cited(knowledge.recall("refund", source="notes")) == ["notes:1"]
    [passage] = knowledge.recall("refund", filter={"metadata.team": "a"})
    assert passage.content == "Refunds\n-------\n\nThey take five days."
    assert "- [guide.md:15-18 (Guide > Refunds)]\n  Refunds" in knowledge.context("days").text
    assert [source.name for source in knowledge.list()] == ["guide.md", "notes"]
    assert [knowledge.remove("guide.md") for _ in range(2)] == [True, False]
    assert cited(knowledge.recall("refund grind")) == ["notes:1"]


def test_an_update_replaces_the_source_and_embeds_only_what_is_new(store):
    knowledge = KnowledgeBase(store, embed=(embedder := WordEmbedder()))
    knowledge.add("guide.md", GUIDE)
    position, embedder.calls = store.position(), []
    knowledge.add("guide.md", GUIDE)
    assert store.position() == position
    knowledge.add("guide.md", GUIDE.replace("grinder first", "kettle\nfirst"))
    [[text]] = embedder.calls
    assert "kettle" in text
    found = knowledge.recall("five days", limit=50)
    assert (len(found), found[0].first_line) == (3, 16)
    assert not any("grinder" in passage.content for passage in found)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("guide.md", GUIDE.replace("\n", "\r\n").encode()),
        ("guide.md", GUIDE.replace("\n", "\r").encode()),
        ("guide.md", GUIDE.rstrip().encode("utf-8-sig")),
        ("guide.md", GUIDE.replace("\n", " \t\n").encode()),
        ("guide.md", GUIDE.replace("é", "e\u0301").encode()),
        ("GUIDE.MD", GUIDE.encode() + b"\n\n \n"),
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_same_passages(local, here, name, content):
    (here / name).write_bytes(content)
    clean, saved = KnowledgeBase(local), KnowledgeBase(local, id="saved")
    clean.add(name, GUIDE)
    saved.ingest(name)
    assert saved.recall("cafe guide grind days") == clean.recall("cafe guide grind days")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_is_not_utf8_is_named_and_nothing_changes(local, here, encoding):
    (here / "a.md").write_text("Fine")
    (here / "b.txt").write_bytes(("Café" if encoding == "cp1252" else "Tea").encode(encoding))
    with pytest.raises(InvalidInput, match=r"b\.txt is not UTF-8"):
        KnowledgeBase(local).ingest(here)
    assert KnowledgeBase(local).list() == []
    KnowledgeBase(local).ingest("b.txt", encoding=encoding)
    assert KnowledgeBase(local).recall("café tea")[0].content in ("Café", "Tea")


def test_a_folder_that_cannot_be_read_whole_changes_nothing(local, here):
    (here / "a.md").write_text("Fine")
    deep = here.joinpath(*["d" * 250] * 5)
    deep.mkdir(parents=True)
    (deep / "b.md").write_text("Its name is longer than a source's may be")
    knowledge = KnowledgeBase(local)
    with pytest.raises(LimitExceeded, match="source"):
        knowledge.ingest(here)
    for _ in range(12):  # past the longest path that the system opens, even for root
        deep.rename(here / "inner")
        deep.mkdir()
        (here / "inner").rename(deep / deep.name)
    with pytest.raises(InvalidInput, match="cannot read"):
        knowledge.ingest(here, source="docs", remove_missing=True)
    assert knowledge.list() == []


def test_a_folder_gives_its_text_files_under_one_name_however_it_is_spelt(local, here, tmp_path):
    names = "docs/a/README.md", "docs/b/README.md", "docs/c.txt", "docs/.git/x.md", "docs/d.png"
    for name in (*names, "docs2/e.md", "../outside.md"):
        (here / name).parent.mkdir(exist_ok=True, parents=True)
        (here / name).write_text(f"Text of {name}")
    (here / "docs/link.md").symlink_to(tmp_path / "outside.md")
    knowledge = KnowledgeBase(local)
    for spelling in "docs", "./docs/", here / "docs", "docs/c.txt", "docs2":
        knowledge.ingest(spelling)
    assert [source.name for source in knowledge.list()] == [*names[:3], "docs2/e.md"]
    (here / "docs/c.txt").unlink()
    knowledge.ingest("docs", remove_missing=True)
    assert [source.name for source in knowledge.list()] == [*names[:2], "docs2/e.md"]
    assert knowledge.ingest("docs2", source="wiki")[0].name == "wiki/e.md"
    (here / "docs2/e.md").unlink()
    knowledge.ingest("docs2", remove_missing=True)
    assert "docs2/e.md" not in [source.name for source in knowledge.list()]


@pytest.mark.parametrize("front", ['---\n# note\n\n"a": 1\n---', "+++\n# note\na = 1\n+++"])
def test_front_matter_is_no_heading_and_an_inline_image_no_text(front):
    text = f"{front}\n## A\n\n![dot](data:image/png;base64,{'QUJD' * 2000})"
    assert [chunk.headings for chunk in chunks_of(text, 900, markdown=True)] == [(), ("A",)]


def test_what_cannot_be_ingested_is_refused(local, here):
    knowledge = KnowledgeBase(local)
    with pytest.raises(NotFound, match=r"add\(\) takes a text"):
        knowledge.ingest("# Not a path\n" * 100)
    with pytest.raises(InvalidInput, match="holds no"):
        knowledge.ingest(here)
    with (here / "big.txt").open("wb") as file:
        file.truncate(limits.SOURCE_BYTES + 1)
    with pytest.raises(LimitExceeded, match=r"big\.txt"):
        knowledge.ingest("big.txt")


def test_a_source_of_many_like_chunks_is_replaced_whole(local):
    knowledge = KnowledgeBase(local, chunk_size=50)
    assert (
        knowledge.add("log", "The same line, again and again and again.\n\n" * 1500).chunks == 1500
    )
    knowledge.add("log", "")
    assert knowledge.store.count() == 0


LINES = [
    "",
    "",
    "# A",
    "### B",
    "===",
    "---",
    "```",
    "- item",
    "> # quoted",
    "住在北京" * 30,
    "Word. " * 20,
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=25), st.integers(50, 200), st.booleans())
def test_chunks_fit_lose_nothing_and_lie_on_the_lines_they_cite(lines, size, markdown):
    chunks = chunks_of("\n".join(lines), size, markdown=markdown)
    assert "".join("".join(chunk.content for chunk in chunks).split()) == "".join(
        "".join(lines).split()
    )
    for chunk in chunks:
        assert 0 < len(chunk.content) <= size
        its = lines[chunk.first_line - 1 : chunk.last_line]
        assert chunk.content in "\n".join(map(str.rstrip, its))
        assert chunk.content.count("\n") == chunk.last_line - chunk.first_line
