"""Cuts a document into chunks: at headings always, and else between paragraphs where it can."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple
from unicodedata import normalize

from crux.embedding.chunks import passages

_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\n(?:[ \t]*\n|#.*\n)*[^\s#].*[:=].*\n(?:.*\n)*?\1[ \t]*\n"
)
_INLINE_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_LONGEST_HEADING = 200

Headings = tuple[str, ...]


class Chunk(NamedTuple):
    content: str
    headings: Headings
    first_line: int  # from 1
    last_line: int


def chunks_of(text: str, size: int, *, markdown: bool) -> list[Chunk]:
    """`size` is in characters. Only white space and the bytes of inline images are left out."""
    # What an editor changes unseen must not make a chunk a new one, to be embedded again.
    text = normalize("NFC", _INLINE_DATA.sub("…", text.removeprefix("\ufeff")))
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text)]
    text = "\n".join(lines)
    offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
    starts = dict(_blocks(text) if markdown else _paragraphs(lines))
    spans: list[tuple[int, int, Headings]] = []
    headings: Headings = ()
    bare = False  # whether the last span has nothing but headings, and so belongs with the next
    for line, end_line in pairwise(sorted({0, *starts, len(lines)})):
        start, end, opens = offsets[line], offsets[end_line], starts.get(line)
        headings = headings if opens is None else opens
        if spans and (bare or (opens is None and end - spans[-1][0] <= size)):
            start = spans.pop()[0]
            bare = bare and opens is not None
        else:
            bare = opens is not None
        spans.append((start, end, headings))
    return [
        Chunk(
            text[start + first : start + last],
            headings,
            bisect_right(offsets, start + first),
            bisect_right(offsets, start + last - 1),
        )
        for start, end, headings in spans
        for first, last in passages(text[start:end], size, len)
    ]


def _paragraphs(lines: list[str]) -> Iterator[tuple[int, None]]:
    for number, (before, line) in enumerate(pairwise(lines), 1):
        if line.strip() and not before.strip():
            yield number, None


def _blocks(text: str) -> Iterator[tuple[int, Headings | None]]:
    """The line that each block starts on, and for a heading the path to it."""
    from markdown_it import MarkdownIt

    if front := _FRONT_MATTER.match(text):  # its closing line would make a heading of it
        text = "\n" * front[0].count("\n") + text[front.end() :]
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    path: dict[str, str] = {}  # by tag, from h1 down
    for token, inner in pairwise([*tokens, None]):
        if not (token and token.map) or token.level > (token.type == "list_item_open"):
            continue
        if token.type == "heading_open" and inner:
            path = {tag: title for tag, title in path.items() if tag < token.tag}
            path[token.tag] = " ".join(inner.content.split())[:_LONGEST_HEADING]
            yield token.map[0], tuple(filter(None, path.values()))
        else:
            yield token.map[0], None
