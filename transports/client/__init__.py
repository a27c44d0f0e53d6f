"""The store behind `crux.open("ws://...")`."""

import os

from crux.store import CruxStore
from crux.transports.client.remote import RemoteStore


def connect(url: str, *, key: str | None, timeout: float) -> CruxStore:
    key = os.environ.get("CRUX_KEY", "") if key is None else key
    return CruxStore(RemoteStore(url, key, timeout))
