"""Searching lines, by an engine that never backtracks, so that no pattern can hang the process."""

import re
import time
from collections.abc import Callable, Iterator
from itertools import islice

from crux import CruxStore, Doc, InvalidInput, LimitExceeded, NotFound, StorageError, limits
from crux.blocks.workspace import content, records, text
from crux.blocks.workspace.records import Record
from crux.blocks.workspace.results import Match, Matches
from crux.errors import shown

# The engine's worst time is a line's length by the pattern's with its repeats written out.
_STEPS_PER_LINE = 100_000_000
_REPEAT = re.compile(r"(?<=(.))\{([^{}]*)\}", re.DOTALL)


class Search:
    def __init__(self, pattern: str, *, literal: bool, ignore_case: bool, limit: int) -> None:
        from pydantic_core import SchemaError, SchemaValidator, core_schema

        if not isinstance(pattern, str) or not pattern:
            raise InvalidInput(f"a pattern is a string with something in it, not {shown(pattern)}")
        if len(pattern) > limits.PATTERN_CHARACTERS:
            raise LimitExceeded(f"a pattern has at most {limits.PATTERN_CHARACTERS:,} characters")
        if "\n" in pattern:
            raise InvalidInput(f"{shown(pattern)} holds a newline, and a search goes line by line")
        content.encoded(pattern)
        source = "(?i)" * ignore_case + (re.escape(pattern) if literal else pattern)
        try:  # Rust's regex crate, which pydantic carries
            schema = core_schema.str_schema(pattern=source, regex_engine="rust-regex")
            self._matches = SchemaValidator(schema).isinstance_python
        except SchemaError as error:
            cause = str(error).splitlines()[-1].rpartition("rror: ")[2]
            raise InvalidInput(f"cannot search for {shown(pattern)}: {cause}") from None
        self._longest = _STEPS_PER_LINE // (len(pattern) if literal else _written_out(pattern))
        self._limit = limit
        self._deadline = time.monotonic() + limits.GREP_SECONDS
        self._found: list[Match] = []

    def in_file(self, store: CruxStore, record: Record) -> Matches:
        self._read(store, record)
        return self._result({}, self._is_over())

    def in_files(
        self, store: CruxStore, heads: Iterator[Doc], glob: Callable[[str], bool]
    ) -> Matches:
        skipped = {}
        while part := list(islice(heads, 200)):
            keys = {
                records.version_key(doc.value["path"], doc.value["version"]): doc.value["path"]
                for doc in part
                if glob(doc.value["path"])
            }
            docs = records.fetch(store, keys)
            for key, path in keys.items():
                # It may have been written so often since it was listed that this version is gone.
                record = (
                    records.record_in(docs[key]) if key in docs else records.newest(store, path)
                )
                try:
                    if record:
                        self._read(store, record)
                except (InvalidInput, NotFound, StorageError) as error:
                    skipped[path] = str(error)
                if self._is_over():
                    break
            if self._is_over():
                return self._result(skipped, stopped=True)
        return self._result(skipped, stopped=False)

    def _read(self, store: CruxStore, record: Record) -> None:
        lines = text.lines(content.stream(store, record), record.path)
        for number, line in enumerate(lines, 1):
            if len(line) > self._longest:
                raise LimitExceeded(
                    f"line {number} of {record.path} is too long for so large a pattern; "
                    "use fewer counted repeats"
                )
            if self._matches(line):
                self._found.append(Match(record.path, number, line))
            if self._is_over():
                return

    def _is_over(self) -> bool:
        return len(self._found) > self._limit or time.monotonic() > self._deadline

    def _result(self, skipped: dict[str, str], stopped: bool) -> Matches:
        if len(self._found) > self._limit:
            return Matches(self._found[: self._limit], skipped, "limit")
        return Matches(self._found, skipped, "time" if stopped else None)


def _written_out(pattern: str) -> int:
    """At least the pattern's size. A count after one atom adds to it, and any other multiplies."""
    size, factor = len(pattern), 1
    for before, inside in _REPEAT.findall(pattern):
        count = max(map(int, re.findall(r"[0-9]+", "".join(inside.split()))), default=1)
        if before.isalnum() or before in "].":
            size += count
        else:
            factor *= max(count, 1)
    return size * factor
