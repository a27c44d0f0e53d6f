import asyncio
import random
from contextlib import AsyncExitStack

import pytest
from mcp import MCPError

from crux.blocks import Principal, Spaces
from tests.mcp_server.conftest import HTTP, WAYS, assistant, by_http, native, on, space_key, url_of

pytestmark = pytest.mark.anyio

MEMORIES, BOARD = "crux://memories", "crux://blackboard"


@on(*WAYS)
async def test_two_customers_of_one_agent_never_hear_each_other(connect):
    options = {"space": "shop", "blocks": "blackboard,workspace"}
    async with connect("bot", **options) as kim, connect("bot", user="k_m", **options) as other:
        note = await kim.add_memory(content="My card ends in 4242", tags=["visibility:space"])
        await kim.write_blackboard(changes={"card": 4242, "owner": "k_m", "_expiresAt": 1})
        await kim.create_file(path="card.txt", content="4242")
        assert await other.found("card") == []
        assert (await other.list_memories())["memories"] == []
        assert await other.get_context(query="card") == ""
        assert await other.read(BOARD) == {}
        assert (await other.grep_files(pattern="4242"))["matches"] == []
        assert (await kim.read(BOARD))["card"] == 4242

        # An id that is another's gets the same answer as one that is nobody's.
        for tool, arguments in {
            "explain_memory": {},
            "update_memory": {"content": "x"},
            "rate_memory": {"useful": False},
            "share_memory": {"visibility": "space"},
        }.items():
            told = await other.refusal(tool, id=note["id"], **arguments)
            assert told.replace(note["id"], "x") == await other.refusal(tool, id="x", **arguments)
        assert await other.forget_memory(id=note["id"]) is False
        with pytest.raises(MCPError, match="there is nothing at"):
            await other.read(f"{MEMORIES}/{note['id']}")
        assert await kim.search_memory(query="card") == [note]


@on(*WAYS)
async def test_a_watcher_gets_no_frame_for_what_it_may_not_see(connect, site):
    other = native(site, "cursor")
    hidden = other.add("A private thought", visibility="private")
    async with connect("claude", blocks="blackboard") as claude:
        await claude.follow(MEMORIES, f"{MEMORIES}/{hidden.id}", BOARD)
        other.update(hidden.id, "Another thought")
        other.add("And one more", visibility="private")
        other.forget(hidden.id)
        Spaces(site.store, Principal("acme", "kimberly", "claude"))["personal"].add("Mine")
        Spaces(site.store, Principal("ACME", "kim", "claude"))["personal"].add("Ours")
        other.blackboard().patch(done=True)
        assert await claude.updates_before(BOARD) == []


@on(*HTTP, "stdio ws")
async def test_two_tenants_with_one_space_name_each_have_their_own(connect, site):
    async with connect(tenant="acme") as ours, connect(tenant="zenith") as theirs:
        await ours.follow(MEMORIES)
        await theirs.follow(MEMORIES)
        for each, content in (ours, "Our plan"), (theirs, "Their plan"):
            await each.add_memory(content=content)
        for each, content in (ours, "Our plan"), (theirs, "Their plan"):
            assert await each.update() == MEMORIES
            assert [m["memory"] for m in (await each.read(MEMORIES))["memories"]] == [content]
        Spaces(site.store, Principal("acme"))["personal"].delete("unwanted", cascade=True)
        assert (await ours.found("plan"), await theirs.found("plan")) == ([], ["Their plan"])


@on(*HTTP, "stdio ws")
async def test_a_key_that_may_read_nothing_gets_nothing(connect, site):
    native(site).add("Kim likes tea")
    async with connect(key=space_key(site, permissions=[])[1], blocks="tasks") as nobody:
        assert await nobody.tools() == {}
        assert (await nobody.client.list_resources()).resources == []
        assert "Yours are: none" in await nobody.refusal("search_memory", query="tea")
        with pytest.raises(MCPError, match="yours are none"):
            await nobody.read(MEMORIES)


async def test_a_forbidden_space_is_like_one_that_does_not_exist(connect, site):
    native(site).add("Kim likes tea")
    secret, answers = space_key(site, spaces=["work"])[1], []
    for space in "personal", "nonesuch":
        async with connect(key=secret, space=space, blocks="tasks") as claude:
            told = [
                await claude.found("tea"),
                await claude.read(MEMORIES),
                await claude.refusal("add_memory", content="x"),
                await claude.refusal("list_tasks"),
            ]
            answers.append(repr(told).replace(space, ""))
    assert answers[0] == answers[1] and "tea" not in answers[0]


@on("http", "stdio ws")
async def test_a_key_with_an_agent_is_that_agent_whatever_the_client_calls_itself(connect, site):
    native(site, "cursor").add("A private thought", visibility="private")
    async with connect("cursor", key=space_key(site, agent="claude")[1]) as claude:
        assert await claude.found("thought") == []
        assert (await claude.add_memory(content="x"))["by"] == "claude"


async def test_users_share_blocks_only_when_set_to(connect):
    options = {"blocks": "blackboard", "shared": "true"}
    async with connect(**options) as kim, connect(user="lee", **options) as lee:
        await kim.write_blackboard(changes={"topic": "tides"})
        assert await lee.read(BOARD) == {"topic": "tides"}


@on("stdio ws")
async def test_a_key_that_is_revoked_behind_stdio_stops(connect, site):
    key, secret = space_key(site)
    async with connect(key=secret) as claude:
        await claude.follow(MEMORIES)
        site.keys.revoke(key.id)
        assert "needs a new key" in await claude.refusal("add_memory", content="x")
        await claude.ended()
    assert native(site).list() == []


async def test_random_principals_see_and_change_only_what_a_model_allows(site):
    """All go through one key for each tenant, and at once, so nothing may linger from a call."""
    chance, notes = random.Random(1), {}
    keys = {tenant: space_key(site, tenant=tenant, user="*")[1] for tenant in ("org", "org:1")}

    def sees(who, note):
        reach = {"space": 1, "user": 2, "private": 3}[note["visibility"]]
        return who[:reach] == note["who"][:reach]

    async def check(who, client):
        listed = (await client.list_memories(limit=50))["memories"]
        wanted = {id: note["memory"] for id, note in notes.items() if sees(who, note)}
        assert {each["id"]: each["memory"] for each in listed} == wanted
        assert {e["id"] for e in await client.search_memory(query="note", limit=50)} == set(wanted)

    async with AsyncExitStack() as stack:
        clients = {
            (tenant, user, agent): await stack.enter_async_context(
                assistant(by_http(url_of(site.running), secret, user=user), agent)
            )
            for tenant, secret in keys.items()
            for user in ("kim", "%")
            for agent in ("a", "A")
        }
        for step in range(200):
            who, client = chance.choice(list(clients.items()))
            act = chance.choice(["add", "update", "forget", "share"]) if notes else "add"
            if act == "add":
                added = await client.add_memory(content=f"note {step}", private=step % 2 == 0)
                notes[added["id"]] = added | {"who": who}
                continue
            id, note = chance.choice(list(notes.items()))
            arguments = {"update": {"content": f"note {step}"}, "share": {"visibility": "space"}}
            result = await client.client.call_tool(
                f"{act}_memory", {"id": id, **arguments.get(act, {})}
            )
            done = not result.is_error and result.structured_content["result"]
            assert bool(done) == (sees(who, note) and (act != "share" or who[1] == note["who"][1]))
            if done:
                notes.pop(id) if act == "forget" else note.update(done)
            if step % 10 == 0:
                await asyncio.gather(*map(check, clients, clients.values()))
