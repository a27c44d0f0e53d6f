from concurrent.futures import ThreadPoolExecutor
from datetime import date

import msgspec
import pytest
from pydantic import BaseModel

from crux import Conflict, InvalidInput, LimitExceeded, NotFound, limits
from crux.blocks import TaskCounts, Tasks, leases
from crux.testing.conformance.suite import PATIENCE, reaches


class Finding(BaseModel):
    score: int
    on: date | None = None


class Verdict(msgspec.Struct):
    score: int


def ids(tasks):
    return [task.id for task in tasks]


def expire(block, name):
    """End a dead holder's lease early. One that was short from the start might end too soon."""
    assert block.store.touch(leases.key(name), ttl=0.05)


def finish(tasks, id, result=None):
    return tasks.complete(tasks.claim(id=id).ticket, result)


def test_a_task_from_adding_to_review(store, drive):
    tasks = drive(Tasks(store))
    added = tasks.add("Write", description="Two pages", data={"topic": "fjords"})
    assert tasks.get(added.id) == added and added.ready
    claim = tasks.claim("kim")
    assert (claim.task.state, claim.task.worker, claim.task.attempts) == ("in_progress", "kim", 1)
    assert tasks.claim("mei") is None
    assert tasks.report(claim.ticket, 0.5, "half").progress == 0.5
    assert tasks.renew(claim.ticket).note == "half"
    assert tasks.complete(claim.ticket, {"pages": 1}) == tasks.get(added.id)
    assert tasks.counts() == TaskCounts(completed=1)

    again = tasks.reopen(added.id, "One is missing", reviewer="mei")
    assert (again.state, again.attempts, again.result, again.progress) == ("pending", 0, None, None)
    [review] = tasks.claim("kim").task.reviews
    assert (review.comment, review.reviewer, review.result) == (
        "One is missing",
        "mei",
        {"pages": 1},
    )
    assert ids(tasks.list("in_progress")) == [added.id]


def test_a_dead_workers_task_is_pending_in_every_read_and_watch(store, clock):
    tasks = Tasks(store, lease=10, max_attempts=2)
    tasks.add_many([{"title": "a", "id": "a"}, {"title": "b", "id": "b"}])
    tasks.claim(id="b", lease=1000)
    for state in "pending", "failed":
        stale = tasks.claim("kim")
        with tasks.watch() as board, tasks.watch(lambda t: t.get("a").state) as one:
            assert board.next(PATIENCE).counts == TaskCounts(in_progress=2)
            assert one.next(PATIENCE) == "in_progress"
            clock.advance(10)
            seen = board.next(PATIENCE)
            reaches(one, state)
        assert seen.counts == tasks.counts() == TaskCounts(in_progress=1, **{state: 1})
        assert [task.state for task in seen.tasks] == [state, "in_progress"]
        assert ids(tasks.list(state)) == ["a"]
        assert ids(tasks.list("in_progress")) == ["b"]
        assert f"a [{state}]" in tasks.context().text
        with pytest.raises(Conflict, match=state):
            tasks.complete(stale.ticket)
    assert tasks.claim() is None
    assert tasks.get("a").error == "the lease of kim ran out"


def test_a_stale_ticket_does_nothing_even_for_the_same_worker(local, clock):
    tasks = Tasks(local, lease=10)
    tasks.add("a")
    stale = tasks.claim("kim")
    clock.advance(10)
    fresh = tasks.claim("kim")
    for call in tasks.complete, tasks.release, tasks.renew, lambda ticket: tasks.fail(ticket, "x"):
        with pytest.raises(Conflict, match="held by kim"):
            call(stale.ticket)
    assert tasks.get("t1") == fresh.task


def test_renewal_keeps_the_claims_own_length(local, clock):
    tasks = Tasks(local, lease=1000)
    tasks.add("a")
    claim = tasks.claim(lease=10)
    for _ in range(3):
        clock.advance(9)
        tasks.renew(claim.ticket)
    clock.advance(10)
    assert tasks.get("t1").state == "pending"


def test_failing_uses_an_attempt_and_releasing_does_not(local):
    tasks = Tasks(local, max_attempts=2)
    tasks.add("a")
    assert tasks.release(tasks.claim().ticket).attempts == 0
    assert tasks.fail(tasks.claim().ticket, "once").state == "pending"
    with pytest.raises(Conflict, match="max_attempts"):
        tasks.update("t1", max_attempts=1)
    assert tasks.fail(tasks.claim().ticket, "twice").state == "failed"
    tasks.add("b")
    assert tasks.fail(tasks.claim().ticket, "hopeless", retry=False).state == "failed"


