import json
import signal

import pytest

import crux


@pytest.fixture(params=["file", "server"])
def target(request, shell):
    if request.param == "file":
        crux.open(shell.folder / "app.db").close()
        return "app.db"
    shell.env |= dict.fromkeys(["CRUX_KEY", "CRUX_ADMIN_KEY"], "a-key-for-the-tests")
    return shell.serve()[1]


def test_set_get_list_and_delete(shell, target):
    place = "-n", "user/kim"
    made = shell.json("set", target, "a", '{"n": 1, "city": "北京"}', *place, "--ttl", "600")
    assert made["value"] == {"n": 1, "city": "北京"}
    assert made["_expiresAt"] == made["updated"] + 600_000
    assert shell.json("get", target, "a", "-n", '["user", "kim"]') == made
    shell.json("set", target, "b", "-", *place, stdin=b'\xef\xbb\xbf{"n": 2}\r\n')
    assert shell.json("set", target, "b", '{"m": 3}', "--patch", *place)["value"] == {
        "n": 2,
        "m": 3,
    }
    first = shell.json("list", target, *place, "--order-by=-n", "--limit", "1")
    rest = shell.json("list", target, *place, "--order-by=-n", "--cursor", first["cursor"])
    assert [doc["key"] for doc in first["docs"] + rest["docs"]] == ["b", "a"]
    assert shell.json("delete", target, *place, "--filter", '{"n": 2}') == {"deleted": 1}
    [doc] = shell.json("list", target, "--deep", "--all")["docs"]
    assert doc["namespace"] == ["user", "kim"]
    assert shell.json("delete", target, "a", "b", *place) == {"deleted": 1}
    assert "no document 'a'" in shell.refusal("get", target, "a", *place)


def test_watch_prints_a_line_for_each_result_and_stops_quietly(shell, target):
    watcher = shell.start("watch", target, "--filter", '{"done": false}')
    assert json.loads(watcher.stdout.readline())["docs"] == []
    shell.json("set", target, "a", '{"done": false}')
    assert json.loads(watcher.stdout.readline())["docs"][0]["key"] == "a"
    watcher.send_signal(signal.SIGINT)
    assert watcher.communicate()[1].strip() == b""


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["set", "app.db", "a", "{n: 1}"], "not JSON"),
        (["set", "app.db", "a", '{"n": NaN}'], "not JSON"),
        (["set", "app.db", "a", "[1]"], "Expected `object`"),
        (["set", "app.db", "a", '{"a":' * 5000 + "1" + "}" * 5000], "64"),
        (["set", "no/folder.db", "a", "{}"], "folder"),
        (["get", "app.db", "a"], "no store at"),
        (["list", "app.db", "--filter", "done"], "the filter"),
        (["delete", "app.db", "--filter", "{}"], "condition"),
        (["get", "redis://localhost", "a"], "cannot open redis://"),
        (["keys", "create", "app.db", "ui"], "--namespace"),
        (["keys", "create", "app.db", "ui", "-n", ""], "empty"),
        (["serve", "app.db", "--app", "missing:app"], "missing"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_gets_one_line_and_leaves_no_file(shell, args, cause):
    assert cause in shell.refusal(*args)
    assert list(shell.folder.iterdir()) == []


def test_a_terminal_gets_a_table_in_which_stored_text_stays_text(shell):
    hostile = "[bold]x[/bold] \x1b]0;title\x07 \x9b2J"
    with crux.open(shell.folder / "app.db") as store:
        store.set("a", {hostile: hostile})
        store.set("\x1b[2J", {})
    for command in ["list", "app.db"], ["get", "app.db", "a"]:
        shown = shell.terminal(*command)
        assert "─" in shown and "[bold]x[/bold]" in shown
        assert not any(code in shown for code in ("\x1b]0", "\x07", "\x9b", "\x1b[2J"))
    assert json.loads(shell.terminal("get", "app.db", "a", "--json"))["value"] == {hostile: hostile}
