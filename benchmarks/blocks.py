"""The memory blocks and the blackboard: each operation at two sizes, and through each interface."""

import itertools

from pydantic import BaseModel

import crux
from benchmarks.figures import Line
from benchmarks.laps import Lap, Stopwatch, by_interface, fill, growth
from benchmarks.run import Run, Table, expect
from crux.blocks import Blackboard, Episodes, Facts, KnowledgeBase, WorkingState


class _Board(BaseModel):
    topic: str = ""
    rounds: int = 0
    findings: list[str] = []


def _blackboard(store: crux.CruxStore, size: int) -> Lap:
    board = Blackboard(store, schema=_Board, agent="me")
    fill(store, size, lambda tx, n: board.within(tx).append("findings", f"Finding {n}"))
    laps = itertools.count(1)

    async def lap(timed: Stopwatch) -> None:
        n = next(laps)
        expect(await timed("append", board, "append", "findings", "One more"), size + n)
        expect(await timed("increment", board, "increment", "rounds"), n)
        await timed("patch", board, "patch", topic=f"Topic {n}")
        expect(await timed("read a field", board, "field", "topic"), f"Topic {n}")
        expect("One more" in (await timed("context", board, "context")).text, True)

    return lap


def _state(store: crux.CruxStore, size: int) -> Lap:
    state, laps = WorkingState(store, schema=_Board), itertools.count(1)

    async def lap(timed: Stopwatch) -> None:
        await timed("patch", state, "patch", rounds=(n := next(laps)))
        expect((await timed("get", state, "get")).rounds, n)

    return lap


def _facts(store: crux.CruxStore, size: int) -> Lap:
    facts, laps = Facts(store), itertools.count()
    fill(store, size, lambda tx, n: facts.within(tx).add(f"Owns item{n}", subject=f"p{n // 10}"))

    async def lap(timed: Stopwatch) -> None:
        added = await timed("add", facts, "add", "Likes tea", subject="kim")
        await timed("supersede", facts, "add", f"Town{(n := next(laps))}", predicate="city")
        expect((await timed("recall", facts, "recall", f"town{n}"))[0].content, f"Town{n}")
        expect("Likes tea" in (await timed("context", facts, "context", "tea")).text, True)
        expect(await timed("delete", facts, "delete", added.id), True)

    return lap


def _episodes(store: crux.CruxStore, size: int) -> Lap:
    episodes = Episodes(store)
    episodes.record_many(
        {"content": f"Let us turn to item{n} now.", "speaker": "Kim", "conversation": "c"}
        for n in range(size)
    )

    async def lap(timed: Stopwatch) -> None:
        said = "Yes, and there is one more thing to say about that."
        turn = await timed("record", episodes, "record", said, speaker="Mei", conversation="c")
        expect((await timed("recent", episodes, "recent", "c", limit=10))[-1], turn)
        expect("item7" in (await timed("recall", episodes, "recall", "item7"))[0].content, True)
        context = await timed("context", episodes, "context", "item7", conversation="c")
        expect("item7" in context.text, True)

    return lap


def _knowledge(store: crux.CruxStore, size: int) -> Lap:
    def page(name: object) -> str:
        return "".join(f"## Part {n}\n\nThis is about word{name}x{n}.\n\n" for n in range(10))

    knowledge, laps = KnowledgeBase(store), itertools.count()
    fill(store, size // 10, lambda tx, n: knowledge.within(tx).add(f"page{n}", page(n)))

    async def lap(timed: Stopwatch) -> None:
        await timed("replace a source", knowledge, "add", "new", page(name := f"n{next(laps)}"))
        expect((await timed("recall", knowledge, "recall", f"word{name}x3"))[0].source, "new")

    return lap


_BOARD = ["append", "increment", "patch", "read a field", "context"]
_FACTS = ["add", "supersede", "recall", "context", "delete"]
_EPISODES = ["record", "recent", "recall", "context"]
_KNOWLEDGE = ["replace a source", "recall"]


def blackboard_items(run: Run) -> list[Line]:
    """A board on a file, with a list of 100,000 appended items and of 10. Each lap adds one."""
    return growth(run, _blackboard, "blackboard", _BOARD, laps=10)


def memory_items(run: Run) -> list[Line]:
    """Among 100,000 facts, turns of one conversation, or chunks, and among 10. No embedder."""
    return [
        *growth(run, _facts, "facts", _FACTS, laps=10),
        *growth(run, _episodes, "episodes", _EPISODES, laps=10),
        *growth(run, _knowledge, "knowledge", _KNOWLEDGE, laps=10),
    ]


def block_interfaces(run: Run) -> list[Line]:
    """The same calls among 100 items, one at a time; three rounds. Websocket is the sync client."""
    courses = [("state", _state, ["patch", "get"]), ("blackboard", _blackboard, _BOARD)]
    courses += [("facts", _facts, _FACTS), ("episodes", _episodes, _EPISODES)]
    return by_interface(run, [*courses, ("knowledge", _knowledge, _KNOWLEDGE)])


ROWS = [memory_items, blackboard_items]
TABLE = Table("blocks", "Memory blocks and the blackboard, at 100,000 items", ROWS)
INTERFACES = Table(
    "block-interfaces",
    "Memory blocks and the blackboard, by interface",
    [block_interfaces],
    grid=True,
)
