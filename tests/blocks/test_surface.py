"""What all blocks have in common."""

import inspect

import pytest

from crux import blocks

BLOCKS = [
    kind
    for kind in (getattr(blocks, name) for name in blocks.__all__)
    if inspect.isclass(kind) and issubclass(kind, blocks.Block)
]


@pytest.mark.parametrize("kind", BLOCKS, ids=lambda kind: kind.__name__)
def test_each_twin_takes_what_its_method_takes(kind):
    members = dict(inspect.getmembers(kind, inspect.iscoroutinefunction))
    twins = {name: twin for name, twin in members.items() if not name.startswith("_")}
    assert twins
    for name, twin in twins.items():
        method = getattr(kind, name[1:])
        assert inspect.signature(twin).parameters == inspect.signature(method).parameters


def test_importing_blocks_imports_nothing_heavy(spawn):
    script = """
        from crux.blocks import Block
        say(*{"asyncio", "numpy", "pydantic", "starlette"} & sys.modules.keys())
    """
    assert spawn(script).finish() == []
