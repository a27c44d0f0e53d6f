"""A server's figures in Prometheus's text format, version 0.0.4."""

from collections.abc import Iterator
from itertools import accumulate

from crux.transports.server.metrics import Figures, Histogram

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def exposition(figures: Figures) -> str:
    return "".join(f"{line}\n" for line in _lines(figures))


def _lines(figures: Figures) -> Iterator[str]:
    for name, kind, help, value in [
        ("start_time_seconds", "gauge", "When the server started.", figures.started),
        ("connections", "gauge", "Open websockets.", figures.connections),
        ("subscriptions", "gauge", "Subscriptions of all connections.", figures.subscriptions),
        ("live_queries", "gauge", "Distinct queries among the subscriptions.", figures.queries),
        ("changes_total", "counter", "Changes to the store, by any process.", figures.changes),
        ("updates_total", "counter", "New results offered to subscribers.", figures.updates),
    ]:
        yield from _heading(name, kind, help)
        yield f"crux_{name} {value}"
    yield from _heading("errors_total", "counter", "Calls that failed, by the error's code.")
    for code, count in sorted(figures.errors.items()):
        yield f"crux_errors_total{_labels(code=code)} {count}"
    yield from _heading("call_seconds", "histogram", "The time to answer a call.")
    for function, histogram in figures.calls.items():
        yield from _histogram("call_seconds", histogram, figures.bounds, function=function)
    yield from _heading("round_seconds", "histogram", "The time to bring subscriptions up to date.")
    yield from _histogram("round_seconds", figures.rounds, figures.bounds)


def _heading(name: str, kind: str, help: str) -> tuple[str, str]:
    return f"# HELP crux_{name} {help}", f"# TYPE crux_{name} {kind}"


def _histogram(
    name: str, histogram: Histogram, bounds: tuple[float, ...], **labels: str
) -> Iterator[str]:
    for bound, count in zip([*map(str, bounds), "+Inf"], accumulate(histogram.counts), strict=True):
        yield f"crux_{name}_bucket{_labels(**labels, le=bound)} {count}"
    yield f"crux_{name}_sum{_labels(**labels)} {histogram.seconds}"
    yield f"crux_{name}_count{_labels(**labels)} {sum(histogram.counts)}"


def _labels(**labels: str) -> str:
    pairs = [f'{name}="{value.translate(_ESCAPES)}"' for name, value in labels.items()]
    return f"{{{','.join(pairs)}}}" if pairs else ""
