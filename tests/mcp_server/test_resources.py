import base64
import warnings

import pytest
from mcp import MCPDeprecationWarning, MCPError

from crux import limits
from tests.mcp_server.conftest import HTTP, WAYS, native, on, space_key
from tests.server.conftest import eventually

pytestmark = pytest.mark.anyio

MEMORIES, BOARD, TASKS, FILES = (
    f"crux://{name}" for name in ("memories", "blackboard", "tasks", "workspace")
)
ALL = "blackboard,tasks,workspace"


@on(*WAYS)
async def test_each_resource_notifies_of_another_process_s_write(connect, site):
    space, report = native(site), f"{FILES}/outputs/my%20report.md"
    async with connect(blocks=ALL) as claude:
        await claude.follow(MEMORIES, BOARD, TASKS, report)
        note = space.add("Kim likes tea")
        assert await claude.updates_before(MEMORIES) == []
        assert [each["id"] for each in (await claude.read(MEMORIES))["memories"]] == [note.id]

        space.blackboard().patch(topic="tides")
        assert await claude.updates_before(BOARD) == []
        assert await claude.read(BOARD) == {"topic": "tides"}
        assert await claude.read(f"{BOARD}/topic") == "tides"

        task = space.tasks().add("Write it up")
        assert await claude.updates_before(TASKS) == []
        assert (await claude.read(TASKS))["counts"]["pending"] == 1
        assert (await claude.read(f"{TASKS}/{task.id}"))["title"] == "Write it up"

        space.workspace().write("/outputs/my report.md", "# Tides")
        assert await claude.updates_before(report) == []
        assert (await claude.client.read_resource(report)).contents[0].text == "# Tides"
        assert (await claude.read(FILES))["files"][0]["path"] == "/outputs/my report.md"

        await claude.follow(one := f"{MEMORIES}/{note.id}")
        space.forget(note.id)
        assert await claude.updates_before(one) in ([], [MEMORIES])
        with pytest.raises(MCPError, match="nothing at"):
            await claude.read(one)


async def test_only_what_was_asked_for_is_listed(connect):
    async with connect(blocks="workspace") as claude:
        listed = (await claude.client.list_resources()).resources
        templates = (await claude.client.list_resource_templates()).resource_templates
        assert [each.uri for each in listed] == [MEMORIES, FILES]
        assert [each.uri_template for each in templates] == [MEMORIES + "/{id}", FILES + "/{+path}"]
        for uri in TASKS, "memories", "file:///memories":
            with pytest.raises(MCPError, match="yours are crux://memories, crux://workspace"):
                await claude.read(uri)
        async with claude.client.listen(resource_subscriptions=[TASKS, FILES]) as stream:
            assert stream.honored.resource_subscriptions == [FILES]


async def test_a_long_list_holds_the_newest_and_goes_on_notifying(connect, site):
    space = native(site)
    for number in range(60):
        space.add(f"{number} " + "leaf " * 50)
    async with connect(max_tokens=1000) as claude:
        await claude.follow(MEMORIES)
        space.add("The latest")
        assert await claude.update() == MEMORIES
        [content] = (await claude.client.read_resource(MEMORIES)).contents
        assert "did not fit" in content.text and len(content.text) <= 3000
        assert (await claude.read(MEMORIES))["memories"][0]["memory"] == "The latest"


async def test_a_file_may_be_binary_but_not_huge_or_outside(connect, site):
    files = native(site).workspace()
    files.write("/outputs/a.png", b"\x89PNG\xff")
    files.write("/outputs/big", bytes(limits.MCP_MESSAGE_BYTES + 1))
    async with connect(blocks="workspace") as claude:
        [image] = (await claude.client.read_resource(f"{FILES}/outputs/a.png")).contents
        assert (base64.b64decode(image.blob), image.mime_type) == (b"\x89PNG\xff", "image/png")
        with pytest.raises(MCPError, match="use read_file_part"):
            await claude.read(f"{FILES}/outputs/big")
        with pytest.raises(MCPError) as caught:
            await claude.read(f"{FILES}/outputs/%2E%2E/%2E%2E/site.db")
        assert caught.value.data == {"code": "invalid_input"}


@on("http handshake")
async def test_unsubscribing_ends_the_notifications(connect, site):
    async with connect(blocks=ALL) as claude:
        await claude.follow(MEMORIES, MEMORIES, BOARD)
        with warnings.catch_warnings(action="ignore", category=MCPDeprecationWarning):
            await claude.client.unsubscribe_resource(MEMORIES)
        native(site).add("Kim likes tea")
        native(site).blackboard().patch(topic="tides")
        assert await claude.updates_before(BOARD) == []


@on(*HTTP)
async def test_subscriptions_are_bounded_and_end_with_their_client(connect, site, monkeypatch):
    monkeypatch.setattr(limits, "MCP_SUBSCRIPTIONS", 2)
    secret = space_key(site)[1]
    for _ in range(3):
        async with connect(key=secret, blocks=ALL) as claude:
            await claude.follow(MEMORIES, BOARD)
            with pytest.raises(MCPError, match="at most 2 subscriptions"):
                await claude.follow(TASKS)
        [line] = site.server._mcp._lines.values()
        eventually(lambda: not line._service.subscriptions._followers)  # noqa: B023


async def test_a_subscriber_that_is_shut_out_or_let_back_in_hears_of_it(connect, site):
    space = native(site)
    space.blackboard().patch(topic="tides")
    space.add("Kim likes tea")
    async with connect("claude", blocks=ALL) as claude:
        await claude.follow(MEMORIES, BOARD)
        space.detach("claude")
        assert {await claude.update(), await claude.update()} == {MEMORIES, BOARD}
        assert (await claude.read(MEMORIES))["memories"] == []
        with pytest.raises(MCPError, match="does not reach"):
            await claude.read(BOARD)
        space.attach("claude")
        assert {await claude.update(), await claude.update()} == {MEMORIES, BOARD}