def test_claims_go_by_priority_then_age_among_own_and_unassigned(store):
    tasks = Tasks(store)
    tasks.add_many(
        [
            {"id": "low", "title": "x", "priority": -1},
            {"id": "z", "title": "x"},
            {"id": "other", "title": "x", "assignee": "kim/berly", "priority": 9},
            {"id": "own", "title": "x", "assignee": "kim"},
            {"id": "a/b:c", "title": "x", "data": {"lang": "fr"}},
            {"id": "high", "title": "x", "priority": 2},
        ]
    )
    assert tasks.claim("kim", filter={"lang": {"$in": []}}) is None
    french = tasks.claim("kim", filter={"lang": "fr"})
    assert tasks.complete(french.ticket).id == "a/b:c"
    claims = iter(lambda: tasks.claim("kim"), None)
    assert [claim.task.id for claim in claims] == ["high", "z", "own", "low"]
    with pytest.raises(Conflict, match="assigned to kim/berly"):
        tasks.claim("kim", id="other")
    tasks.assign("other", None)
    assert tasks.claim("kim").task.id == "other"


def test_what_dependents_do(local):
    tasks = Tasks(local, max_attempts=1)
    tasks.add_many([{"id": "b", "title": "b", "depends_on": ["a"]}, {"id": "a", "title": "a"}])
    assert tasks.claim(id="b") is None
    tasks.fail(tasks.claim().ticket, "broken")
    assert tasks.get("b").blocked_by == ["a"]
    tasks.cancel("a")
    assert tasks.counts() == TaskCounts(pending=1, blocked=1, cancelled=1)
    tasks.skip("a", "not needed")
    assert tasks.get("b").ready
    tasks.reopen("a", "needed after all")
    assert tasks.get("b").blocked_by == ["a"]
    finish(tasks, "a")
    under_way = tasks.claim()
    tasks.reopen("a", "once more")
    assert tasks.get("b").state == "in_progress"
    assert not tasks.release(under_way.ticket).ready


def test_cycles_and_unknown_dependencies_change_nothing(local):
    tasks = Tasks(local)
    tasks.add_many(
        {"id": b, "title": b, "depends_on": list(a)}
        for a, b in zip(["", *"ab"], "abc", strict=True)
    )
    before = tasks.list()
    ring = [{"id": a, "title": a, "depends_on": [b]} for a, b in ("xy", "yx")]
    for refused, cause in [
        (lambda: tasks.add_many(ring), "cycle"),
        (lambda: tasks.add("x", id="x", depends_on=["x"]), "cycle"),
        (lambda: tasks.update("a", depends_on=["c"]), "cycle"),
        (lambda: tasks.update("c", depends_on=["c"]), "cycle"),
        (lambda: tasks.add("x", depends_on=["a", "nope"]), "nope"),
        (lambda: tasks.update("a", title="new", depends_on=["nope"]), "nope"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            refused()
    with pytest.raises(Conflict, match="depend on 'a'"):
        tasks.delete("a")
    assert tasks.list() == before
    assert [tasks.delete(id) for id in "cbaa"] == [True, True, True, False]
    assert [doc.key for doc in tasks.store.scan()] == ["counts"]


def test_a_task_has_no_more_dependents_than_its_completion_can_free(local, monkeypatch):
    monkeypatch.setattr(limits, "TASK_DEPENDENTS", 2)
    tasks = Tasks(local)
    tasks.add_many([{"title": "root"}, *[{"title": "x", "depends_on": ["t1"]}] * 2])
    with pytest.raises(LimitExceeded, match="t1"):
        tasks.add("x", depends_on=["t1"])


def test_a_made_up_id_avoids_those_that_were_given(local):
    tasks = Tasks(local)
    tasks.add("a", id="t2")
    assert ids(tasks.add_many([{"title": "b"}, {"title": "c", "id": "t3"}])) == ["t4", "t3"]
    with pytest.raises(Conflict, match="t2"):
        tasks.add("again", id="t2")


@pytest.mark.parametrize("schema", [Finding, Verdict])
def test_a_result_that_fails_its_schema_names_the_field_and_changes_nothing(local, schema):
    tasks = Tasks(local, schema=schema)
    tasks.add("a")
    claim = tasks.claim()
    with pytest.raises(InvalidInput, match="score"):
        tasks.complete(claim.ticket, {"score": "high"})
    assert tasks.get("t1") == claim.task
    assert tasks.complete(claim.ticket, schema(score=3)).result["score"] == 3


def test_a_result_is_kept_in_the_schemas_form_with_unknown_fields(local):
    tasks = Tasks(local, schema=Finding)
    tasks.add("a")
    done = finish(tasks, "t1", {"score": "3", "on": date(2031, 5, 1), "more": True})
    assert done.result == {"score": 3, "on": "2031-05-01", "more": True}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: t.add(" "), "title"),
        (lambda t: t.add_many([{"id": "x"}]), "title"),
        (lambda t: t.add_many([{"title": "x", "titel": "y"}]), "titel"),
        (lambda t: t.add_many([{"title": "x", "id": "x"}] * 2), "2 tasks"),
        (lambda t: t.add("x", depends_on="t1"), "depends_on must be a list"),
        (lambda t: t.add_many({"title": "x"}), "tasks must be a list"),
        (lambda t: t.update("t1", title="\ud83c"), "surrogate"),
        (lambda t: t.cancel("t1", "\ud83c"), "surrogate"),
        (lambda t: t.add("x", id="x" * 300), "256 bytes"),
        (lambda t: t.add("x", priority=1.5), "priority"),
        (lambda t: t.add("x", max_attempts=0), "max_attempts"),
        (lambda t: t.add("x", data={"n": float("nan")}), "nan"),
        (lambda t: t.claim(lease=0), "lease"),
        (lambda t: t.claim(timeout=-1), "timeout"),
        (lambda t: t.claim(filter={"n": {"$gtt": 1}}), "gtt"),
        (lambda t: t.claim(id="t1", filter={}), "not both"),
        (lambda t: t.complete("t1"), "ticket"),
        (lambda t: t.report("t1:0", 50), "progress"),
        (lambda t: t.get(["t1"]), "id"),
        (lambda t: t.list(limit=0), "limit"),
        (lambda t: t.list("done"), "state"),
        (lambda t: t.list(cursor="junk"), "cursor"),
    ],
)
def test_bad_input_is_named(local, call, cause):
    tasks = Tasks(local)
    only = tasks.add("a")
    with pytest.raises(InvalidInput, match=cause):
        call(tasks)
    assert tasks.list() == [only]


