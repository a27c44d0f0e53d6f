"""For a tool that opens a workspace without knowing how its program mounted it."""

from crux import CruxStore
from crux.blocks.workspace.mounts import ROOT, segments
from crux.blocks.workspace.records import all_below


def mounts_in_use(store: CruxStore) -> list[str]:
    """The mounts that hold a file. It takes the block's own store."""
    heads = all_below("")
    ends = [store.list(heads, limit=1, order_by=order).docs for order in ("$key", "-$key")]
    found = {_mount_of(docs[0].value["path"]) for docs in ends if docs}
    # Counting reads no document, so the search is made only for a mount that is known to be there.
    while len(found) > 1 and sum(store.count(all_below(m)) for m in found) < store.count(heads):
        elsewhere = {"$not": {"$or": [{"path": {"$prefix": f"{mount}/"}} for mount in found]}}
        found.add(_mount_of(store.list(heads, filter=elsewhere, limit=1).docs[0].value["path"]))
    return sorted(found)


def _mount_of(path: str) -> str:
    return ROOT + segments(path)[0]
