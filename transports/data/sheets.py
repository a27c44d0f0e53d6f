"""Finds the table in a file as a spreadsheet saves it: its separator, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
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
_NUMBER = re.compile(r"[-+]?\d[-\d.,/]*")
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum:?", re.IGNORECASE)
_ELSEWHERE = "mend it, or say how the table is laid out with --header-line or --delimiter"

Sample = list[tuple[int, int, list[str]]]  # rows, each with its first and last line


class Sheet:
    """It moves `source.at` to the line that it is reading, so that any error can name it."""

    def __init__(self, given: Input, options: Options, source: Source) -> None:
        header_line = options.header_line
        self._given = given
        self._source = source
        self._confirmed = header_line is not None
        # It is the process's, so it is only ever raised. At 128 KiB it would refuse a long text.
        csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
        skipped = (header_line or 1) - 1
        lines = list(islice(self._lines(None), skipped, skipped + _SAMPLE_LINES))
        likely = "\t" if given.path.lower().endswith((".tsv", ".tsv.gz")) else ","
        if lines and (declared := _DECLARED.fullmatch(lines[0])):
            self.delimiter, lines[0] = declared[1], "\n"
        else:
            candidates = options.delimiter or likely + _DELIMITERS
            self.delimiter = max(candidates, key=lambda each: _fit(lines, each))
        sample = _sample(lines, self.delimiter)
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
        if not header_line and _NUMBER.fullmatch(self.names[0]):
            raise InvalidInput(
                "this looks like data, where the column names should be; add them, or confirm "
                f"these with --header-line {source.at}"
            )
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InvalidInput(f"two columns are called {shown(twice[0])}; {_ELSEWHERE}")
        self._header_line = source.at

    def rows(self, stage: str) -> Iterator[list[str]]:
        """A cell for each of `names`, from every row that is not empty."""
        from sqlite_utils.utils import Format, rows_from_file

        header, source = self._header, self._source
        unnamed = [at for at, name in enumerate(header) if not name]
        least = max((at + 1 for at, name in enumerate(header) if name), default=0)
        numbered = self.delimiter.join(map(str, range(len(header)))) + "\n"
        body = islice(self._lines(stage), self._header_end, None)
        feed = _Feed(chain([numbered], body), source)
        parsed, _ = rows_from_file(
            cast(BinaryIO, feed), Format.CSV, _dialect(self.delimiter), "utf-8", extras_key="more"
        )
        total = None
        try:
            for row in cast(Iterator[dict[str, Any]], parsed):
                following, source.at = source.at, feed.start_of_row()
                more = row.pop("more", ())
                cells = [cell for cell in row.values() if cell is not None]
                plain = (whole := "".join(cells)).isascii() and "\n" not in whole
                cells = list(map(str.strip if plain else _clean, cells))
                if any(cells) or any(map(_clean, more)):
                    if len(cells) < least or any(map(_clean, more)):
                        raise InvalidInput(
                            f"it has {len(cells) + len(more)} cell(s) cut at {self.delimiter!r}, "
                            f"but the header in line {self._header_line} has {least}; {_ELSEWHERE}"
                        )
                    total = source.at if _TOTAL.fullmatch(next(filter(None, cells))) else None
                    yield self._named(cells, unnamed) if unnamed else cells
                source.at = following
        except csv.Error as error:
            source.at = feed.start_of_row()
            raise InvalidInput(f"its quotes do not pair up, or a cell is huge: {error}") from None
        if total and not self._confirmed:
            source.at = total
            raise InvalidInput(
                "the last row looks like a row of totals; delete it or, if it is data, confirm "
                f"the table with --header-line {self._header_line}"
            )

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


def _dialect(delimiter: str) -> type[csv.Dialect]:
    rules = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
    return type("Sheet", (csv.excel,), rules)


def _clean(cell: str) -> str:
    """Spaces around a cell cannot be seen in a spreadsheet, nor how an accent is composed."""
    if not cell.isascii():
        cell = normalize("NFC", cell)
    return cell if "\n" in cell else cell.strip()


def _sample(lines: list[str], delimiter: str) -> Sample:
    reader, rows, last = csv.reader(lines, _dialect(delimiter), strict=False), Sample(), 0
    try:
        for cells in reader:
            rows.append((last + 1, last := reader.line_num, list(map(_clean, cells)) or [""]))
    except csv.Error as error:
        raise InvalidInput(f"a cell is too long: {error}") from None
    return rows


def _fit(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines a separator cuts into rows of one width, and that width."""
    widths = Counter({1: 0})
    for first, last, cells in _sample(lines, delimiter):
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
            if most <= 2 and (titled or not filled[at - 1]) and filled[at] == max(filled):
                return sample[at]
            if most > 2:
                break
    return sample[first]
