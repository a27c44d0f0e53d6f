"""Edits, lines, grep, diffs, and what a model is given."""

import difflib
import random

import pytest

import crux
from crux import limits
from crux.blocks import Mount, Workspace
from crux.blocks.workspace import Lines, Match

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def files(local):
    return Workspace(local)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\r\nb\r\nc", "c", "c\nd", b"a\r\nb\r\nc\r\nd"),
        (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
        (b"a\r\nb\r\nc", "b\n", "", b"a\r\nc"),
        (b"a\r\nb\r\nc", "a\r\n", "a\n", b"a\nb\r\nc"),
        (b"a\nb\r\nc\n", "a", "1\n2", b"1\n2\nb\r\nc\n"),
        (b"a\nb\r\nc\n", "b", "1\n2", b"a\n1\r\n2\r\nc\n"),
        (BOM + b"a\rb\x0c\n", "a", "é\\1", BOM + "é\\1".encode() + b"\rb\x0c\n"),
    ],
)
def test_an_edit_changes_no_other_byte(files, before, old, new, after):
    files.write("a", before)
    files.edit("a", old, new)
    assert files.read_bytes("a") == after == files.read_text("a").encode()


def test_an_edit_that_is_unclear_or_too_large_changes_nothing(files, monkeypatch):
    files.write("a", "aaa\r\nb\nb\r\n")
    for old, lines in ("aa", "1 and 1"), ("b\n", "2 and 3"):
        with pytest.raises(crux.Conflict, match=f"lines {lines}"):
            files.edit("a", old, "x")
    with pytest.raises(crux.NotFound, match="does not contain"):
        files.edit("a", "c", "x")
    with pytest.raises(crux.LimitExceeded):
        files.edit("a", "a", "x" * 6_000_000, replace_all=True)
    assert files.edit("a", "b\n", "c\n", replace_all=True).version == 2
    assert files.read_bytes("a") == b"aaa\r\nc\nc\r\n"
    monkeypatch.setattr(limits, "EDIT_BYTES", 5)
    with pytest.raises(crux.LimitExceeded, match="an edit takes up to 5"):
        files.edit("a", "aaa", "")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_by_name_and_left_alone(files, encoding):
    files.write_many({"a": (data := "café".encode(encoding)), "b": "café"})
    calls = files.read_lines, files.diff, lambda p: files.edit(p, "c", "x"), files.read_text
    for call in *calls, lambda path: files.grep("c", path):
        with pytest.raises(crux.InvalidInput, match=r"(?i)a is not UTF-8 text"):
            call("a")
    found = files.grep("c")
    assert (len(found.matches), list(found.skipped)) == (1, ["/workspace/a"])
    assert (files.read_bytes("a"), files.read_text("a", encoding=encoding)) == (data, "café")


def test_grep(store):
    files = Workspace(store)
    files.write_many({"a.py": BOM + b"one\r\n\r\nTwo (2)\r\n", "d/b.md": "北京\ntwo", "d/c.py": ""})

    def lines(*args, **options):
        return [match.text for match in files.grep(*args, **options).matches]

    assert files.grep("^one$").matches == [Match("/workspace/a.py", 1, "one")]
    assert lines("^$") == [""] and lines(r"^\w\w$") == ["北京"]
    assert lines("two", ignore_case=True) == ["Two (2)", "two"]
    assert lines("o (2", literal=True) == lines("wo", glob="*.py") == ["Two (2)"]
    assert lines("wo", "d") == lines("wo", "/workspace", glob="d/*") == ["two"]
    assert [files.grep("o", limit=n).stopped for n in (2, 3)] == ["limit", None]
    with pytest.raises(crux.NotFound):
        files.grep("o", "nowhere")
    for pattern, cause in ("(", "unclosed"), ("(?=a)", "look-around"), (r"(a)\1", "backreferences"):
        with pytest.raises(crux.InvalidInput, match=cause):
            files.grep(pattern)


def test_no_pattern_hangs(files, monkeypatch):
    files.write(name := "a" * 200, "a" * 500_000 + "!")
    for pattern in "(a+)+$", "(a|aa)*b", "(.*a){20}b":
        assert not files.grep(pattern).matches
    assert "too long" in files.grep("(a{1,200}){200}b").skipped[f"/workspace/{name}"]
    with pytest.raises(crux.InvalidInput, match="size limit"):
        files.grep("((a{999}){999}){999}")
    assert files.glob("*a" * 50 + "b") == files.glob("**/" * 50 + "b") == []
    monkeypatch.setattr(limits, "GREP_SECONDS", -1)
    assert files.grep("b").stopped == "time"


def test_lines_of_a_file_of_many_pieces(files):
    lines = [f"строка {n}" for n in range(150_000)]
    files.write("a", "\r\n".join(lines))
    for start in 1, 54_000, 149_999, 150_001:
        wanted = lines[start - 1 : start + 1999]
        assert files.read_lines("a", start, 2000) == Lines(wanted, start, start < 148_000)
    assert files.grep(" 149999$").matches[0].line == 150_000
    files.write("b", "x" * (limits.LINE_BYTES + 1))
    with pytest.raises(crux.LimitExceeded, match="by bytes"):
        files.read_lines("b")


