"""What a row reports: figures, and the targets they are held to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

CRUX = "Crux"

# A figure for each side, or the words that stand in for one. Sides that were left out are absent.
Figures = dict[str, float | str]


class Unit(Enum):
    RATE = "per second"
    TIME = "seconds"
    BYTES = "bytes"
    SHARE = "share of a core"
    RECALL = "share of the true top ten"


@dataclass(frozen=True)
class Beats:
    """Crux is at least `times` as fast as `peer`."""

    times: float
    peer: str


@dataclass(frozen=True)
class Within:
    """Crux's figure is at most `times` that of `other`."""

    times: float
    other: str


@dataclass(frozen=True)
class Under:
    """Crux's figure is below `limit`."""

    limit: float


@dataclass(frozen=True)
class AtLeast:
    limit: float


Target = Beats | Within | Under | AtLeast


@dataclass(frozen=True)
class Line:
    work: str
    unit: Unit
    figures: Figures
    targets: Sequence[Target] = ()


def rate(work: str, seconds: Figures, *targets: Target, items: int = 1) -> Line:
    """A line of items per second, from the seconds that a call of `items` takes."""
    rates: Figures = {
        side: figure if isinstance(figure, str) else items / figure
        for side, figure in seconds.items()
    }
    return Line(work, Unit.RATE, rates, targets)


def duration(work: str, seconds: Figures, *targets: Target) -> Line:
    return Line(work, Unit.TIME, seconds, targets)
