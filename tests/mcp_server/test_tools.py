import json
import re

import pytest

import crux
from crux.blocks.context import estimate
from crux.transports.mcp.settings import Settings
from tests.mcp_server.conftest import WAYS, native, on, space_key
from tests.test_docs import page

pytestmark = pytest.mark.anyio

READS = {"search_memory", "list_memories", "get_context", "explain_memory"}
WRITES = {"add_memory", "update_memory", "forget_memory", "share_memory", "rate_memory"}


@on(*WAYS)
async def test_two_assistants_share_a_space_and_correct_each_other(connect, site):
    async with connect("claude") as claude, connect("cursor") as cursor:
        added = await claude.add_memory(content="Kim lives in Oslo", title="Home", tags=["city"])
        assert (added["by"], added["visibility"], added["revision"]) == ("claude", "user", 1)
        id = added["id"]
        assert await cursor.search_memory(query="where Kim lives", tag="city") == [added]

        fixed = await cursor.update_memory(id=id, content="Kim lives in 北京", revision=1)
        assert (fixed["title"], fixed["by"], fixed["corrected_by"]) == ("Home", "claude", "cursor")
        late = await claude.refusal("update_memory", id=id, content="In Lima", revision=1)
        assert "is at revision 2" in late and "Read it again" in late
        assert "Home: Kim lives in 北京" in await claude.get_context(query="北京")
        assert native(site).contributions() == {"claude": 1}

        await cursor.rate_memory(id=id, useful=True)
        why = await claude.explain_memory(id=id, query="Kim")
        assert (why["writer"]["agent"], why["uses"], why["ranking"]["rank"]) == ("claude", 1, 1)

        own = await claude.add_memory(content="Kim is terse", private=True)
        assert await cursor.found("terse") == []
        await claude.share_memory(id=own["id"], visibility="user")
        listed = await cursor.list_memories(by="claude")
        assert [each["id"] for each in listed["memories"]] == [own["id"], id]

        assert await cursor.forget_memory(id=id) is True
        assert await claude.forget_memory(id=id) is False


@on(*WAYS)
async def test_the_blocks_are_there_when_asked_for(connect, site):
    async with connect("claude", blocks="blackboard,tasks,workspace") as claude:
        await claude.write_blackboard(changes={"topic": "tides"})
        await claude.add_task(title="Write it up")
        claim = await claude.claim_task()
        await claude.create_file(path="/outputs/tides.md", content="High at noon\n")
        await claude.edit_file(path="/outputs/tides.md", old="noon", new="one")
        await claude.complete_task(ticket=claim["ticket"], result="done")
        assert (await claude.read_file(path="/outputs/tides.md"))["text"] == "High at one"
    space = native(site)
    assert space.blackboard().authors()["topic"].by == "claude"
    assert [(task.state, task.worker) for task in space.tasks().list()] == [("completed", "claude")]
    assert space.workspace().stat("/outputs/tides.md").author == "claude"


async def test_the_tools_are_the_blocks_own_with_their_effects_as_annotations(connect, site):
    space = native(site)
    own = space.all_tools() + space.tasks().all_tools() + space.workspace().all_tools()
    async with connect() as plain, connect(blocks="tasks, workspace") as full:
        assert set(await plain.tools()) == READS | WRITES
        tools = await full.tools()
    assert {n: (t.description, t.input_schema) for n, t in tools.items()} == {
        each.name: (each.description, each.schema) for each in own
    }
    hints = {
        name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint)
        for name, tool in tools.items()
    }
    assert hints["search_memory"] == hints["read_file"] == (True, False)
    assert hints["add_memory"] == hints["claim_task"] == (False, False)
    assert hints["forget_memory"] == hints["delete_file"] == (False, True)
    assert {tool.annotations.open_world_hint for tool in tools.values()} == {False}


async def test_the_manual_lists_every_tool_and_setting(connect):
    rows = " ".join(re.findall(r"^\| (`[^|]*)\|", page("mcp.md"), re.M))
    async with connect() as claude:
        names = [*await claude.tools(), *Settings.__struct_fields__]
    assert [name for name in names if f"`{name}`" not in rows] == []


@pytest.mark.parametrize("by", ["key", "setting"])
async def test_a_reader_is_offered_nothing_that_writes(connect, site, by):
    options = {"key": space_key(site, permissions=["read"])[1]} if by == "key" else {"read_only": 1}
    async with connect(blocks="blackboard,tasks,workspace", **options) as reader:
        tools = await reader.tools()
        assert READS | {"read_file", "list_tasks", "read_blackboard"} <= set(tools)
        assert all(tool.annotations.read_only_hint for tool in tools.values())
        assert "There is no tool 'add_memory'" in await reader.refusal("add_memory", content="x")
        assert await reader.found("x") == []
    assert native(site).info() is None  # and reading made no space


