"""Finds the table in a file as a spreadsheet saves it: its separator, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, filterfalse, islice
from typing import Any, BinaryIO, cast
from unicodedata import normalize

from crux import limits
from crux.errors import InvalidInput, shown
from crux.transfer.items import Source
from crux.transports.data.files import Input
from crux.transports.data.options import Options

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 60
_DECLARED = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_DATA = re.compile(r"[-+]?\d[-\d.,/]*|\S+@\S+\.\w+|# .*")  # a number, an address or a comment
_PERIOD = re.compile(r"(19|20)\d\d(-\d\d)?")  # which a wide table has a column for each of
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum:?", re.IGNORECASE)
_ELSEWHERE = "mend it, or give the layout with --header-line, --last-line or --delimiter"

Sample = list[tuple[int, int, list[str]]]  # rows, each with its first and last line


class Sheet:
    """It moves `source.at` to the line that it is reading, so that any error can name it."""

    def __init__(self, given: Input, options: Options, source: Source) -> None:
        header_line = options.header_line
        self._given = given
        self._source = source
        self._last_line = options.last_line
        # It is the process's, so it is only ever raised. At 128 KiB it would refuse a long text.
        csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
        skipped = (header_line or 1) - 1
        lines = list(islice(self._lines(None), skipped, skipped + _SAMPLE_LINES))
        likely = "\t" if given.path.lower().endswith((".tsv", ".tsv.gz")) else ","
        if options.last_line:
            del lines[max(0, options.last_line - skipped) :]
        if lines and (declared := _DECLARED.fullmatch(lines[0])):
            candidates, lines[0] = declared[1], "\n"
        else:
            candidates = options.delimiter or likely + _DELIMITERS
        dialects = [_dialect(each, options.unquoted) for each in candidates]
        self._dialect = max(dialects, key=lambda each: _fit(lines, each))
        self.delimiter, sample = self._dialect.delimiter, _sample(lines, self._dialect)
        source.at = skipped + 1
        if not any(any(cells) for _, _, cells in sample):
            raise InvalidInput("there is no table from here on")
        found = sample[0] if header_line else _header_in(sample, self.delimiter == likely)
        first, last, self._header = found
        source.at, self._header_end = skipped + first, skipped + last
        # The column of row labels that pandas and R write has no name.
        if not self._header[0] and len(self._header) > 1 and all(self._header[1:]):
            self._header[0] = "index"
        self.names = list(filter(None, self._header))
        if not header_line and (datum := _datum_in(self.names)):
            raise InvalidInput(
                f"this looks like data or a comment, with {shown(datum)} for a column's name; add "
                "the names, or say with --header-line which line has them, even if it is this one"
            )
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InvalidInput(f"two columns are called {shown(twice[0])}; {_ELSEWHERE}")
        self._header_line = source.at
        self.passed_over = sum(any(cells) for _, end, cells in sample if end < first)

    def rows(self, stage: str) -> Iterator[list[str]]:
        """A cell for each of `names`, from every row that is neither empty nor the header again."""
        header, source = self._header, self._source
        unnamed = [at for at, name in enumerate(header) if not name]
        least = max((at + 1 for at, name in enumerate(header) if name), default=0)
        footer, apart = 0, False  # where totals or notes start; whether the last row was empty
        for cells in self._parsed(stage):
            if filled := any(cells):
                if len(cells) < least or any(cells[len(header) :]):
                    raise InvalidInput(
                        f"it has {len(cells)} cell(s) cut at {self.delimiter!r}, but the header in "
                        f"line {self._header_line} has {least}; {_ELSEWHERE}"
                    )
                del cells[len(header) :]
                note = (apart or footer) and sum(map(bool, cells)) == 1 < len(self.names)
                closing = note or _TOTAL.fullmatch(next(filter(None, cells)))
                footer = (footer or source.at) if closing else 0
                if not self._is_header(cells):
                    yield self._named(cells, unnamed) if unnamed else cells
            apart = not filled
        if footer and not self._last_line:
            end, source.at = source.at - 1, footer
            raise InvalidInput(
                f"from here on it looks like totals or notes; leave them out with --last-line "
                f"{footer - 1}, or take them as data with --last-line {end}"
            )

    def _parsed(self, stage: str) -> Iterator[list[str]]:
        from sqlite_utils.utils import Format, rows_from_file

        source = self._source
        numbered = self.delimiter.join(map(str, range(len(self._header)))) + "\n"
        body = islice(self._lines(stage), self._header_end, self._last_line)
        feed = _Feed(chain([numbered], body), source)
        parsed, _ = rows_from_file(
            cast(BinaryIO, feed), Format.CSV, self._dialect, "utf-8", extras_key="more"
        )
        try:
            for row in cast(Iterator[dict[str, Any]], parsed):
                following, source.at = source.at, feed.start_of_row()
                more = row.pop("more", [])
                cells = [cell for cell in row.values() if cell is not None] + more
                plain = (whole := "".join(cells)).isascii() and "\n" not in whole
                yield list(map(str.strip if plain else _clean, cells))
                source.at = following
        except csv.Error as error:
            source.at = feed.start_of_row()
            raise InvalidInput(
                f"its quotes do not pair up, or a cell is huge ({error}); if quotes are only text "
                "in this file, as in the TSV of Google Sheets, say --unquoted"
            ) from None

    def _is_header(self, cells: list[str]) -> bool:
        """Files that have been joined each bring theirs, and a byte order mark before it."""
        same = cells[0].lstrip("\ufeff") == self._header[0] and cells[1:] == self._header[1:]
        return same and len(self.names) > 1

    def _named(self, cells: list[str], unnamed: list[int]) -> list[str]:
        for at in unnamed:
            if at < len(cells) and cells[at]:
                raise InvalidInput(
                    f"{shown(cells[at])} is in column {at + 1}, which has no name in line "
                    f"{self._header_line}; {_ELSEWHERE}"
                )
        return [cell for name, cell in zip(self._header, cells, strict=False) if name]

    def _lines(self, stage: str | None) -> Iterator[str]:
        self._source.at = 1
        for number, line in enumerate(self._given.lines(stage), 2):
            yield line
            self._source.at = number


class _Feed(io.RawIOBase):
    """Hands sqlite-utils one line for each read, since it does not say which line it is at."""

    def __init__(self, lines: Iterator[str], source: Source) -> None:
        self._lines = lines
        self._source = source
        self._start = 0
        self._past_header = False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        line = next(self._lines, "")
        if self._past_header and not self._start and line != "\n":
            self._start = self._source.at
        self._past_header = True
        return line.encode()

    def start_of_row(self) -> int:
        """The first line of what has been read since the last call."""
        start, self._start = self._start, 0
        return start


def _dialect(delimiter: str, unquoted: bool) -> type[csv.Dialect]:
    quoting = csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL
    rules = {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": True, "strict": True}
    return type("Sheet", (csv.excel,), rules)


def _clean(cell: str) -> str:
    """Spaces around a cell cannot be seen in a spreadsheet, nor how an accent is composed."""
    if not cell.isascii():
        cell = normalize("NFC", cell)
    return cell if "\n" in cell else cell.strip()


def _sample(lines: list[str], dialect: type[csv.Dialect]) -> Sample:
    reader, rows, last = csv.reader(lines, dialect, strict=False), Sample(), 0
    try:
        for cells in reader:
            rows.append((last + 1, last := reader.line_num, list(map(_clean, cells)) or [""]))
    except csv.Error as error:
        raise InvalidInput(f"a cell is too long: {error}") from None
    return rows


def _fit(lines: list[str], dialect: type[csv.Dialect]) -> tuple[int, int]:
    """How many lines a separator cuts into rows of one width, and that width."""
    widths = Counter({1: 0})
    for first, last, cells in _sample(lines, dialect):
        widths[len(cells)] += (last - first + 1) * any(cells)
    count, width = max((count, width) for width, count in widths.items())
    return (count, width) if width > 1 else (0, 0)


def _header_in(sample: Sample, usual: bool) -> tuple[int, int, list[str]]:
    """The first row that is not empty, or the one after a title or details and an empty row.

    Unless the separator is the `usual` one, a line without it may head a single column of lists.
    """
    filled = [sum(map(bool, cells)) for _, _, cells in sample]
    first = next(at for at, count in enumerate(filled) if count)
    for at in range(first + 1, len(sample) - 1):
        if filled[at] > (most := max(filled[:at])):
            titled = most == 1 and filled[at] > 2 and (usual or len(sample[first][2]) > 2)
            apart = not filled[at - 1] and filled[at + 1]  # some files have a gap after every row
            if most <= 2 and (titled or apart) and filled[at] == max(filled):
                return sample[at]
            if most > 2:
                break
    return sample[first]


def _datum_in(names: list[str]) -> str | None:
    doubtful = [names[0], *filterfalse(_PERIOD.fullmatch, names[1:])]
    return next(filter(_DATA.fullmatch, doubtful), None)
