"""The public names."""

import inspect
import re
from pathlib import Path

import crux
from crux import errors
from crux.testing import conformance

NO_IO = {
    "block",
    "defer",
    "guarded",
    "namespace",
    "subscribe",
    "typed",
    "watch",
    "watch_pages",
    "with_embedder",
    "within",
}

MEMBERS = {
    name: member
    for name, member in vars(crux.CruxStore).items()
    if inspect.isfunction(member) and not name.startswith("_")
}
TWINS = {
    name
    for name, member in MEMBERS.items()
    if inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)
}
METHODS = MEMBERS.keys() - TWINS


def test_all_lists_every_public_name_and_each_resolves():
    public = {name for name, item in vars(crux).items() if not inspect.ismodule(item)}
    public = {name for name in public if getattr(vars(crux)[name], "__module__", "")[:4] == "crux"}
    assert {name for name in public if not name.startswith("_")} <= set(crux.__all__)
    assert [name for name in crux.__all__ if not hasattr(crux, name)] == []


def test_every_error_is_exported_with_a_code_of_its_own():
    kinds = [
        item
        for item in vars(errors).values()
        if inspect.isclass(item) and issubclass(item, crux.CruxError)
    ]
    assert {kind.__name__ for kind in kinds} <= set(crux.__all__)
    assert len({kind.code for kind in kinds}) == len(kinds)


def test_every_method_that_does_io_has_a_twin_with_the_same_parameters():
    assert {f"a{name}" for name in METHODS - NO_IO} == TWINS
    for twin in TWINS:
        ours, theirs = (inspect.signature(MEMBERS[name]).parameters for name in (twin, twin[1:]))
        assert ours == theirs


def test_the_conformance_suite_exports_every_file_and_calls_every_method():
    source = "".join(f.read_text("utf-8") for f in Path(conformance.__file__).parent.glob("test_*"))
    assert set(re.findall(r"^class (Test\w+)", source, re.MULTILINE)) == set(conformance.__all__)
    assert {name for name in METHODS if f".{name}(" not in source} == set()


def test_using_a_store_imports_nothing_heavy(spawn):
    script = """
        crux.open(path).set("a", {})
        crux.open(path).blobs.put(b"x")
        heavy = {"asyncio", "numpy", "obstore", "pydantic", "pytest", "starlette", "typer"}
        say(*heavy & sys.modules.keys())
    """
    assert spawn(script).finish() == []
