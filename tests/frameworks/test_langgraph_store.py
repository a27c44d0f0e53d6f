import asyncio
import dataclasses
import math
from datetime import UTC, datetime
from unittest.mock import patch
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import Embeddings
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.sqlite import SqliteStore
from pydantic import BaseModel

import crux
from crux.blocks import Facts
from crux.testing import ManualClock
from crux.transports.frameworks.langgraph import AsyncCruxLangGraphStore, CruxLangGraphStore, newest

KIM = ("users", "kim")


def letters(texts):
    return [[text.count(letter) for letter in "abc"] for text in texts]


def keys(items):
    return [item.key for item in items]


def test_an_item_is_an_ordinary_document(store, clock):
    items = CruxLangGraphStore(store)
    items.put(KIM, "prefs", {"theme": "dark"})
    created = store.now()
    clock.advance(5)
    items.put(KIM, "prefs", {"theme": "light"})
    item = items.get(KIM, "prefs")
    assert (item.namespace, item.key, item.value) == (KIM, "prefs", {"theme": "light"})
    assert (item.created_at, item.updated_at) == (created, store.now())
    assert store.namespace(*KIM).get("prefs").value == {"theme": "light"}
    items.delete(KIM, "prefs")
    assert items.get(KIM, "prefs") is None
    assert items.list_namespaces() == []


@pytest.mark.anyio
async def test_everything_can_be_awaited(store):
    items = CruxLangGraphStore(store)
    await asyncio.gather(*(items.aput(KIM, f"k{n}", {"n": n}) for n in range(5)))
    await items.adelete(KIM, "k4")
    assert (await items.aget(KIM, "k1")).value == {"n": 1}
    assert keys(await items.asearch(("users",), filter={"n": {"$gte": 2}})) == ["k2", "k3"]
    assert await items.alist_namespaces(prefix=("*", "kim")) == [KIM]


def test_a_read_renews_a_ttl_of_minutes(store, clock):
    items = CruxLangGraphStore(store, ttl={"default_ttl": 1})
    for key in "got", "awaited", "found", "peeked", "unread":
        items.put(KIM, key, {"name": key})
    items.put(KIM, "lasting", {}, ttl=None)
    written = items.get(KIM, "got")
    for _ in range(3):
        clock.advance(45)
        assert items.get(KIM, "got") == written
        assert asyncio.run(items.aget(KIM, "awaited"))
        assert items.search(KIM, filter={"name": "found"})[0].value == {"name": "found"}
        items.get(KIM, "peeked", refresh_ttl=False)
    assert keys(items.search(KIM, refresh_ttl=False)) == ["awaited", "found", "got", "lasting"]
    clock.advance(60)
    assert keys(items.search(KIM)) == ["lasting"]


def test_renewal_can_be_turned_off_and_a_spent_ttl_stores_nothing(local, clock):
    items = CruxLangGraphStore(local, ttl={"refresh_on_read": False})
    items.put(KIM, "a", {}, ttl=1)
    items.put(KIM, "b", {}, ttl=0)
    clock.advance(45)
    assert items.get(KIM, "a")
    assert keys(items.search(KIM)) == ["a"]
    clock.advance(15)
    assert items.get(KIM, "a") is None
    assert items.sweep_ttl() == 1


def test_a_renewal_never_undoes_a_newer_write(local, clock):
    def interfere(path, request):
        if request.name == "store.now":
            CruxLangGraphStore(local).put(KIM, "a", {"new": True})

    CruxLangGraphStore(local).put(KIM, "a", {}, ttl=1)
    clock.advance(30)
    assert CruxLangGraphStore(local.guarded(interfere)).get(KIM, "a").value == {}
    assert local.namespace(*KIM).get("a").expires_at is None


def test_a_search_of_everything_reaches_no_block_or_space(local, writer_and_reader):
    CruxLangGraphStore(writer_and_reader[0]).put(KIM, "private", {})
    Facts(local.namespace(*KIM)).add("Has a cat")
    items = CruxLangGraphStore(local, index={})
    assert items.search(()) == items.search((), query="cat") == items.list_namespaces() == []


