import asyncio
import threading
from datetime import timedelta
from uuid import UUID, uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, model_validator

import crux
from crux import InvalidInput
from crux.blocks import Authorship, Blackboard


class Finding(BaseModel):
    claim: str
    sure: bool = False


class Research(BaseModel):
    topic: str = ""
    rounds: int = Field(0, ge=0)
    findings: list[Finding] = []
    picks: list[str] = Field([], max_length=2)
    lead: str | None = None


def test_each_kind_of_write(store, drive):
    board = drive(Blackboard(store, schema=Research))
    assert board.get() == Research()
    board.patch(topic="bees")
    assert board.append("findings", Finding(claim="a")) == 1
    assert board.append("findings", {"claim": "b"}, {"claim": "c", "sure": True}) == 3
    assert (board.increment("rounds"), board.increment("rounds", 2)) == (1, 3)
    assert [board.compare_and_set("lead", None, who) for who in ("kim", "mei")] == [True, False]
    findings = [Finding(claim="a"), Finding(claim="b"), Finding(claim="c", sure=True)]
    assert board.get() == Research(topic="bees", rounds=3, findings=findings, lead="kim")
    assert board.field("findings") == findings
    assert board.update(lambda old: old.findings.reverse()).findings == findings[::-1]
    assert board.field("findings") == findings[::-1]
    board.reset("findings", "lead")
    assert board.get() == Research(topic="bees", rounds=3)
    assert board.clear() == 2


def test_it_records_who_wrote_each_field_and_when(store, clock):
    board, start = Blackboard(store, schema=Research, agent="planner"), store.now()
    board.patch(topic="bees", findings=[])
    clock.advance(60)
    board.by("reader").append("findings", {"claim": "a"})
    board.by("critic").update(lambda old: old.model_copy(update={"rounds": 1}))
    later = start + timedelta(minutes=1)
    assert board.authors() == {
        "topic": Authorship("planner", start),
        "findings": Authorship("reader", later),
        "rounds": Authorship("critic", later),
    }


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda board: board.patch(topic="new", rounds=-1), "rounds"),
        (lambda board: board.patch(topci="new"), "no field 'topci'"),
        (lambda board: board.increment("rounds", -5), "rounds"),
        (lambda board: board.increment("rounds", 0.5), "rounds"),
        (lambda board: board.increment("topic"), "topic holds 'bees'"),
        (lambda board: board.append("topic", "x"), "topic holds 'bees'"),
        (lambda board: board.append("findings", {"claim": "ok"}, {"sure": 1}), "findings.1.claim"),
        (lambda board: board.append("picks", "c"), "picks"),
        (lambda board: board.compare_and_set("topic", "bees", 5), "topic"),
        (lambda board: board.update(lambda old: {"rounds": "x"}), "rounds"),
    ],
)
def test_a_write_that_fails_the_schema_names_the_field_and_changes_nothing(local, write, named):
    board = Blackboard(local, schema=Research)
    board.patch(topic="bees", picks=["a", "b"], findings=[{"claim": "a"}])
    before = board.get()
    with pytest.raises(InvalidInput, match=named):
        write(board)
    assert board.get() == before


def test_rules_across_fields_hold_and_made_up_defaults_stay(local):
    class Budget(BaseModel):
        run: UUID = Field(default_factory=uuid4)
        most: int = 2
        costs: list[int] = []

        @model_validator(mode="after")
        def within(self):
            assert sum(self.costs) <= self.most, "over budget"
            return self

    board = Blackboard(local, schema=Budget)
    board.patch(most=5)
    run = board.get().run
    board.append("costs", 4)
    for write in lambda: board.append("costs", 2), lambda: board.reset("most"):
        with pytest.raises(InvalidInput, match="over budget"):
            write()
    assert board.get() == Budget(run=run, most=5, costs=[4])


def test_comparisons_are_typed(local):
    board = Blackboard(local)
    board.patch(n=1)
    assert [board.compare_and_set("n", old, 1) for old in (True, "1", 1.0)] == [False, False, True]
    assert board.update(lambda old: {"n": True}) == board.get() and board.field("n") is True


def test_16_workers_each_add_one_25_times(shared, race):
    store, opening = shared
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        from crux.blocks import Blackboard
        board = Blackboard({opening})

        def work(name):
            for n in range(25):
                board.increment("count")
                board.append("log", f"{{name}}/{{n}}")
            board.by(name).patch({{name: "done"}})

        ready()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, [f"{{args[0]}}.{{n}}" for n in range(4)]))
    """
    race(4, script)
    board = Blackboard(store).get()
    assert (board.pop("count"), len(set(board.pop("log"))), len(board)) == (400, 400, 16)


def test_a_field_is_watched_by_itself(store):
    board = Blackboard(store, schema=Research)
    with board.watch() as whole, board.watch_field("findings") as findings:
        assert (whole.next(30), findings.next(30)) == (Research(), [])
        board.patch(topic="bees")
        assert whole.next(30).topic == "bees"
        with pytest.raises(TimeoutError):
            findings.next(0.05)
        for count in 1, 2:
            board.append("findings", {"claim": "a"})
            assert len(findings.next(30)) == count


def test_an_agent_waits_for_a_condition(store):
    board = Blackboard(store, schema=Research)
    with pytest.raises(TimeoutError):
        board.wait_until(lambda now: now.rounds, timeout=0.05)
    worker = threading.Thread(target=lambda: [board.increment("rounds") for _ in range(5)])
    worker.start()
    assert board.wait_until(lambda now: now.rounds == 5, timeout=30).rounds == 5
    worker.join()

    async def meet():
        waiting = asyncio.create_task(board.await_until(lambda now: now.lead, timeout=30))
        await board.apatch(lead="kim")
        return await waiting

    assert asyncio.run(meet()).lead == "kim"


def test_a_model_sees_authors_and_the_end_of_a_long_list(local):
    board = Blackboard(local, agent="reader")
    read, write, append = board.tools()
    write.call({"changes": {"seen": list(range(2000))}})
    for n in range(2000, 2005):
        append.call({"field": "seen", "item": n})
    assert read.call() == {"seen (last 20 of 2005, by reader)": list(range(1985, 2005))}
    assert read.call({"field": "seen"}) == list(range(2005))
    assert "- seen (last 20 of 2005, by reader): [1985," in board.context().text


def test_more_than_a_page_of_fields_and_appends(local):
    board = Blackboard(local)
    board.patch({f"f{n}": n for n in range(1500)})
    local.mutate(lambda tx: [board.within(tx).append("log", n) for n in range(1500)])
    assert (len(board.get()), board.field("log")) == (1501, list(range(1500)))
    board.patch(log=[])
    assert local.count(deep=True, blocks=True) == 1501


NAMES = st.sampled_from(["a", "a/", "b"])
STEPS = st.tuples(st.sampled_from(["patch", "append", "reset", "drop"]), NAMES, st.integers(0, 3))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(STEPS, max_size=15))
def test_it_behaves_as_a_dict_of_lists(steps):
    with crux.open(":memory:") as store:
        board, model = Blackboard(store), {}
        for step, name, size in steps:
            items = list(range(size))
            if step == "patch":
                board.patch({name: items})
                model[name] = items
            elif step == "append":
                model[name] = model.get(name, []) + items
                assert board.append(name, *items) == len(model[name])
            elif step == "reset":
                board.reset(name)
                model.pop(name, None)
            else:
                board.update(lambda old, name=name: {k: v for k, v in old.items() if k != name})
                model.pop(name, None)
            assert board.get() == model
