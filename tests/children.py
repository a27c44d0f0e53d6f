"""Fixtures that run scripts in other processes."""

import subprocess
import sys
import textwrap

import pytest

_PRELUDE = """
import os, sys, time
import crux

path, *args = sys.argv[1:]

def increment(tx):
    doc = tx.get("n")
    return tx.set("n", {"n": doc.value["n"] + 1 if doc else 1}).value["n"]

def say(*words):
    print(*words, flush=True)

def ready():
    say("ready")
    sys.stdin.readline()
"""


class Child(subprocess.Popen):
    def hear(self):
        return self.stdout.readline().strip()

    def go(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def finish(self):
        """Wait for a clean exit, and give the words that it has yet to be heard saying."""
        self.stdin.close()
        words = self.stdout.read().split()
        assert self.wait() == 0
        return words


@pytest.fixture
def spawn(path):
    """Runs a script in another process, where `path` is the store's file."""
    children = []

    def spawn(script, *args):
        command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(script), path, *map(str, args)]
        children.append(Child(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return children[-1]

    yield spawn
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def race(spawn):
    """Runs a script in several processes, which all go on from `ready()` at once."""

    def race(count, script):
        children = [spawn(script, n) for n in range(count)]
        assert [child.hear() for child in children] == ["ready"] * count
        for child in children:
            child.go()
        return [child.finish() for child in children]

    return race
