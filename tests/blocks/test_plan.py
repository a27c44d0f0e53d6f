import random

import pytest

from crux import Conflict, InvalidInput, NotFound
from crux.blocks import Plan
from crux.testing.conformance.suite import PATIENCE


def test_every_version_is_kept(store, drive):
    plan = drive(Plan(store, author="planner"))
    assert plan.get() is None and plan.history() == []
    first = plan.set("Ship", ["Build"], if_version=0)
    second = plan.add_step("Test", reason="forgot")
    assert (second.version, second.author, second.reason) == (2, "planner", "forgot")
    assert plan.replace_step("Build", "Make").steps == ["Make", "Test"]
    assert plan.replace_step("Make", None).steps == ["Test"]
    assert plan.update(lambda steps: steps).version == 4
    assert plan.restore(1).steps == ["Build"]
    assert plan.get(1) == first and plan.get(6) is None
    assert [each.version for each in plan.history(limit=3, before=5)] == [4, 3, 2]


def test_a_refused_change_changes_nothing(local):
    plan = Plan(local)
    with pytest.raises(NotFound, match="no plan"):
        plan.add_step("a")
    only = plan.set("Ship", ["a"])
    for error, cause, call in [
        (Conflict, "version 1", lambda: plan.set("Other", if_version=0)),
        (InvalidInput, "must be a list", lambda: plan.set("Ship", "one step")),
        (InvalidInput, "must be a list", lambda: plan.update(lambda steps: steps.append("b"))),
        (InvalidInput, "function", lambda: plan.update(["b"])),
        (InvalidInput, "function", lambda: plan.update(None)),
        (InvalidInput, "step", lambda: plan.add_step("")),
        (InvalidInput, "limit", lambda: plan.history(limit=0)),
        (InvalidInput, "version", lambda: plan.get(0)),
        (NotFound, "no step", lambda: plan.replace_step("b", "c")),
        (NotFound, "no version", lambda: plan.restore(7)),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert plan.history() == [only]


def test_context_tools_and_watch(store):
    plan = Plan(store)
    tools = {tool.name: tool for tool in plan.tools()}
    with plan.watch() as live:
        assert live.next(PATIENCE) is None and plan.context().text == ""
        tools["write_plan"].call({"goal": "Ship", "steps": ["Build"], "based_on": 0})
        assert live.next(PATIENCE).goal == "Ship"
        tools["add_plan_step"].call({"step": "Test"})
        assert live.next(PATIENCE).version == 2
    with pytest.raises(Conflict):
        tools["write_plan"].call({"goal": "Ship", "steps": [], "based_on": 1})
    assert tools["read_plan"].call()["steps"] == ["Build", "Test"]
    assert "- Goal (version 2): Ship\n- 1. Build\n- 2. Test" in plan.context().text


def test_the_history_agrees_with_a_list(local):
    plan, chance, model = Plan(local), random.Random(1), [[]]
    plan.set("Ship")
    for _ in range(300):
        step, version = chance.choice("abc"), chance.randint(1, len(model))
        if chance.random() < 0.5:
            plan.add_step(step)
            steps = [*model[-1], step]
        else:
            plan.restore(version)
            steps = model[version - 1]
        model += [steps] * (steps != model[-1])
    assert [each.steps for each in plan.history(limit=1000)] == model[::-1]


def test_processes_lose_no_step(shared, race):
    store, opening = shared
    Plan(store).set("Ship")
    script = f"""
        from crux.blocks import Plan
        plan = Plan({opening})
        ready()
        for n in range(10):
            plan.add_step(f"{{args[0]}}.{{n}}")
    """
    race(3, script)
    final = Plan(store).get()
    assert final.version == 31 and len(set(final.steps)) == 30