def test_a_reader_needs_no_right_to_write(writer_and_reader, clock):
    writer, reader = map(CruxLangGraphStore, writer_and_reader)
    writer.batch([PutOp(KIM, f"{n:03}", {}, ttl=1) for n in range(150)])
    clock.advance(30)
    assert reader.get(KIM, "007")
    assert keys(reader.search(KIM, limit=2)) == ["000", "001"]
    with pytest.raises(crux.PermissionDenied):
        reader.put(KIM, "a", {})


def test_pages_follow_each_other_and_every_change(store, clock):
    items = CruxLangGraphStore(store)
    for part in range(3):
        clock.advance(1)
        items.batch([PutOp(("a", f"n{n % 2}"), f"{part}-{n:03}", {"n": n}) for n in range(140)])

    def paged(**options):
        pages = (items.search(("a",), limit=50, offset=at, **options) for at in range(0, 450, 50))
        return [key for page in pages for key in keys(page)]

    def expected(wanted=lambda n: True):
        numbers = sorted(filter(wanted, range(140)), key=lambda n: n % 2)
        return [f"{part}-{n:03}" for part in (2, 1, 0) for n in numbers]

    assert paged() == expected()
    assert paged(filter={"n": {"$gte": 20}}) == expected(lambda n: n >= 20)
    assert paged(filter={"n": 7}) == expected(lambda n: n == 7)
    items.search(("a",), limit=50, offset=100)
    items.put(("a",), "new", {}, ttl=1)
    assert keys(items.search(("a",), limit=50, offset=150)) == expected()[149:199]
    clock.advance(60)
    assert keys(items.search(("a",), limit=50, offset=200)) == expected()[200:250]


numbers, kinds = st.integers(0, 129), ["put", "put", "tie", "lease", "delete", "touch", "wait"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(kinds), numbers, numbers), min_size=10, max_size=20),
    st.sampled_from([None, {"kept": True}]),
)
def test_any_offset_is_right_in_any_order_and_after_any_change(steps, filter):
    clock = ManualClock()
    with crux.open(":memory:", clock=clock) as store, patch.multiple(newest, _FEW=4, _STRIDE=8):
        items = CruxLangGraphStore(store, ttl={"refresh_on_read": False})
        items.batch([PutOp(KIM, f"{n:03}", {"kept": n % 9 > 0}) for n in range(120)])
        for kind, number, offset in steps:
            clock.advance(0 if kind == "tie" else 1)
            key, ttl = f"{number:03}", 0.05 if kind == "lease" else None
            if kind in ("put", "tie", "lease"):
                items.put(KIM, key, {"kept": offset % 4 > 0}, ttl=ttl)
            elif kind == "delete":
                items.delete(KIM, key)
            elif kind == "touch":
                store.namespace(*KIM).touch(key, 2)
            docs = sorted(store.scan(filter=filter, deep=True), key=lambda doc: -doc.updated_ms)
            found = items.search(("users",), filter=filter, offset=offset, limit=5)
            assert keys(found) == keys(docs[offset : offset + 5])


def test_a_late_page_is_not_counted_out_again_after_a_write(open_store, clock):
    asked = []
    store = open_store(clock=clock).guarded(lambda path, request: asked.append(request.name))
    items = CruxLangGraphStore(store)
    items.batch([PutOp(KIM, f"{n:04}", {}) for n in range(3000)])
    assert keys(items.search(KIM, offset=2900, limit=1)) == ["2900"]
    clock.advance(1)
    items.batch([PutOp(KIM, "new", {}), PutOp(KIM, "2999", {}), PutOp(KIM, "0005", None)])
    asked.clear()
    assert keys(items.search(KIM, offset=2902, limit=1)) == ["2901"]
    assert asked.count("store.list") == 2


