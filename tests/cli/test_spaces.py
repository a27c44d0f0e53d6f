import zipfile

import crux
from crux.blocks import Principal, Spaces


def test_a_space_from_its_making_to_its_end(shell):
    shell.env["CRUX_TENANT"] = "acme"

    def spaces(command, *args):
        return shell.json("spaces", command, "app.db", *args)

    assert spaces("create", "shop", "--label", "team", "--ttl", "900")["ttl"] == 900
    assert spaces("attach", "shop", "bot", "--read-only")["participants"] == {"bot": "read"}
    spaces("call", "space.add", '{"space": "shop", "content": "Likes tea"}', "--user", "kim")
    assert [found["content"] for found in spaces("search", "tea", "--user", "kim")] == ["Likes tea"]
    assert spaces("show", "shop")["stats"]["notes"] == 1
    assert spaces("archive", "shop", "--reason", "over")["state"] == "archived"
    assert spaces("export", "shop", "shop.zip") == {"documents": 1}
    assert b"Likes tea" in zipfile.ZipFile(shell.folder / "shop.zip").read("documents.jsonl")
    assert "would go" in shell.terminal("spaces", "erase-user", "app.db", "kim", "--dry-run")
    assert "cascade" in shell.refusal("spaces", "delete", "app.db", "shop", "--reason", "over")
    assert spaces("erase-user", "kim")["counts"]["notes"] == 1
    assert "no space 'shpo'" in shell.refusal("spaces", "attach", "app.db", "shpo", "bot")
    spaces("delete", "shop", "--reason", "over")
    assert spaces("list") == []


def test_rules_and_webhooks(shell):
    with crux.open(shell.folder / "app.db") as store:
        for name in "ab":
            Spaces(store, Principal("acme"))[name].add("Use [bold]UTC\x1b[2J")
    assert "--tenant" in shell.refusal("spaces", "rules", "list", "app.db")
    shell.env["CRUX_TENANT"] = "acme"
    [rule] = shell.json("spaces", "rules", "consolidate", "app.db")
    assert shell.json("spaces", "rules", "approve", "app.db", rule["id"], "--floor")["floor"]
    assert "Use [bold]UTC\\u001b[2J" in shell.terminal("spaces", "rules", "list", "app.db")
    hook = shell.json("spaces", "webhooks", "add", "app.db", "https://hooks.invalid")
    assert hook["secret"].startswith("whsec_")
    assert shell.json("spaces", "webhooks", "remove", "app.db", hook["id"])


def test_a_space_key_brings_its_own_principal(shell):
    rights = "--tenant", "acme", "--user", "kim", "-p", "read", "-p", "write", "--space", "shop"
    shell.env["CRUX_KEY"] = shell.json("keys", "create", "app.db", "kim", *rights)["secret"]
    assert "acme, user kim, in shop" in shell.terminal("keys", "list", "app.db")
    _, url, _ = shell.serve()
    note = shell.json("spaces", "call", url, "space.add", '{"space": "shop", "content": "x"}')
    assert note["user"] == "kim"
    assert "may not act as" in shell.refusal("spaces", "list", url, "--user", "lee")
