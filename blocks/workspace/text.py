"""Files as UTF-8 text: lines, edits and diffs. No byte changes that was not asked to."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from itertools import islice

from crux import Conflict, InvalidInput, LimitExceeded, NotFound, limits
from crux.blocks.workspace.results import Lines
from crux.errors import shown

_BARE_NEWLINE = re.compile(r"(?<!\r)\n")


def decoded(data: bytes, path: str) -> str:
    try:
        if 0 not in data:
            return data.decode()
        cause = "it holds NUL bytes, as binary and UTF-16 files do"
    except UnicodeDecodeError as error:
        cause = f"it holds the byte 0x{data[error.start]:02x}"
    raise InvalidInput(f"{path} is not UTF-8 text: {cause}")


def lines(pieces: Iterable[bytes], path: str, start: int = 1) -> Iterator[str]:
    """From number `start` on, without their endings or the file's byte order mark."""
    number = 1
    for block in _blocks(pieces, path):
        count = block.count(b"\n")
        if number + count > start:
            text = decoded(block, path).replace("\r\n", "\n")
            found = (text.removeprefix("\ufeff") if number == 1 else text).split("\n")
            yield from found[max(start - number, 0) : -1]
        number += count


def window(pieces: Iterable[bytes], path: str, start: int, limit: int) -> Lines:
    found, size = list[str](), 0
    for line in lines(pieces, path, start):
        if len(found) == limit or size > limits.EDIT_BYTES:
            return Lines(found, start, more=True)
        found.append(line)
        size += len(line)
    return Lines(found, start, more=False)


def _blocks(pieces: Iterable[bytes], path: str) -> Iterator[bytes]:
    """Runs of whole lines, each with its ending."""
    rest = b""
    for piece in pieces:
        if len(rest) + len(piece.partition(b"\n")[0]) > limits.LINE_BYTES:
            raise LimitExceeded(
                f"{path} has a line of more than {limits.LINE_BYTES:,} bytes; read it by bytes"
            )
        whole, newline, after = piece.rpartition(b"\n")
        if newline:
            yield rest + whole + newline
        rest = after if newline else rest + after
    if rest:
        yield rest + b"\n"


def edited(text: str, old: str, new: str, every: bool, path: str) -> str:
    """Unless `old` has a CR, its newlines match CRLF too, and `new` takes the line's own ending."""
    adapt = "\r\n" in text and "\r" not in old
    plain = text.replace("\r\n", "\n") if adapt else text
    if (first := plain.find(old)) < 0:
        raise NotFound(f"{path} does not contain {shown(old)}; it must match exactly, spaces too")
    if not every and (second := plain.find(old, first + 1)) >= 0:
        one, two = (plain.count("\n", 0, at) + 1 for at in (first, second))
        raise Conflict(
            f"{shown(old)} occurs more than once in {path}, first on lines {one} and {two}; "
            "give more of the text around it, or replace all"
        )
    if len(plain) + plain.count(old) * (len(new) - len(old)) > limits.EDIT_BYTES:
        raise LimitExceeded(f"the edit would make {path} more than {limits.EDIT_BYTES:,} bytes")
    if not adapt:
        return text.replace(old, new)
    # Where in `plain` each CR was taken out, to find the way back to `text`.
    cuts = [match.start() - number for number, match in enumerate(re.finditer("\r\n", text))]
    windows_new, last_newline = _BARE_NEWLINE.sub("\r\n", new), text.rfind("\n")
    parts, done, newline = [], 0, -1
    for match in re.finditer(re.escape(old), plain):
        start, end = (at + bisect_left(cuts, at) for at in match.span())
        if newline < min(start, last_newline):
            newline = text.find("\n", min(start, last_newline))
        parts += [text[done:start], windows_new if text[newline - 1 : newline] == "\r" else new]
        done = end
    return "".join([*parts, text[done:]])


def diff(before: bytes, after: bytes, path: str, names: tuple[str, str]) -> str:
    """A unified diff, as `patch` takes it."""
    if before == after:
        return ""
    sides = [re.findall(r"[^\n]*\n|[^\n]+", decoded(data, path)) for data in (before, after)]
    # difflib's time can grow with the square of the lines, so it gets only those that may differ.
    same = _common(*sides)
    tail = _common(*(side[same:][::-1] for side in sides))
    skip, spare = max(same - 3, 0), max(tail - 3, 0)
    old, new = (side[skip : len(side) - spare] for side in sides)
    if min(len(old), len(new)) > limits.DIFF_LINES:
        raise LimitExceeded(f"the changes to {path} span more than {limits.DIFF_LINES:,} lines")
    found = unified_diff(old, new, *names)
    parts = list(islice(found, 2))
    for line in found:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skip), line)
        parts.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(parts)


def _common(one: list[str], two: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, two, strict=False)) if a != b)
    return next(differing, min(len(one), len(two)))
