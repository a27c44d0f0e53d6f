from datetime import UTC, date, datetime
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_serializer, model_validator

from crux import InvalidInput, NotFound, UsageError
from crux.blocks import Blackboard, WorkingState


class Step(BaseModel):
    name: str
    due: datetime | None = None


class State(BaseModel):
    goal: str = "none yet"
    tries: int = Field(0, ge=0, description="How often it has been tried")
    steps: list[Step] = []


def test_defaults_stand_until_they_are_overwritten(store, drive):
    state = drive(WorkingState(store, schema=State))
    assert state.get() == State()
    assert state.patch(goal="ship") == State(goal="ship")
    step = Step(name="test", due=datetime(2026, 5, 8, tzinfo=UTC))
    assert state.patch({"steps": [step]}) == state.get() == State(goal="ship", steps=[step])
    assert state.set(State(tries=2)) == state.get() == State(tries=2)
    assert state.update(lambda old: old.steps.append(step)) == State(tries=2, steps=[step])
    state.clear()
    assert state.get() == State()


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda state: state.patch(tries=-1), "tries"),
        (lambda state: state.patch(goal="new", tries="many"), "tries"),
        (lambda state: state.patch(steps=[{"name": "a"}, {}]), "steps.1.name"),
        (lambda state: state.patch(gaol="typo"), "no field 'gaol'"),
        (lambda state: state.set({"gaol": "typo"}), "no field 'gaol'"),
        (lambda state: state.set(State.model_construct(tries=-1)), "tries"),
        (lambda state: state.set("text"), "expected a State"),
        (lambda state: state.update(lambda old: setattr(old, "goal", 5)), "goal"),
    ],
)
def test_a_value_that_fails_the_schema_names_the_field_and_changes_nothing(store, write, named):
    state = WorkingState(store, schema=State)
    before = state.patch(goal="ship", tries=1)
    with pytest.raises(InvalidInput, match=named):
        write(state)
    assert state.get() == before


def test_a_patch_is_checked_together_with_the_other_fields(local):
    class Span(BaseModel):
        start: int
        end: int

        @model_validator(mode="after")
        def in_order(self):
            assert self.start <= self.end, "it ends before it starts"
            return self

    state = WorkingState(local, schema=Span)
    with pytest.raises(NotFound, match="start, end"):
        state.get()
    assert state.context().text == ""
    state.patch(start=1, end=5)
    with pytest.raises(InvalidInput, match="ends before"):
        state.patch(start=9)


@pytest.mark.parametrize("kind", [WorkingState, Blackboard])
def test_what_is_stored_can_always_be_read_back(local, kind):
    def above_low(high, info):
        assert high >= info.data["low"], "below low"
        return high

    class Odd(BaseModel):
        note: str = None
        day: date | None = None
        low: int = 0
        high: Annotated[int, AfterValidator(above_low)] = 0

        @field_serializer("day")
        def in_words(self, day):
            return day and day.strftime("%d/%m/%Y")

    block = kind(local, schema=Odd)
    block.patch(high=5)
    block.update(lambda old: setattr(old, "low", 1))
    block.update(lambda old: {"day": date(2026, 5, 8)})
    with pytest.raises(InvalidInput, match="below low"):
        block.patch(low=50)
    assert block.get() == Odd(day=date(2026, 5, 8), low=1, high=5)


def test_a_schema_with_a_field_that_would_be_lost_is_refused(local):
    class Lossy(BaseModel):
        token: str = Field("", exclude=True)

    with pytest.raises(InvalidInput, match=r"Lossy\.token"):
        WorkingState(local, schema=Lossy)


def test_fields_of_a_newer_schema_survive_an_older_one(local):
    class Newer(State):
        owner: str = ""

    WorkingState(local, schema=Newer).patch(owner="kim")
    WorkingState(local, schema=State).patch(goal="ship")
    WorkingState(local, schema=State).update(lambda old: old.model_copy(update={"tries": 1}))
    assert WorkingState(local, schema=Newer).get() == Newer(goal="ship", tries=1, owner="kim")


def test_without_a_schema_any_object_will_do(local, clock):
    state = WorkingState(local, ttl=60)
    assert state.patch(a=1) | state.patch(b=[2]) == state.get() == {"a": 1, "b": [2]}
    with pytest.raises(InvalidInput, match="nan"):
        state.patch(a=float("nan"))
    with pytest.raises(UsageError, match="async"):
        state.update(lambda old: state.aset(old))
    with pytest.raises(UsageError, match="both changed"):
        state.update(lambda old: old.setdefault("c", {}))
    clock.advance(60)
    assert state.get() == {}


def test_processes_lose_no_update(shared, race):
    store, opening = shared
    script = f"""
        from crux.blocks import WorkingState
        state = WorkingState({opening})
        ready()
        for n in range(20):
            state.update(lambda old: old | {{"n": old.get("n", 0) + 1}})
            state.patch({{args[0]: n}})
    """
    race(3, script)
    assert WorkingState(store).get() == {"n": 60, "0": 19, "1": 19, "2": 19}


def test_it_is_watched_shown_and_offered_as_tools(store):
    state = WorkingState(store, schema=State)
    get, update = state.tools()
    changes = update.schema["$defs"]["State"]
    assert (changes["properties"]["tries"]["minimum"], changes.get("required")) == (0, None)
    with state.watch() as live:
        assert live.next(30) == State()
        update.call('{"changes": {"goal": "住在北京"}}')
        assert live.next(30) == State(goal="住在北京")
    with pytest.raises(InvalidInput, match=r"changes\.gaol"):
        update.call({"changes": {"gaol": "typo"}})
    assert get.call() == {"goal": "住在北京", "tries": 0, "steps": []}
    assert '- goal: "住在北京"\n- tries: 0' in state.context().text
