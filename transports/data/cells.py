"""What a table's cells mean. A column has one type, which all of its cells must fit.

Not sqlite-utils' TypeTracker: that takes 007, 1_000 and NaN for numbers, and knows one locale.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import msgspec

from crux.errors import InvalidInput, shown

_GAP = " \u00a0\u202f'’"
_NUMBERS = {
    mark: re.compile(
        rf"(?:[-−]|\+(?=\d+[{mark}]))?"
        rf"(?:(?:0|[1-9]\d*|[1-9]\d?\d?([{group}{_GAP}])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d+(?:[eE][-+]?\d+)?|[eE][-+]\d+)?|[{mark}]\d+)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(group + _GAP), mark: ".", "−": "-"})
    for mark, group in (".,", ",.")
}
# Digits that a number would not give back: a leading zero or plus, or more than a float holds.
_CODE = re.compile(r"(?:0\d|\+\d|-?\d{16})\d*", re.ASCII)
# A telephone's number or an IP address, unless most of the column's cells show that it has numbers.
_BYTE = r"(?:[01]?\d?\d|2[0-4]\d|25[0-5])"
_LOOKALIKE = re.compile(rf"\d{{3}} \d{{3}} \d{{3}}|{_BYTE}(?:\.{_BYTE}){{3}}")
# However many there are, these do not show that a column holds text.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "?"}
_SMALL = re.compile(r"0|[1-9]\d{0,14}", re.ASCII)
_BOOLEANS = {"true": True, "false": False}

_MONTHS = ["january", "february", "march", "april", "may", "june", "july"]
_MONTHS += ["august", "september", "october", "november", "december"]
_MONTH_NUMBERS = {n: at for at, name in enumerate(_MONTHS, 1) for n in (name, name[:3], name[:4])}
_SECONDS = r"(?::(?P<S>\d\d)(?P<fraction>\.\d+)?)?"
_TIME = rf"(?:(?:,? |T)(?P<H>\d\d?):(?P<M>\d\d){_SECONDS}(?:[ \u202f]?(?P<half>[AP]M))?)?"
_ANY_ORDER = [
    r"(?P<y>\d{4})([-/])(?P<m>\d\d?)\2(?P<d>\d\d?)",  # with points, it may be a version
    r"(?P<d>\d\d?)[ -](?P<m>[a-z]{3,9})[ -](?P<y>\d{4})",
    r"(?P<m>[a-z]{3,9}) (?P<d>\d\d?), (?P<y>\d{4})",
]
_DATES = {
    order: [re.compile(form + _TIME, re.ASCII | re.IGNORECASE) for form in [own, *_ANY_ORDER]]
    for order, own in {
        "dmy": r"(?P<d>\d\d?)([-/.])(?P<m>\d\d?)\2(?P<y>\d{4})",
        "mdy": r"(?P<m>\d\d?)([-/])(?P<d>\d\d?)\2(?P<y>\d{4})",
    }.items()
}

Read = Callable[[str], Any]  # gives None for a cell that it cannot read


class Column(NamedTuple):
    type: str
    read: Read


def _number(mark: str, cell: str) -> float | None:
    if cell.isdigit() and cell.isascii():
        return int(cell) if len(cell) < 16 and (cell[0] != "0" or len(cell) == 1) else None
    if not _NUMBERS[mark].fullmatch(cell):
        return None
    plain = cell.translate(_PLAIN[mark])
    if (digits := plain.lstrip("+-")).isdigit():
        return int(plain) if len(digits) < 16 else None
    return number if math.isfinite(number := float(plain)) else None


def _date(order: str, cell: str) -> str | None:
    """In ISO 8601, which sorts as time does. It has no zone, since the cell has none."""
    if not (match := next(filter(None, (form.fullmatch(cell) for form in _DATES[order])), None)):
        return None
    hour = int(match["H"] or 0)
    if half := match["half"]:
        hour = hour % 12 + 12 * (half.upper() == "PM")
    try:
        month = _MONTH_NUMBERS.get(match["m"].lower()) or int(match["m"])
        day = int(match["y"]), month, int(match["d"])
        moment = datetime(*day, hour, int(match["M"] or 0), int(match["S"] or 0))
    except ValueError:
        return None
    return (
        moment.isoformat() + (match["fraction"] or "") if match["H"] else moment.date().isoformat()
    )


def _serial(cell: str) -> str | None:
    """A spreadsheet's count of days. Before March 1900, Excel's differs from all others."""
    days = _number(".", cell.replace(",", "."))
    if days is None or not 61 <= days < 2_958_465:
        return None
    moment = datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))
    return moment.isoformat() if days % 1 else moment.date().isoformat()


_READERS: dict[str, Read] = {
    ".": partial(_number, "."),
    ",": partial(_number, ","),
    "dmy": partial(_date, "dmy"),
    "mdy": partial(_date, "mdy"),
    "boolean": lambda cell: _BOOLEANS.get(cell.lower()),
}
_TYPE_OF = {".": "number", ",": "number", "dmy": "date", "mdy": "date", "boolean": "boolean"}


class Survey:
    """The ways to read a column that all of its cells so far allow."""

    def __init__(self, name: str, given: str | None) -> None:
        self.name = name
        self.given = given
        self.open = given in (None, "number")  # whether another cell can still tell anything
        self.ways = list(_READERS) if given is None else [".", ","]
        self.disputed: tuple[int, str] | None = None  # a cell that two ways read differently
        self.odd: tuple[int, str] | None = None  # a cell that fits none of the ways before it
        self.cells = self.fitting = 0
        self._last = ""

    def add(self, cell: str, line: int) -> None:
        self.cells += 1
        if cell == self._last or (self._last and self.ways[0] in ".," and _SMALL.fullmatch(cell)):
            self.fitting += 1  # it can tell nothing new
            return
        readings = {way: it for way in self.ways if (it := _READERS[way](cell)) is not None}
        if readings:
            if not _LOOKALIKE.fullmatch(cell):
                self.fitting, self._last = self.fitting + 1, cell
            if len(readings) < len(self.ways):
                self.ways = list(readings)
            elif self.disputed or len(readings) == 1:
                return
            if len(set(readings.values())) > 1:
                self.disputed = self.disputed or (line, cell)
            return
        self.odd = self.odd or (line, cell)
        if cell.lower() in _MISSING:
            self.cells -= 1
        elif self.given is None and (_CODE.fullmatch(cell) or self.cells > 2 * self.fitting + 100):
            self.open, self.fitting = False, 0

    def fault(self, found: tuple[int, str], problem: str) -> InvalidInput:
        return InvalidInput(
            f"line {found[0]:,} has {shown(found[1])} for {shown(self.name)}, {problem}, or keep "
            f"the column as it is with --type {shown(self.name + '=text')}"
        )


def decide(surveys: list[Survey], decimal: str | None, delimiter: str) -> list[Column]:
    """Where a column could be read two ways, the file's other columns may tell which."""
    proved = {s.ways[0] for s in surveys if len(s.ways) == 1 and s.cells and not s.odd}
    if delimiter == ",":  # where the comma is a decimal mark, spreadsheets separate by semicolons
        decimal = decimal or "."
    return [_column(survey, decimal, proved) for survey in surveys]