def test_a_batch_reads_first_and_writes_all_or_none(store):
    items = CruxLangGraphStore(store)
    puts = [PutOp(("a",), "k", {"n": 1}), PutOp(("b",), "k", {}), PutOp(("a",), "k", {"n": 2})]
    assert items.batch([*puts, GetOp(("a",), "k"), SearchOp(("a",))]) == [None] * 4 + [[]]
    with pytest.raises(crux.InvalidInput, match="nan"):
        items.batch([PutOp(("a",), "k", None), PutOp(("b",), "k", {"n": math.nan})])
    with pytest.raises(InvalidNamespaceError):
        items.batch([PutOp(("a",), "k", None), PutOp(("b.c",), "k", {})])
    assert items.get(("a",), "k").value == {"n": 2}


def test_values_take_what_langgraph_stores_do(local):
    @dataclasses.dataclass
    class Pet:
        born: datetime

    born, items = datetime(2020, 1, 2, tzinfo=UTC), CruxLangGraphStore(local, index={})
    items.put(KIM, "a", {"pet": Pet(born), "id": UUID(int=1)})
    plain = {"pet": {"born": "2020-01-02T00:00:00+00:00"}, "id": str(UUID(int=1))}
    assert items.search(KIM, filter={"pet": {"born": {"$gte": born}}})[0].value == plain


@pytest.mark.parametrize("ttl", [None, 5])
def test_a_model_is_a_value_and_what_is_no_json_is_named(local, ttl):
    class Note(BaseModel):
        text: str

    items = CruxLangGraphStore(local, index={}, ttl={"default_ttl": ttl})
    items.put(KIM, "a", Note(text="cat"), index="text")
    assert [hit.value for hit in items.search(KIM, query="cat")] == [{"text": "cat"}]
    endless = {"at": datetime.now(UTC)}
    endless |= {"a": endless, "b": endless}
    faults = [({1: "a", "1": "b"}, "keys must be strings"), ({"s": {1}}, "type set")]
    for value, cause in *faults, (5, "JSON object"), ("x", "JSON object"), (endless, "value"):
        for index in None, False:
            with pytest.raises(crux.InvalidInput, match=cause):
                items.put(KIM, "b", value, index=index)
    with pytest.raises(crux.InvalidInput, match="index must be a list"):
        items.put(KIM, "b", {}, index=True)
    assert keys(items.search(KIM)) == ["a"]


def test_filters_are_typed_and_name_an_unknown_operator(local):
    items = CruxLangGraphStore(local)
    with pytest.raises(ValueError, match=r"Unsupported operator: \$gtt"):
        items.search(KIM, filter={"n": {"$gtt": 1}})
    for n in 1, 20, "many", "30", True, None:
        items.put(KIM, repr(n), {"n": n})
    assert keys(items.search(KIM, filter={"n": {"$lt": 5}})) == ["1"]
    assert keys(items.search(KIM, filter={"n": {"$gt": 5, "$lt": math.inf}})) == ["20"]
    assert keys(items.search(KIM, filter={"n": {"$in": [True]}})) == ["True"]


def test_a_query_ranks_by_the_indexed_fields(store):
    items = CruxLangGraphStore(store, index={"dims": 3, "embed": letters, "fields": ["text"]})
    items.put(KIM, "a", {"text": "aaa", "other": "c"})
    items.put(KIM, "ab", {"text": "ab"})
    items.put(KIM, "tags", {"text": "a", "tags": ["b", "c"]}, index=["tags[*]"])
    items.put(KIM, "hidden", {"text": "a"}, index=False)
    items.put(KIM, "zero", {"text": "xyz"})
    items.put(("users", "kimberly"), "theirs", {"text": "a"})
    found = [(hit.key, round(hit.score, 2)) for hit in items.search(KIM, query="a")]
    assert found == [("a", 1), ("ab", 0.71), ("tags", 0)]
    assert keys(items.search(("users",), query="c", limit=1)) == ["tags"]
    assert keys(items.search(KIM, query="a", limit=1, offset=1)) == ["ab"]
    assert keys(items.search(KIM, query="a", limit=10**6, offset=1)) == ["ab", "tags"]
    assert keys(items.search(KIM, query="b", filter={"other": "c"})) == ["a"]
    assert len(items.search(KIM, query="xyz")) == 5
    items.put(KIM, "a", {"text": "aaa"}, index=False)
    assert keys(items.search(KIM, query="a")) == ["ab", "tags"]