async def test_correcting_another_takes_curate(connect, site):
    note = native(site).add("Kim likes tea")
    async with connect(key=space_key(site, permissions=["read", "write"])[1]) as other:
        told = await other.refusal("update_memory", id=note.id, content="Kim likes rum")
    assert "curate" in told and "Trying again will not help" in told
    assert native(site).get(note.id).content == "Kim likes tea"


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("remember", {}, "Yours are: search_memory, "),
        ("add_memory", {}, "content"),
        ("add_memory", {"content": " "}, "content"),
        ("add_memory", {"content": "x", "user": "lee"}, "user"),
        ("search_memory", {"query": "x", "limit": 0}, "limit"),
        ("get_context", {"max_tokens": -1}, "max_tokens"),
        ("list_memories", {"cursor": "nonsense"}, "cursor"),
        ("list_memories", {"cursor": "~x~é"}, "cursor"),
        ("list_memories", {"cursor": 3}, "cursor"),
        ("update_memory", {"id": "x", "content": "x"}, "Search or list"),
        ("share_memory", {"id": "x", "visibility": "world"}, "'user' or 'space'"),
        ("add_memory", {f"field{n}": n for n in range(5000)}, "bad arguments"),
    ],
)
async def test_a_mistake_comes_back_as_words_for_the_model(connect, tool, arguments, told):
    async with connect() as claude:
        message = await claude.refusal(tool, **arguments)
        assert told in message and len(message) < 1200
        assert (await claude.list_memories())["memories"] == []


async def test_arguments_are_read_as_hosts_and_models_send_them(connect):
    async with connect(blocks="blackboard,workspace") as claude:
        note = await claude.add_memory(content='["tea"]', tags='["drink"]', private=None)
        assert (note["memory"], note["tags"]) == ('["tea"]', ["drink"])
        assert await claude.search_memory(query="tea", tag="", limit=None) == [note]
        assert (await claude.list_memories(tag="", by="", cursor=""))["memories"] == [note]
        assert "tags" in await claude.refusal("add_memory", content="x", tags="drink")
        await claude.write_blackboard(changes='{"topic": ""}')
        await claude.append_to_blackboard(field="said", item="[1]")
        await claude.create_file(path="empty", content="")
        assert await claude.read("crux://blackboard") == {"topic": "", "said": ["[1]"]}


async def test_a_failing_embedder_stores_nothing_and_its_words_stay_in_the_log(
    connect, site, caplog
):
    def embed(texts):
        raise RuntimeError("the provider's key is sk-123")

    with crux.open(site.path, embed=embed) as site.store:
        async with connect() as claude:
            told = await claude.refusal("add_memory", content="Kim likes tea")
            assert (await claude.list_memories())["memories"] == []
        site.stop()
    assert "Nothing was changed" in told and "sk-123" not in told and "sk-123" in caplog.text


@pytest.mark.parametrize(
    ("name", "agent"),
    [(" Claude\n\0Desktop ", "Claude Desktop"), ("*", "assistant"), ("語" * 500, "語" * 60)],
)
async def test_any_name_of_a_client_makes_a_participant(connect, name, agent):
    async with connect(name) as claude:
        assert (await claude.add_memory(content="x"))["by"] == agent


async def test_a_search_keeps_its_best_whole_and_says_what_is_left_out(connect, site):
    contents = [f"tea {number} " + "leaf " * 100 for number in range(20)]
    notes = [native(site).add(content) for content in contents]
    huge = native(site).add("tea " * 2000)
    async with connect(max_tokens=1000) as claude:
        result = await claude.client.call_tool("search_memory", {"query": "tea", "limit": 50})
        whole = await claude.read(f"crux://memories/{huge.id}")
        context = await claude.whole("get_context", query="tea", max_tokens=100_000)
    kept, omitted = result.structured_content.values()
    best = [note.content for note in native(site).search("tea", limit=50) if note.id != huge.id]
    assert [each["memory"] for each in kept] == best[: len(kept)] != []
    assert f"last {len(notes) - len(kept)} item" in omitted and huge.id in omitted
    assert [json.loads(result.content[0].text), result.content[1].text] == [kept, omitted]
    assert estimate("".join(part.text for part in result.content)) <= 1000
    assert whole["memory"] == huge.content
    assert list(context) == ["result"] and 500 < estimate(context["result"]) <= 1000


async def test_paging_under_a_budget_misses_nothing_while_the_model_deletes(connect, site):
    space = native(site)
    ids = [
        space.add(f"{n} " + "leaf " * 60, visibility=("user", "space")[n % 2]).id for n in range(45)
    ]
    tasks = space.tasks().add_many({"title": "t" * 200} for _ in range(70))
    async with connect(max_tokens=1000, blocks="tasks") as claude:
        seen, page = [], {"cursor": None}
        while not seen or page["cursor"]:
            page = await claude.list_memories(cursor=page["cursor"])
            seen += [each["id"] for each in page["memories"]]
            await claude.forget_memory(id=page["memories"][0]["id"])
        assert seen == ids[::-1]
        seen, page = [], {"cursor": None}
        while not seen or page["cursor"]:
            page = await claude.list_tasks(cursor=page["cursor"])
            seen += [line.split()[0] for line in page["tasks"]]
        assert seen == [task.id for task in tasks]


def test_a_cursor_keeps_to_its_order(site):
    space = native(site)
    for content in "abc":
        space.add(content)
    with pytest.raises(crux.InvalidInput, match="other order"):
        space.list(cursor=space.list(limit=1, newest_first=True).cursor)


async def test_a_write_with_too_large_a_result_still_succeeds(connect, site):
    async with connect(max_tokens=1000) as claude:
        added = await claude.whole("add_memory", content="tea " * 5000)
    assert "the field 'memory'" in added["omitted"]
    assert native(site).get(added["result"]["id"]).content == "tea " * 5000
