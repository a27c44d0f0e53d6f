"""The time that a query names, in English or as an ISO date, and how near to it a turn was."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = ("a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split()) + "|sept"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_CALENDAR = [
    re.compile(rf"\b{pattern}\b")
    for pattern in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-{_DAY})?",
        rf"{_DAY} (?:of )?(?P<month>{_MONTH})(?:[., ]+{_YEAR})?",
        rf"(?P<month>{_MONTH})\.? {_DAY}(?:[, ]+{_YEAR})?",
        rf"(?P<month>{_MONTH})[., ]+{_YEAR}",
        rf"(?:in|of|during|last|early|late|mid)[ -](?P<month>{_MONTH})",
        rf"(?:in|of|during) {_YEAR}",
    )
]
# Not "today" or "this week" by themselves: they mostly ask what to do, and not what was said.
_RELATIVE = re.compile(
    r"\b(?:(?P<yesterday>yesterday|last night)|(?P<today>earlier today|this morning)"
    rf"|last (?P<last>weekend|week|month|year|{'|'.join(_WEEKDAYS)})"
    rf"|(?P<count>\d\d?\d?|{'|'.join(_COUNTS)}) (?P<unit>{'|'.join(_UNIT_DAYS)})s? ago)\b"
)
_MAYBE = re.compile(rf"\d|\b(?:{_MONTH}|yesterday|earlier|morning|last|ago)\b")

# People tell of a day for a week or so after it, and seldom look ahead to it.
_DAYS_AFTER, _DAYS_BEFORE = 10, 3


class Period(NamedTuple):
    first: date
    last: date

    @property
    def reach(self) -> "Period":
        return Period(self.first - timedelta(_DAYS_BEFORE), self.last + timedelta(_DAYS_AFTER))

    def nearness(self, day: date) -> float:
        """From 0 to 1. A whole year says little."""
        gap = max((self.first - day).days / _DAYS_BEFORE, (day - self.last).days / _DAYS_AFTER)
        near = 1 if gap <= 0 else max(0.9 * (1 - gap), 0)
        return near * (0.3 if (self.last - self.first).days > 45 else 1)


def may_name_a_time(query: str) -> bool:
    return bool(_MAYBE.search(query.lower()))


def periods(query: str, today: date, years: Collection[int]) -> list[Period]:
    """A date without a year is taken in each of `years`."""
    query = " ".join(query.lower().split())
    for pattern in _CALENDAR:
        if match := pattern.search(query):
            found = []
            for year in [int(match["year"])] if match.groupdict().get("year") else sorted(years):
                with suppress(ValueError):  # no such day
                    found.append(_on_calendar(year, match.groupdict()))
            return found
    return [_before(today, match)] if (match := _RELATIVE.search(query)) else []


def _on_calendar(year: int, named: dict[str, str | None]) -> Period:
    if not (name := named.get("month")):
        return Period(date(year, 1, 1), date(year, 12, 31))
    month = int(name) if name.isdigit() else [m[:3] for m in _MONTHS.split()].index(name[:3]) + 1
    if day := named.get("day"):
        return Period(date(year, month, int(day)), date(year, month, int(day)))
    return _month_of(date(year, month, 1))


def _month_of(day: date) -> Period:
    first = day.replace(day=1)
    return Period(first, (first + timedelta(31)).replace(day=1) - timedelta(1))


def _before(today: date, match: re.Match[str]) -> Period:
    def days_ago(most: int, least: int) -> Period:
        return Period(today - timedelta(most), today - timedelta(least))

    if count := match["count"]:
        unit = _UNIT_DAYS[match["unit"]]
        days = unit * (int(count) if count.isdigit() else max(_COUNTS.index(count), 1))
        return days_ago(days + unit // 2, days - unit // 2)
    match match["last"]:
        case None:
            return days_ago(1, 1) if match["yesterday"] else days_ago(0, 0)
        case "week":
            return days_ago(today.weekday() + 7, today.weekday() + 1)
        case "weekend":
            return days_ago(today.weekday() + 2, today.weekday() + 1)
        case "month":
            return _month_of(today.replace(day=1) - timedelta(1))
        case "year":
            return _on_calendar(today.year - 1, {})
        case weekday:
            days = (today.weekday() - _WEEKDAYS.index(weekday) - 1) % 7 + 1
            return days_ago(days, days)
