"""Notices a database that has gone back, as after a restore or a failover to a lagging standby.

Its positions and versions then come round again, and a process that saw them the first time would
keep stale watches and search indexes. So that process refuses all further work.
"""

from collections.abc import Sequence

from crux.backends import Head
from crux.backends.postgres.wire import Wire
from crux.errors import StorageError

_AT = (
    "SELECT position, version, time, epoch FROM @log WHERE position <= $1 "
    "ORDER BY position DESC LIMIT 1"
)


class History:
    def __init__(self) -> None:
        self.latest = Head()
        self._broken = False

    def note(self, head: Head) -> None:
        """It must be a committed one."""
        if head.position > self.latest.position:
            self.latest = head

    def saw(self, row: Sequence[int], before: Head) -> Head:
        """The head in the log's last row. `before` was the latest when that was asked for."""
        self.note(head := Head(*row))
        self.check(head.position >= before.position)
        return head

    def compare(self, wire: Wire) -> None:
        """For a new connection: others may have written past the point where the log went back."""
        if (latest := self.latest).position:
            rows = wire.read((_AT, [latest.position]))  # none, if it has since been swept
            self.check(not rows or Head(*rows[0]) == latest)

    def check(self, holds: bool = True) -> None:
        if self._broken or not holds:
            self._broken = True
            raise StorageError(
                "the database has lost commits that this process has seen, as after a restore or "
                "a failover; open the store again, and start each feed afresh"
            )
