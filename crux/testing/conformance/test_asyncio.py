"""What only an event loop can show: mixing with synchronous calls, stalling and cancelling."""

import asyncio
import threading

import pytest

from crux import Closed, Conflict, CruxStore, Set
from crux.testing.conformance.suite import PATIENCE, Suite, increment, keys, read, together


class TestAsyncio(Suite):
    def test_a_synchronous_call_from_a_coroutine_completes(self, direct: CruxStore) -> None:
        async def main() -> None:
            writes = asyncio.gather(*[direct.aset(str(n), {}) for n in range(20)])
            await asyncio.sleep(0)  # they are now under way, and this loop is about to block
            direct.set("a", {})
            assert direct.mutate(increment) == 1
            with direct.watch(lambda tx: read(tx, "n")) as live:
                assert live.next(PATIENCE) == {"n": 1}
            await writes

        asyncio.run(main())
        assert direct.count() == 22

    def test_the_loop_runs_on_while_a_function_blocks(self, direct: CruxStore) -> None:
        async def main() -> None:
            loop = asyncio.get_running_loop()

            def function(tx: CruxStore) -> object:
                return asyncio.run_coroutine_threadsafe(direct.aget("a"), loop).result(PATIENCE)

            assert await direct.amutate(function) is None
            assert await direct.aquery(function) is None
            async with direct.watch(function) as live:
                assert await live.anext(PATIENCE) is None

        asyncio.run(main())

    def test_one_failing_write_spares_those_sent_with_it(self, direct: CruxStore) -> None:
        async def main() -> list[object]:
            writes = [direct.aset(str(n), {}, if_version=n % 2) for n in range(600)]
            return list(await asyncio.gather(*writes, return_exceptions=True))

        assert [isinstance(r, Conflict) for r in asyncio.run(main())] == [False, True] * 300
        assert direct.count() == 300

    def test_many_waiting_streams_leave_room_for_other_calls(self, direct: CruxStore) -> None:
        async def main() -> None:
            watches = [direct.watch(CruxStore.count) for _ in range(50)]
            feeds = [await direct.achanges() for _ in range(50)]
            assert [await live.anext(PATIENCE) for live in watches] == [0] * 50
            counts = asyncio.gather(*[live.anext(PATIENCE) for live in watches])
            changes = asyncio.gather(*[feed.anext(PATIENCE) for feed in feeds])
            await asyncio.sleep(0)
            await direct.amutate(increment)
            assert await counts == [1] * 50
            assert [change.key for change in await changes] == ["n"] * 50

        asyncio.run(main())

    def test_a_cancelled_call_is_all_or_nothing_and_leaves_no_task(self, direct: CruxStore) -> None:
        async def main() -> None:
            for n in range(30):
                space = direct.namespace(str(n))
                tasks = [
                    asyncio.ensure_future(call)
                    for call in (
                        space.awrite([Set("a1", {}), Set("a2", {})]),
                        space.amutate(lambda tx: [tx.set("b1", {}), tx.set("b2", {})]),
                        space.aget("a1"),
                        space.alist(),
                    )
                ]
                await asyncio.sleep(n % 5 / 2000)
                for task in tasks:
                    task.cancel()
                for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                    assert not isinstance(outcome, Exception)
            await direct.aset("after", {})
            assert asyncio.all_tasks() == {asyncio.current_task()}

        asyncio.run(main())
        for n in range(30):
            found = "".join(keys(direct.namespace(str(n)).list()))
            assert found in ("", "a1a2", "b1b2", "a1a2b1b2")

    def test_a_wait_cancelled_while_the_function_runs_loses_no_result(
        self, direct: CruxStore
    ) -> None:
        entered, cancelled = threading.Event(), threading.Event()

        def function(tx: CruxStore) -> int:
            entered.set()
            cancelled.wait(PATIENCE)
            return tx.count()

        async def main() -> None:
            async with direct.watch(function) as live:
                waiting = asyncio.ensure_future(live.anext())
                await asyncio.to_thread(entered.wait, PATIENCE)
                waiting.cancel()
                cancelled.set()
                assert await live.anext(PATIENCE) == 0

        asyncio.run(main())

    def test_cancelled_waits_lose_no_change(self, direct: CruxStore) -> None:
        async def main() -> None:
            async with await direct.achanges() as feed:
                for n in range(20):
                    waiting = asyncio.ensure_future(feed.anext())
                    await direct.aset(str(n), {})
                    await asyncio.sleep(n % 4 / 4000)
                    change = await (feed.anext(PATIENCE) if waiting.cancel() else waiting)
                    assert change.key == str(n)

        asyncio.run(main())

    def test_a_cancelled_close_still_closes(self, direct: CruxStore) -> None:
        entered, cancelled = threading.Event(), threading.Event()

        def hold_up_close(tx: CruxStore) -> None:
            entered.set()
            cancelled.wait(PATIENCE)

        async def main() -> None:
            direct.defer(hold_up_close)
            closing = asyncio.ensure_future(direct.aclose())
            await asyncio.to_thread(entered.wait, PATIENCE)
            closing.cancel()
            cancelled.set()

        asyncio.run(main())
        with pytest.raises(Closed):
            direct.get("a")

    def test_a_function_that_raises_stop_iteration_fails_its_call(self, direct: CruxStore) -> None:
        async def main() -> None:
            await asyncio.wait_for(direct.aquery(lambda tx: next(tx.scan())), PATIENCE)

        with pytest.raises(RuntimeError):  # what asyncio makes of a StopIteration
            asyncio.run(main())

    def test_one_store_serves_several_loops_at_once(self, direct: CruxStore) -> None:
        async def main(worker: int) -> None:
            await asyncio.gather(*[direct.aset(f"{worker}/{n}", {}) for n in range(20)])

        together(4, lambda worker: asyncio.run(main(worker)))
        assert direct.count() == 80
