"""An app with every kind of type, for `crux codegen` and the page beside this file."""

import enum
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, NotRequired

import msgspec
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

import crux
from crux.blocks import Blackboard

app = crux.App()


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Tree(BaseModel):
    """A comment cannot end early */ here."""

    label: str = Field(alias="the label")
    size: Size = Size.SMALL
    children: list["Tree"] = []


class Record(BaseModel):
    n: int


class Span(NamedTuple):
    start: int
    end: int


class Extras(TypedDict):
    always: bytes
    sometimes: NotRequired[bool]


class Cat(msgspec.Struct, tag=True, rename="camel"):
    lives_left: int = 9


@dataclass
class Report:
    at: datetime
    tree: Tree
    span: Span
    extras: Extras
    pet: Cat | None
    counts: dict[str, list[int | None]]
    mood: Literal["good", 'say "hi"'] = "good"


app.block(Blackboard, schema=Record)


@app.query
def total(ctx: crux.Context, at_least: int = 0) -> int:
    """Add up the rows."""
    return sum(d.value["n"] for d in ctx.store.namespace("rows").scan() if d.value["n"] >= at_least)


@app.query
def report(ctx: crux.Context, tree: Tree) -> Report:
    return Report(datetime(2026, 1, 1), tree, Span(1, 2), {"always": b"x"}, Cat(), {"a": [None]})


@app.query
def first(ctx: crux.Context) -> crux.Doc[Record] | None:
    return ctx.store.namespace("rows").typed(Record).get("r1")


@app.mutation
def add_row(ctx: crux.Context, n: int) -> None:
    ctx.store.namespace("rows").set(f"r{n}", {"n": n}, if_version=0)


app.add(lambda ctx, anything=None: anything, "action", "odd.name")
