"""Tells clients when a resource has changed.

A subscription is a watch with its subscriber's own rights, so a change that the subscriber may not
see leaves the result equal, and nothing is sent.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated

from crux import Watch, limits
from crux.errors import (
    Closed,
    CruxError,
    LimitExceeded,
    StorageError,
    Unauthenticated,
    Unavailable,
)
from crux.transports.mcp.resources import Resource

Notify = Callable[[str], Awaitable[None]]

_RETRY_SECONDS = 1


class Subscriptions:
    """Those of one key, or of one stdio client. `confirm` raises once the key is revoked."""

    def __init__(self, confirm: Callable[[], None]) -> None:
        self._confirm = confirm
        self._watches: set[Watch[Any]] = set()
        self._followers: set[asyncio.Task[None]] = set()
        self._streams: set[ListenHandler] = set()
        self._closed = False

    async def listen(
        self, ctx: ServerRequestContext[Any], resources: list[Resource]
    ) -> types.SubscriptionsListenResult:
        """Since the protocol of 2026-07-28, a subscription is one request that stays open."""
        stream = ListenHandler(bus := InMemorySubscriptionBus())
        watches = await self._start(resources)
        with ExitStack() as ending:
            for watch, resource in zip(watches, resources, strict=True):
                ending.callback(self._stop, watch)
                self._follow(watch, resource.uri, lambda uri: bus.publish(ResourceUpdated(uri)))
            if len(self._streams) >= limits.MCP_SUBSCRIPTIONS:
                raise _too_many()
            self._streams.add(stream)
            ending.callback(self._streams.discard, stream)
            honoured = types.SubscriptionFilter(resource_subscriptions=[r.uri for r in resources])
            return await stream(ctx, types.SubscriptionsListenRequestParams(notifications=honoured))

    async def subscribe(self, ctx: ServerRequestContext[Any], resource: Resource) -> None:
        """Before that, it lasted as long as its session."""
        [watch] = await self._start([resource])
        self.unsubscribe(ctx, resource.uri)
        self._held(ctx)[resource.uri] = watch
        self._follow(watch, resource.uri, ctx.session.send_resource_updated)

    def unsubscribe(self, ctx: ServerRequestContext[Any], uri: str) -> None:
        if watch := self._held(ctx).pop(uri, None):
            self._stop(watch)

    def close(self) -> None:
        self._closed = True
        self._stop(*self._watches)
        for stream in self._streams:
            stream.close()

    def _held(self, ctx: ServerRequestContext[Any]) -> dict[str, Watch[Any]]:
        connection = ctx.session._connection  # the SDK has no other way to learn that one has ended
        if (held := connection.state.get(__name__)) is None:
            held = connection.state[__name__] = {}
            connection.exit_stack.callback(lambda: self._stop(*held.values()))
        return held

    async def _start(self, resources: list[Resource]) -> list[Watch[Any]]:
        """Past their first results, so that every change after the client's answer is told."""
        if len(self._watches) + len(resources) > limits.MCP_SUBSCRIPTIONS:
            raise _too_many()
        watches = [resource.seat.space.watch(resource.state) for resource in resources]
        self._watches.update(watches)
        try:
            for watch in watches:
                await watch.anext()
            if self._closed:
                raise Closed("the server is stopping, or the key has been revoked")
        except BaseException:
            self._stop(*watches)
            raise
        return watches

    def _stop(self, *watches: Watch[Any]) -> None:
        for watch in watches:
            self._watches.discard(watch)
            watch.close()

    def _follow(self, watch: Watch[Any], uri: str, notify: Notify) -> None:
        async def follow() -> None:
            try:
                while True:
                    await _changed(watch)
                    self._confirm()
                    await notify(uri)
            except Unauthenticated:
                self.close()
            except Closed:
                pass

        self._followers.add(task := asyncio.create_task(follow()))
        task.add_done_callback(self._followers.discard)


async def _changed(watch: Watch[Any]) -> None:
    while True:
        try:
            await watch.anext()
        except (Closed, Unauthenticated):
            raise
        except (Unavailable, StorageError):
            await asyncio.sleep(_RETRY_SECONDS)
            continue
        except CruxError:  # that it can no longer be read is news too
            pass
        return


def _too_many() -> LimitExceeded:
    return LimitExceeded(f"a key has at most {limits.MCP_SUBSCRIPTIONS:,} subscriptions; end some")