def _column(survey: Survey, decimal: str | None, proved: set[str]) -> Column:
    given, ways = survey.given, survey.ways
    if given == "json":
        return Column(given, partial(_json, survey.name))
    if given == "serial":
        return Column("date", partial(_insist, survey.name, given, _serial))
    if given in _READERS:
        return Column(_TYPE_OF[given], partial(_insist, survey.name, given, _READERS[given]))
    if (given is None and 2 * survey.fitting <= survey.cells) or given == "text":
        return Column("text", str)
    kind = _TYPE_OF[ways[0]]
    if kind == "number" and given:
        return Column(kind, partial(_insist, survey.name, kind, _lenient(survey, decimal, proved)))
    if survey.odd:
        raise survey.fault(
            survey.odd,
            f"whose other cells are {kind}s; mend it, say with --null that it means no value",
        )
    return Column(kind, _READERS[_way(survey, decimal, proved)])


def _way(survey: Survey, decimal: str | None, proved: set[str]) -> str:
    ways, numeric = survey.ways, survey.ways[0] in ".,"
    if numeric and decimal:
        if decimal not in ways:
            raise InvalidInput(
                f"the numbers for {shown(survey.name)} have {ways[0]!r} as their decimal mark; "
                f"confirm that with --decimal {ways[0]!r}, or keep the column as it is with "
                f"--type {shown(survey.name + '=text')}"
            )
        return decimal
    if len(ways) == 1 or not survey.disputed:
        return ways[0]
    if len(likely := proved.intersection(ways)) == 1:
        return likely.pop()
    one, other = (_READERS[way](survey.disputed[1]) for way in ways)
    option = "--decimal '.' or ','" if numeric else f"--type {shown(survey.name + '=dmy')} or mdy"
    raise survey.fault(survey.disputed, f"which is {one} or {other}; say which with {option}")


def _lenient(survey: Survey, decimal: str | None, proved: set[str]) -> Read:
    """For a column that the user says has numbers, where 007 is 7."""
    read = _READERS[_way(survey, decimal, proved)]
    return lambda cell: int(cell) if _CODE.fullmatch(cell) and len(cell) < 1000 else read(cell)


def _insist(name: str, kind: str, read: Read, cell: str) -> Any:
    if (value := read(cell)) is None:
        raise InvalidInput(f"{shown(cell)} for {shown(name)} is not of the type {kind}")
    return value


def _json(name: str, cell: str) -> Any:
    try:
        return msgspec.json.decode(cell)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{shown(cell)} for {shown(name)} is not JSON: {error}") from None
