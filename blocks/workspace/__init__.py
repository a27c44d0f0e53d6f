"""Files for agents, with versions, snapshots and quotas."""

from crux.blocks.workspace.mounts import Mount
from crux.blocks.workspace.results import (
    Difference,
    File,
    Lines,
    Listing,
    Match,
    Matches,
    Snapshot,
    Usage,
    Version,
)
from crux.blocks.workspace.workspace import Workspace

__all__ = [
    "Difference",
    "File",
    "Lines",
    "Listing",
    "Match",
    "Matches",
    "Mount",
    "Snapshot",
    "Usage",
    "Version",
    "Workspace",
]
