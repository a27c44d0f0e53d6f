import signal

MODELS = """
from crux import Embedder
from crux.testing import WordEmbedder

first = Embedder(WordEmbedder(synonyms={"cat": "kitten"}), name="first")
second = Embedder(WordEmbedder(32, synonyms={"cat": "kitten"}), name="second")
"""


def fill(shell, store, *options):
    for key, text in ("pet", "a sleepy kitten"), ("money", "the [red]invoice"):
        shell.json("set", store, key, f'{{"text": "{text}"}}', "--text", text, *options)


def found(shell, *args):
    return [hit["key"] for hit in shell.json("search", *args)]


def test_keyword_search_needs_no_model_and_shows_a_table(shell):
    fill(shell, "app.db")
    assert found(shell, "app.db", "kittens") == ["pet"]
    assert found(shell, "app.db", "kittens", "--filter", '{"text": "other"}') == []
    table = shell.terminal("search", "app.db", "invoices", "--explain")
    assert "score" in table and "invoic 0." in table and "[red]invoice" in table
    assert "stored with a text" in " ".join(shell.terminal("search", "app.db", "cat").split())
    assert "needs a text" in shell.refusal("search", "app.db")
    assert "no store" in shell.refusal("search", "missing.db", "cat")


def test_reembed_fills_in_and_the_store_remembers_the_local_model(shell):
    fill(shell, "app.db")
    assert "embed=" in shell.refusal("reembed", "app.db")
    reembed = shell.start("reembed", "app.db", "--embed", "local")  # it may show a download
    assert reembed.communicate()[0] == b'{"embedded":2}\n'
    assert found(shell, "app.db", "payment", "--limit", "1") == ["money"]


def test_a_server_embeds_for_its_clients_and_changes_over(shell):
    (shell.folder / "models.py").write_text(MODELS)
    shell.env |= dict.fromkeys(["CRUX_ADMIN_KEY", "CRUX_KEY"], "a-key-of-16-characters")
    fill(shell, "app.db", "--embed", "models:first")
    server, url, _ = shell.serve("--embed", "models:second")
    refusal = shell.refusal("search", url, "cat")
    assert "'first'" in refusal and "'second'" in refusal
    assert shell.json("reembed", url) == {"embedded": 2}
    assert found(shell, url, "cat", "--limit", "1") == ["pet"]
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0
