"""Files for agents, with versions, snapshots and quotas."""

from crux.blocks.workspace.mounts import Mount
from crux.blocks.workspace.results import (
    Difference,
    Entries,
    File,
    Lines,
    Match,
    Matches,
    Snapshot,
    Usage,
    Version,
)
from crux.blocks.workspace.workspace import Workspace

__all__ = [
    "Difference",
    "Entries",
    "File",
    "Lines",
    "Match",
    "Matches",
    "Mount",
    "Snapshot",
    "Usage",
    "Version",
    "Workspace",
]
