"""Runs each file in node/ by Node's test runner, against a real server."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from pydantic import BaseModel

import crux
from crux import blocks, limits
from tests.server.conftest import ADMIN, eventually
from tests.web.conftest import program

FILES = sorted(Path(__file__).with_name("node").glob("*.test.mjs"))


class Plan(BaseModel):
    topic: str = ""
    rounds: int = 0
    findings: list[str] = []


class Booking(BaseModel):
    city: str
    nights: int = 1


def add_functions(app):
    app.block(blocks.Blackboard, schema=Plan)
    app.block(blocks.WorkingState, schema=Booking)
    app.block(blocks.Tasks)
    app.block(blocks.Episodes)

    @app.query
    def trail(ctx, at: str) -> list[int]:
        doc = ctx.store.namespace(at).get("trail")
        return doc.value["steps"] if doc else []

    @app.mutation
    def step(ctx, at: str, n: int) -> int:
        if n < 0:
            raise crux.Conflict("no steps back")
        return len(
            ctx.store.namespace(at).set("trail", {"steps": [*trail(ctx, at), n]}).value["steps"]
        )

    @app.action
    def broken(ctx):
        raise ZeroDivisionError


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_the_client(site, file, monkeypatch):
    node = program("node")
    add_functions(site.app)
    scope = {**vars(blocks), "site": site, "store": site.store, "proxy": site.proxy(), "crux": crux}
    scope |= {"Plan": Plan, "Booking": Booking, "eventually": eventually}
    scope["limit"] = lambda name, value: monkeypatch.setattr(limits, name, value)
    # A second server, so that it goes on while a test stops or cuts off the first.
    control = crux.App()

    @control.action
    def python(ctx, code: str):
        """Run the other half of a test, and give what it leaves in `result`."""
        exec(textwrap.dedent(code), scope)
        return scope.pop("result", None)

    with (
        crux.open(":memory:") as idle,
        crux.Server(idle, control, admin_key=ADMIN).start(port=0) as side,
    ):
        addresses = {"CRUX_URL": scope["proxy"].url, "CRUX_CONTROL": side.url, "CRUX_KEY": ADMIN}
        done = subprocess.run(
            [node, "--experimental-websocket", "--test-reporter=spec", file],
            env=os.environ | addresses,
            capture_output=True,
            text=True,
            timeout=150,
        )
    assert done.returncode == 0, done.stdout + done.stderr
