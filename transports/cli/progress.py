"""Progress bars, on standard error if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from crux.transfer.items import Progress


@contextmanager
def bars() -> Iterator[Progress | None]:
    """A bar for each stage that it is told of."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    tasks: dict[str, progress.TaskID] = {}
    # Standard output is left alone, since an export may be going there.
    with progress.Progress(console=Console(stderr=True), redirect_stdout=False) as shown:

        def advance(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = shown.add_task(stage, total=total)
            shown.update(tasks[stage], completed=done, total=total)

        yield advance
