import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pydantic
import pytest

import crux
from tests.server.conftest import PATIENCE


class Task(pydantic.BaseModel):
    title: str
    done: bool = False


@pytest.fixture
def site(site):
    app = site.app

    @app.query
    def open_tasks(ctx, project: str) -> list[Task]:
        tasks = ctx.store.namespace(project).typed(Task)
        return [doc.value for doc in tasks.scan(filter={"done": False})]

    @app.mutation
    def add_task(ctx, project: str, task: Task) -> int:
        tasks = ctx.store.namespace(project)
        tasks.set(f"{tasks.count():04}", task)
        if task.title == "forbidden":
            raise crux.InvalidInput("that title is not allowed")
        return tasks.count()

    @app.query
    def mine(ctx) -> int:
        return ctx.store.namespace(ctx.principal.name).count()

    @app.action
    async def import_task(ctx, title: str) -> str:
        await asyncio.sleep(0)
        return (await ctx.store.namespace("p").aset(title, Task(title=title))).key

    @app.action
    def crash(ctx):
        raise ValueError("the database password is hunter2")

    @app.query
    def sneaky(ctx):
        ctx.store.set("a", {})

    @app.query
    def echo(ctx, json: datetime, function: int = 3):
        return {"at": json, "function": function}

    return site


def test_a_subscriber_follows_a_named_query(site):
    client = site.client()
    with client.subscribe("open_tasks", project="p") as live:
        assert live.next() == []
        assert site.client().call("add_task", project="p", task=Task(title="a")) == 1
        assert live.next(PATIENCE) == [{"title": "a", "done": False}]
        site.store.namespace("p").patch("0000", {"done": True})
        assert live.next(PATIENCE) == []


def test_named_queries_compose_with_reads_in_one_watch(site):
    client = site.client()
    both = lambda tx: (len(tx.call("open_tasks", project="p")), tx.namespace("p").count())  # noqa: E731
    with client.watch(both) as live:
        assert live.next() == (0, 0)
        client.call("add_task", project="p", task={"title": "a"})
        assert live.next(0) == (1, 1)


def test_concurrent_mutations_lose_nothing(site):
    client = site.client()
    with ThreadPoolExecutor(8) as threads:
        add = lambda _: client.call("add_task", project="p", task={"title": "t"})  # noqa: E731
        assert sorted(threads.map(add, range(40))) == list(range(1, 41))


def test_a_mutation_that_raises_writes_nothing_and_its_error_arrives(site):
    with pytest.raises(crux.InvalidInput, match="that title is not allowed"):
        site.client().call("add_task", project="p", task={"title": "forbidden"})
    assert site.store.count(deep=True) == 0


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ({"project": "p"}, "task: Field required"),
        ({"project": "p", "task": {"title": 1}}, "task.title"),
        ({"project": "p", "task": {"title": "a"}, "extra": 1}, "extra"),
    ],
)
def test_bad_arguments_are_named(site, args, named):
    with pytest.raises(crux.InvalidInput, match=named):
        site.client().call("add_task", **args)


def test_arguments_may_have_any_name_a_default_and_a_rich_type(site):
    at = datetime(2027, 1, 2, tzinfo=UTC)
    assert site.client().call("echo", json=at) == {"at": "2027-01-02T00:00:00Z", "function": 3}


def test_an_async_action_uses_the_store(site):
    assert asyncio.run(site.client().acall("import_task", title="a")) == "a"
    assert site.store.namespace("p").get("a")


def test_an_unexpected_error_reaches_the_log_and_not_the_client(site, caplog):
    with pytest.raises(crux.FunctionFailed, match="crash raised ValueError") as caught:
        site.client().call("crash")
    assert "hunter2" not in str(caught.value)
    assert "hunter2" in caplog.text


def test_a_query_cannot_write_and_only_a_query_can_be_watched(site):
    client = site.client()
    with pytest.raises(crux.UsageError, match="read-only"):
        client.call("sneaky")
    with pytest.raises(crux.UsageError, match="read-only"):
        client.mutate(lambda tx: tx.call("sneaky"))
    with pytest.raises(crux.UsageError, match="is no query"):
        client.subscribe("add_task", project="p", task={"title": "a"}).next()
    with pytest.raises(crux.UsageError, match="only a query"):
        client.mutate(lambda tx: tx.call("import_task", title="a"))
    assert site.store.count(deep=True) == 0


def test_two_keys_with_one_query_and_the_same_arguments_get_their_own_results(site):
    site.store.namespace("acme").set("a", {})
    acme, zeta = (site.client(site.key(n, functions=["mine"])) for n in ("acme", "zeta"))
    with acme.subscribe("mine") as first, zeta.subscribe("mine") as second:
        assert (first.next(), second.next()) == (1, 0)
        site.store.namespace("zeta").set_many({"a": {}, "b": {}})
        assert second.next(PATIENCE) == 2


def test_a_key_calls_only_its_functions_and_cannot_tell_which_exist(site):
    client = site.client(site.key(functions=["open_tasks"]))
    assert client.call("open_tasks", project="p") == []
    refusals = []
    for name in "add_task", "no_such":
        with pytest.raises(crux.PermissionDenied) as caught:
            client.call(name)
        refusals.append(str(caught.value).replace(name, ""))
    assert refusals[0] == refusals[1]
    with pytest.raises(crux.NotFound, match="no_such"):
        site.client().call("no_such")


def test_a_keys_namespaces_confine_the_functions_it_calls(site):
    client = site.client(site.key(namespaces=[("p",)], functions=["*"]))
    assert client.call("add_task", project="p", task={"title": "a"}) == 1
    with pytest.raises(crux.PermissionDenied):
        client.call("open_tasks", project="other")


def test_a_read_only_key_calls_queries_only(site):
    client = site.client(site.key(functions=["*"], read_only=True))
    assert client.call("open_tasks", project="p") == []
    for name, args in ("add_task", {"project": "p", "task": {"title": "a"}}), ("crash", {}):
        with pytest.raises(crux.PermissionDenied, match="read-only"):
            client.call(name, **args)


def test_a_slow_action_holds_up_nothing_else(site):
    release = threading.Event()

    @site.app.action
    def slow(ctx):
        return release.wait(PATIENCE)

    client = site.client()
    with ThreadPoolExecutor(50) as threads:
        waiting = [threads.submit(client.call, "slow") for _ in range(50)]
        assert client.call("add_task", project="p", task={"title": "a"}) == 1
        release.set()
        assert all(future.result() for future in waiting)


def test_a_bad_definition_is_refused_where_it_is_made():
    app = crux.App()

    async def later(ctx): ...
    def loose(ctx, **anything): ...
    def fine(ctx): ...

    app.query(fine)
    for function, cause in (later, "async"), (loose, "named arguments"), (fine, "already"):
        with pytest.raises(crux.UsageError, match=cause):
            app.mutation(function)


def test_a_local_store_says_that_it_has_no_functions(site):
    with pytest.raises(crux.UsageError, match="server"):
        site.store.call("open_tasks", project="p")