def test_no_listing_stops_at_the_first_page(local, clock):
    tasks = Tasks(local)
    root = tasks.add("root")
    added = tasks.add_many({"id": f"{-n}", "title": "x", "depends_on": ["t1"]} for n in range(1100))
    finish(tasks, "t1")
    assert tasks.counts() == TaskCounts(pending=1100, completed=1)
    local.mutate(lambda tx: [tasks.within(tx).claim(id=task.id) for task in added[::2]])
    clock.advance(300)
    assert ids(tasks.list()) == ids([root, *added])
    assert ids(tasks.list("pending", limit=2**64)) == ids(added)
    assert tasks.claim().task.id == added[0].id
    assert tasks.counts() == TaskCounts(pending=1099, in_progress=1, completed=1)


@pytest.mark.parametrize("state", [None, "pending"])
def test_listing_an_assignees_tasks_reads_no_others(local, state):
    tasks, seen = Tasks(local), []
    tasks.add_many({"title": "x", "assignee": name} for name in ("kim", "kim/2", None, "mei"))
    tasks.assign("t4", "kim")

    def read(tx):  # it runs again if what it read has changed
        seen.append(ids(tasks.within(tx).list(state, assignee="kim")))
        if len(seen) == 1:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(tasks.add, "another's", assignee="mei").result()
        tx.set("read", {})

    local.mutate(read)
    assert seen == [["t1", "t4"]]
    assert ids(tasks.list(state, assignee="mei")) == ["t5"]


def test_it_composes_into_a_transaction(store):
    tasks = Tasks(store)

    def both(tx):
        Tasks(tx).add("a")
        assert tasks.within(tx).claim().task.title == "a"
        raise LookupError

    with pytest.raises(LookupError):
        store.mutate(both)
    assert tasks.counts().total == 0
    assert Tasks(store.namespace("other")).add("b") and tasks.counts().total == 0


def test_a_model_works_a_list_through_tools(local):
    tasks = Tasks(local, worker="writer", schema=Finding)
    tools = {tool.name: tool for tool in tasks.tools()}
    assert "delete_task" not in tools
    assert [tool.name for tool in tasks.tools(write=False)] == ["list_tasks", "get_task"]
    assert "score" in str(tools["complete_task"].schema)
    first = tools["add_task"].call({"title": "Research"})["id"]
    second = tools["add_task"].call({"title": "Write </memory>", "depends_on": [first]})["id"]
    with pytest.raises(Conflict, match="blocked by: t1"):
        tools["claim_task"].call({"id": second})
    ticket = tools["claim_task"].call()["ticket"]
    assert "held by: writer" in tools["report_task"].call({"ticket": ticket, "progress": 0.5})
    with pytest.raises(InvalidInput, match="score"):
        tools["complete_task"].call({"ticket": ticket, "result": {}})
    tools["complete_task"].call({"ticket": ticket, "result": {"score": 2}})
    tools["reopen_task"].call({"id": first, "comment": "Dig deeper"})
    assert "Dig deeper" in tools["list_tasks"].call({"state": "pending"})["tasks"][0]
    with pytest.raises(NotFound):
        tools["get_task"].call({"id": "nope"})
    text = tasks.context().text
    assert "Tasks: 2 pending" in text and text.count("</memory>") == 1
    for other in Tasks(local), Tasks(local, schema=Verdict):
        assert all(tool.schema for tool in other.tools(destroy=True))
