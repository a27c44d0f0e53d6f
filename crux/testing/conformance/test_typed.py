"""Typed views: users' own types go in as they are, and are checked both ways."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from typing_extensions import TypedDict

from crux import CruxStore, InvalidInput, Patch, Set
from crux.testing.conformance.suite import PATIENCE, Suite, keys, present, read

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


class Note(BaseModel):
    text: str
    score: float = 0


class StrictEvent(BaseModel, strict=True):
    n: int
    at: datetime


@dataclass
class DataEvent:
    n: int
    at: datetime


class StructEvent(msgspec.Struct):
    n: int
    at: datetime


class DictEvent(TypedDict):
    n: int
    at: datetime


class User(BaseModel):
    model_config = ConfigDict(extra="forbid")
    full_name: str = Field(alias="fullName")


class TestTyped(Suite):
    @pytest.mark.parametrize("kind", [StrictEvent, DataEvent, StructEvent, DictEvent])
    def test_each_kind_of_type_is_checked_both_ways(self, store: CruxStore, kind: Any) -> None:
        events, event = store.typed(kind), kind(n=1, at=NOON)
        assert events.set("a", event).value == read(events, "a") == event
        assert read(store, "a") == {"n": 1, "at": "2027-01-01T12:00:00Z"}
        assert keys(events.list(filter={"at": {"$gte": NOON}})) == ["a"]
        with pytest.raises(InvalidInput, match=kind.__name__):
            events.set("a", {"n": "many", "at": NOON.isoformat()})
        assert read(events, "a") == event
        store.set("foreign", {"n": 1})
        with pytest.raises(InvalidInput, match=f"'foreign'.*{kind.__name__}"):
            events.get("foreign")

    def test_models_go_into_an_untyped_store_as_they_are(self, store: CruxStore) -> None:
        models = [StrictEvent(n=1, at=NOON), DataEvent(1, NOON), StructEvent(1, NOON)]
        stored = {"n": 1, "at": "2027-01-01T12:00:00Z"}
        assert [store.set("a", model).value for model in models] == [stored] * 3
        assert store.set("a", {"inner": models}).value == {"inner": [stored] * 3}

    def test_every_operation_of_a_view_gives_instances(self, store: CruxStore) -> None:
        notes, note = store.typed(Note).namespace("inner"), Note(text="hi")
        notes.set_many({"c": note})
        docs = [
            notes.set("a", {"text": "hi"}),
            notes.set_if_absent("b", note),
            notes.patch("a", {"score": 0}),
            notes.touch("a", 60),
            notes.get("c"),
            *notes.set_many_if_absent({"d": note}),
            *notes.patch_many({"c": {}}),
            *notes.write([Set("e", note), Patch("e", {})]),
            *notes.get_many(["a"]),
            *notes.list(limit=1).docs,
            *notes.scan("a"),
            notes.query(lambda tx: tx.get("a")),
            notes.mutate(lambda tx: tx.patch("a", {})),
        ]
        with notes.watch(lambda tx: tx.get("a")) as live, notes.watch_pages("a") as pages:
            docs += [live.next(PATIENCE), *pages.next(PATIENCE).docs]
        assert [present(doc).value for doc in docs] == [note] * 16

    def test_a_patch_that_breaks_the_schema_is_not_stored(self, store: CruxStore) -> None:
        notes = store.typed(Note)
        before = [notes.set(key, Note(text=key)) for key in "ab"]
        with pytest.raises(InvalidInput, match="score"):
            notes.patch_many({"a": {"score": 1}, "b": {"score": "high"}})
        with pytest.raises(InvalidInput, match="text"):
            notes.patch("a", {}, unset=["text"])

        def carry_on(tx: CruxStore[Note]) -> None:
            with pytest.raises(InvalidInput):
                tx.patch("a", {"text": None})

        notes.mutate(carry_on)
        assert notes.list().docs == before

    def test_set_stores_defaults_and_coercions_and_keeps_unknown_fields(
        self, store: CruxStore
    ) -> None:
        store.typed(Note).set_many({"a": {"text": "", "extra": 1}, "b": {"text": "", "score": "2"}})
        assert read(store, "a") == {"text": "", "score": 0, "extra": 1}
        assert keys(store.list(filter={"score": 2})) == ["b"]

    def test_filters_see_a_patched_field_as_the_view_does(self, store: CruxStore) -> None:
        notes = store.typed(Note)
        notes.set("a", Note(text=""))
        assert notes.patch("a", {"score": "2"}).value.score == 2
        assert keys(notes.list(filter={"score": 2})) == ["a"]

    def test_a_field_is_stored_once_under_its_alias(self, store: CruxStore) -> None:
        users = store.typed(User)
        for value in User(fullName="Kim"), {"fullName": "Kim"}, {"full_name": "Kim"}:
            assert users.set("a", value).value.full_name == "Kim"
            assert read(store, "a") == {"fullName": "Kim"}

    def test_a_patch_by_field_name_is_not_lost_to_the_alias(self, store: CruxStore) -> None:
        class Member(BaseModel):
            full_name: str = Field(alias="fullName")

        members = store.typed(Member)
        members.set("a", Member(fullName="Kim"))
        members.patch("a", {"full_name": "Lee"})
        assert read(members, "a").full_name == "Lee"

    def test_one_way_aliases_read_back(self, store: CruxStore) -> None:
        class Row(BaseModel):
            read: int = Field(default=0, validation_alias="in")
            written: int = Field(default=0, serialization_alias="out")

        row = Row.model_validate({"in": 1, "written": 2})
        store.typed(Row).set("a", row)
        assert read(store.typed(Row), "a") == row

    def test_what_a_model_would_lose_is_refused(self, store: CruxStore) -> None:
        class Login(BaseModel):
            password: SecretStr

        class Reading(msgspec.Struct):
            level: float

        for model, cause in [
            (Note(text="", score=float("nan")), "nan"),
            (Reading(float("inf")), "inf"),
            (Login(password=SecretStr("hunter2")), "secret"),
        ]:
            for view in store, store.typed(type(model)):
                with pytest.raises(InvalidInput, match=cause):
                    view.set("a", model)
        assert store.count() == 0

    def test_a_view_can_delete_what_it_cannot_read(self, store: CruxStore) -> None:
        store.set_many({"a": {"old": True}, "b": {"old": True}})
        assert store.typed(Note).delete("a")
        assert store.typed(Note).delete_many(filter={"old": True}) == 1

    def test_a_block_below_a_view_is_untyped(self, store: CruxStore) -> None:
        assert store.typed(Note).block("facts").set("a", {"n": 1}).value == {"n": 1}