def test_embedders_may_be_async_or_treat_queries_apart(local):
    class Reversing(Embeddings):
        embed_documents = staticmethod(letters)

        def embed_query(self, text):
            return letters([text])[0][::-1]

    async def awaited(texts):
        return letters(texts)

    items = CruxLangGraphStore(local, index={"dims": 3, "embed": awaited})
    items.put(KIM, "a", {"t": "a"})
    asyncio.run(items.aput(KIM, "c", {"t": "c"}))
    assert keys(asyncio.run(items.asearch(KIM, query="a"))) == ["a", "c"]
    reversing = CruxLangGraphStore(local, index={"dims": 3, "embed": Reversing()})
    assert keys(reversing.search(KIM, query="a")) == ["c", "a"]


def test_an_embedder_that_fails_stores_nothing(local):
    items = CruxLangGraphStore(local, index={"dims": 3, "embed": lambda texts: []})
    with pytest.raises(crux.InvalidInput, match="0 vectors for 1 texts"):
        items.put(KIM, "a", {"text": "a"})
    assert local.count(deep=True) == 0


def test_without_an_embedder_a_query_is_the_stores_own_search(store):
    items = CruxLangGraphStore(store, index={"fields": ["text"]})
    items.put(KIM, "pet", {"text": "My cats sleep all day"})
    items.put(KIM, "work", {"text": "The invoice is due"})
    assert keys(items.search(KIM, query="sleeping cat")) == ["pet"]
    assert len(CruxLangGraphStore(store).search(KIM, query="sleeping cat")) == 2


def test_a_graph_remembers_through_it(store):
    def note(state, runtime: Runtime):
        known = len(runtime.store.search(KIM))
        runtime.store.put(KIM, str(known), {"said": state["messages"][-1].text})
        return {"messages": [("ai", f"I knew {known}")]}

    builder = StateGraph(MessagesState).add_node(note).add_edge(START, "note")
    graph = builder.compile(store=CruxLangGraphStore(store))
    graph.invoke({"messages": ["Hello"]})
    assert asyncio.run(graph.ainvoke({"messages": ["Again"]}))["messages"][-1].text == "I knew 1"


def test_it_joins_a_transaction_and_a_watch():
    with crux.open(":memory:", clock=ManualClock()) as store:
        items = CruxLangGraphStore(store)
        items.batch([PutOp(KIM, f"{n:03}", {}, ttl=1) for n in range(101)])
        with store.watch(lambda tx: keys(CruxLangGraphStore(tx).search(KIM, limit=1))) as live:
            assert live.next(timeout=5) == ["000"]
            store.mutate(lambda tx: CruxLangGraphStore(tx).delete(KIM, "000"))
            assert live.next(timeout=5) == ["001"]


def test_programs_for_the_sqlite_stores_keep_their_set_up(path):
    with CruxLangGraphStore.from_conn_string(str(path), ttl={"default_ttl": 5}) as items:
        items.setup()
        items.start_ttl_sweeper().result()
        items.put(KIM, "a", {"n": 1})
        assert items.stop_ttl_sweeper()

    async def again():
        async with AsyncCruxLangGraphStore.from_conn_string(str(path)) as items:
            await items.setup()
            await items.start_ttl_sweeper()
            assert await items.sweep_ttl() == 0
            assert await items.stop_ttl_sweeper()
            return await items.aget(KIM, "a")

    assert asyncio.run(again()).value == {"n": 1}


def test_langgraphs_own_file_is_refused_with_the_way_to_import_it(path):
    with SqliteStore.from_conn_string(str(path)) as theirs:
        theirs.put(KIM, "a", {})
    opening = CruxLangGraphStore.from_conn_string(str(path))
    with pytest.raises(crux.Incompatible, match="crux import NEW_FILE"), opening:
        pass
