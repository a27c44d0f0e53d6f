import os
import pty
import subprocess
from contextlib import suppress

import crux
from tests.transfer.conftest import contents, furnish


def test_a_store_that_is_being_served_moves_through_a_pipe_and_is_backed_up(shell):
    with crux.open(shell.folder / "app.db") as store:
        furnish(store)
        before = contents(store)
    _, url, _ = shell.serve()
    assert "use the file" in shell.refusal("export", url, "all.jsonl")
    piped = shell.start("export", "app.db", "-").communicate()[0]
    assert shell.json("import", "piped.db", "-", "--no-access-keys", stdin=piped)["blobs"] == 2
    assert shell.json("backup", "app.db", "copy.db")["documents"] == 3
    assert shell.json("check", "copy.db") == {"documents": 3, "blobs": 2, "problems": []}
    for name in "piped.db", "copy.db":
        with crux.open(shell.folder / name) as store:
            assert contents(store) == before
        assert (shell.folder / name).stat().st_mode & 0o077 == 0
    for file in shell.folder.glob("copy.db-blobs/*/*/*"):
        file.unlink()
    out, err = (process := shell.start("check", "copy.db")).communicate()
    assert (process.returncode, b"is missing" in out, b"damaged" in err) == (1, True, True)


def test_a_failed_import_leaves_no_file_and_its_advice_works(shell):
    (shell.folder / "a.csv").write_text("id;price;day\n007;1.234;1/2/2024\n")
    assert "--decimal" in shell.refusal("import", "app.db", "a.csv")
    assert os.listdir(shell.folder) == ["a.csv"]
    advice = "--decimal", ",", "--type", "day=dmy"
    assert "price (number)" in shell.terminal("import", "app.db", "a.csv", "-n", "shop", *advice)
    found = shell.json("get", "app.db", "007", "-n", "shop")["value"]
    assert found == {"id": "007", "price": 1234, "day": "2024-02-01"}


def test_a_table_between_a_title_and_totals_imports(shell):
    (shell.folder / "a.tsv").write_text('Sales\n\nid\tsize\na\t"XL" at least\nTotal\t1\n')
    told = shell.terminal("import", "app.db", "a.tsv", "--unquoted", "--last-line", "4")
    assert "Imported 1 document." in told and "Passed over 1 row above" in told


def test_a_terminal_gets_progress_bars_beside_what_goes_into_a_pipe(shell):
    with crux.open(shell.folder / "app.db") as store:
        store.set("a", {})
    ours, theirs = pty.openpty()
    shell.env["TERM"] = "xterm"
    process = shell.start("export", "app.db", "-", stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 65536):
            shown += chunk
    os.close(ours)
    assert b"Reading" in shown and b"100%" in shown
    assert process.communicate()[0].startswith(b'{"_cruxExport":1}\n')