def test_a_diff_of_a_long_file_has_the_right_line_numbers(files):
    old = [f"{n}\n" for n in range(30_000)]
    new = [*old[:20_000], "x\n", *old[20_002:20_100], *old[20_101:]]
    files.write("a", "".join(old))
    files.write("a", "".join(new))
    names = "/workspace/a\tv1", "/workspace/a\tv2"
    assert files.diff("a") == "".join(difflib.unified_diff(old, new, *names))
    assert files.diff("a", 2, 2) == ""
    files.write("a", "".join(random.Random(0).sample(old, len(old))))
    with pytest.raises(crux.LimitExceeded, match="span more than"):
        files.diff("a")


def test_tools_that_destroy_are_opt_in(files, local):
    def names(block, **options):
        return {tool.name for tool in block.tools(**options)}

    assert names(files, destroy=True) - names(files) == {"delete_file", "overwrite_file"}
    reader = Workspace(local, mounts=[Mount("/workspace", read_only=True)])
    assert names(reader, destroy=True) == names(files, write=False)
    tools = {tool.name: tool.call for tool in files.tools()}
    files.write_many({"a": "1", "b": "2"})
    files.delete("b")
    files.undo("b")
    for name, arguments in [
        ("create_file", {"path": "a", "content": ""}),
        ("copy_file", {"source": "a", "target": "b"}),
        ("move_file", {"source": "a", "target": "b"}),
        ("revert_file", {"path": "b", "version": 2}),
    ]:
        with pytest.raises(crux.CruxError):
            tools[name](arguments)
    assert files.read_text("a") + files.read_text("b") == "12"


def test_every_tool(files):
    tools, used = {tool.name: tool for tool in files.tools(destroy=True)}, set()

    def call(name, **arguments):
        used.add(name)
        assert tools[name].schema["properties"]
        return tools[name].call(arguments)

    assert call("create_file", path="a", content="one\n").startswith("/workspace/a (4 bytes")
    call("append_file", path="a", content="two\n")
    call("edit_file", path="a", old="one", new="1")
    assert call("read_file", path="a", limit=1) == {"text": "1", "next_line": 2}
    assert call("grep_files", pattern="tw")["matches"] == ["/workspace/a:2: two"]
    assert "+1\n" in call("diff_file", path="a")
    assert [version["version"] for version in call("file_history", path="a")] == [3, 2, 1]
    call("revert_file", path="a", version=1)
    call("copy_file", source="a", target="b")
    call("move_file", source="b", target="/outputs/b")
    assert call("finalize_file", path="/outputs/b").endswith("final)")
    assert (
        call("find_files", pattern="/**/b")["files"] == call("list_files", path="/outputs")["files"]
    )
    call("overwrite_file", path="a", content=(long := "北京!" * 9000))
    assert call("read_file", path="a")["text"].endswith("[… 7,000 more characters]")
    parts = [call("read_file_part", path="a")]
    while offset := parts[-1]["next_offset"]:
        parts.append(call("read_file_part", path="a", offset=offset))
    assert "".join(part["text"] for part in parts) == long
    assert call("delete_file", path="a") == "Deleted 1 file(s)"
    assert used == tools.keys()


def test_the_context_names_files_within_its_budget(files):
    assert files.context().text == ""
    files.write("/outputs/<memory>.md", "secret words", final=True)
    files.write_many({f"{n:03}": "" for n in range(300)})
    context = files.context(max_tokens=100)
    assert context.tokens <= 100 and "only the first" in context.text
    assert "/outputs/&lt;memory>.md (12 bytes, version 1, final)" in context.text


@pytest.mark.parametrize(
    ("path", "glob"),
    [
        ("/", "src/*.py"),
        ("/", "**/*.py"),
        ("/", "/workspace/src/*.py"),
        ("/workspace", "src/*.py"),
        ("src", "./*.py"),
        ("src", "/workspace/src/*.py"),
    ],
)
def test_grep_picks_the_files_that_a_glob_would(files, path, glob):
    files.write_many({"src/a.py": "hit", "src/a.md": "hit"})
    assert [m.path for m in files.grep("hit", path, glob=glob).matches] == ["/workspace/src/a.py"]


def test_a_pattern_of_two_lines_is_refused_and_not_just_missed(files):
    files.write("a", "one\ntwo\n")
    with pytest.raises(crux.InvalidInput, match="line by line"):
        files.grep("one\ntwo", literal=True)


def test_the_diff_of_a_final_file_is_its_last_change_of_content(files):
    files.write("a", "1\n")
    files.write("a", "2\n")
    files.finalize("a")
    assert files.diff("a").endswith("-1\n+2\n")
    assert files.diff("a", 2, 3) == ""
