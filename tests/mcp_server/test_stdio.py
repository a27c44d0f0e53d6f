import asyncio
import json
import signal
import subprocess
import sys

import pytest

import crux
from crux.blocks import Principal, Spaces
from tests.mcp_server.conftest import assistant, by_stdio, on, space_key
from tests.mcp_server.test_http import HELLO, message
from tests.server.conftest import ADMIN

pytestmark = pytest.mark.anyio


async def test_from_any_folder_there_is_one_default_store_named_on_stderr(tmp_path):
    said = []
    for name in "claude", "cursor":
        (folder := tmp_path / name).mkdir()
        with (log := tmp_path / f"{name}.log").open("w") as errors:
            transport = by_stdio(cwd=folder, env={"HOME": str(tmp_path)}, errors=errors)
            async with assistant(transport, name) as client:
                await client.add_memory(content=f"{name} was here")
                found = await client.found("here was claude cursor")
        said.append(log.read_text())
        assert list(folder.iterdir()) == []
    assert found == ["claude was here", "cursor was here"]
    [path] = tmp_path.rglob("crux/memory.db")
    assert said == [f"Serving the space 'personal' of {path} over MCP\n"] * 2
    assert path.parent.stat().st_mode & 0o077 == 0


async def test_three_processes_make_one_new_file_at_once_and_lose_nothing(path):
    everyone = asyncio.Barrier(3)

    async def work(name):
        async with assistant(by_stdio(path, "--blocks", "blackboard,tasks"), name) as client:
            await client.follow("crux://tasks")
            await asyncio.gather(*(client.add_memory(content=f"{name} {n}") for n in range(30)))
            for number in range(10):
                await client.append_to_blackboard(field="log", item=f"{name} {number}")
            await everyone.wait()
            if name == "one":
                await client.add_task(title="The only task")
            await client.update()
            assert len(await client.search_memory(query="two three", limit=50)) == 50
            return await client.claim_task()

    claims = await asyncio.gather(*map(work, ["one", "two", "three"]))
    assert len([claim for claim in claims if claim]) == 1
    with crux.open(path) as store:
        space = Spaces(store, Principal("local", "me"))["personal"]
        assert space.contributions() == {"one": 30, "two": 30, "three": 30}
        assert len(set(space.blackboard().field("log"))) == 30


@on("stdio ws")
async def test_it_outlives_a_restart_of_its_server(connect, site):
    async with connect() as claude:
        await claude.follow("crux://memories")
        site.stop()
        Spaces(site.store, Principal("acme", "kim"))["personal"].add("Kim likes tea")
        assert site.running
        assert await claude.update() == "crux://memories"
        assert await claude.found("tea") == ["Kim likes tea"]


async def test_an_embedder_is_used_and_what_it_prints_stays_off_the_wire(tmp_path):
    (tmp_path / "drinks.py").write_text(
        "print('loading')\n"
        "def embed(texts):\n"
        "    print('embedding', flush=True)\n"
        "    return [[float('tea' in t or 'drink' in t), 0.1] for t in texts]\n"
    )
    with (log := tmp_path / "log").open("w") as errors:
        transport = by_stdio("app.db", "--embed", "drinks", cwd=tmp_path, errors=errors)
        async with assistant(transport) as claude:
            for content in "Kim has a dog", "Kim likes tea":
                await claude.add_memory(content=content)
            assert (await claude.search_memory(query="drink"))[0]["memory"] == "Kim likes tea"
    assert {"loading", "embedding", str(tmp_path / "app.db")} <= set(log.read_text().split())


@pytest.mark.parametrize("ending", ["end of input", "Ctrl-C"])
def test_it_survives_a_bad_line_and_ends_when_told(shell, ending):
    process = shell.start("mcp", "app.db", stdin=subprocess.PIPE)
    lines = "not JSON", json.dumps(message("initialize", HELLO))
    process.stdin.write("\r\n".join([*lines, ""]).encode())
    process.stdin.flush()
    while "result" not in (answer := json.loads(process.stdout.readline())):
        assert "error" in answer
    assert answer["result"]["capabilities"]["resources"]["subscribe"] is True
    process.send_signal(signal.SIGINT) if ending == "Ctrl-C" else process.stdin.close()
    assert process.wait() == (-signal.SIGINT if ending == "Ctrl-C" else 0)
    assert b"Traceback" not in process.stderr.read()


def test_a_mistake_in_the_command_is_named_and_makes_no_file(shell, site):
    assert "'blackboard'" in shell.refusal("mcp", "app.db", "--blocks", "files")
    assert "user" in shell.refusal("mcp", "app.db", "--user", "")
    assert "expected a path" in shell.refusal("mcp", "")
    assert not (shell.folder / "app.db").exists()
    url, secret = site.running.url, space_key(site)[1]
    assert "space key" in shell.refusal("mcp", url, "--key", ADMIN)
    assert "may not act as the user" in shell.refusal("mcp", url, "--key", secret, "--user", "lee")
    assert "--tenant" in shell.refusal("mcp", url, "--key", secret, "--tenant", "zenith")


def test_the_sdk_is_imported_only_when_it_is_used():
    script = (
        "import sys, crux.transports.cli; crux.Server(crux.open()); print('mcp' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
