"""Adding to the change feed, and who is shown an event. It names things, and holds no content."""

from datetime import datetime
from typing import Any

import msgspec

from crux import CruxStore
from crux.blocks.ids import digest, new_id
from crux.blocks.spaces.audiences import EVERYONE, Audience, seen_by
from crux.blocks.spaces.layout import EVENTS, SPACES, WEBHOOKS, queues_of
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.principal import Principal

EVENT_SECONDS = 7 * 86_400


def emit(caller: Caller, type: str, audience: Audience = EVERYONE, **details: Any) -> None:
    """Webhooks get theirs queued in the same transaction, so that no crash can lose one."""
    who, tenant, id, feed = caller.principal, caller.tenant, new_id(), feed_of(audience)
    event = {"type": type, "user": who.user, "agent": who.agent, "users": who.users, **details}
    at = tenant.namespace(EVENTS, feed).set(id, event, ttl=EVENT_SECONDS).created_at
    for hook in tenant.namespace(WEBHOOKS).scan():
        if _wants(tenant, hook.value, audience, event):
            entry = {"tenant": who.tenant, "feed": feed, "event": id, "attempts": 0}
            enqueue(queues_of(caller.root).namespace(hook.key), entry, at)


def enqueue(queue: CruxStore, entry: dict[str, Any], due: datetime) -> str:
    key = f"{round(due.timestamp() * 1000):015}/{entry['event']}"
    return queue.set(key, entry, ttl=EVENT_SECONDS).key


def feed_of(audience: Audience) -> str:
    """A digest, so that the store's log of the feed names nobody."""
    return digest(audience)


def shows(tenant: CruxStore, reader: Principal, event: dict[str, Any]) -> bool:
    """Whether one of an event's audience is shown it, by the rights that they have now."""
    if event.get("admin") and "admin" not in reader.permissions:
        return False
    if (space := event.get("space")) is None:
        return True
    record = tenant.namespace(SPACES).get(space)
    return reader.access(space, record.value if record else None) != "none"


def _wants(
    tenant: CruxStore, hook: dict[str, Any], audience: Audience, event: dict[str, Any]
) -> bool:
    if not hook["active"] or (hook["types"] and event["type"] not in hook["types"]):
        return False
    maker = msgspec.convert(hook["maker"], Principal)
    hears = hook["all_audiences"] or audience in seen_by(maker.user, maker.agent, maker.application)
    return hears and shows(tenant, maker, event)
