"""Random principals try every operation, by every transport, and the rules judge the outcome."""

import random
from collections import Counter
from itertools import count, product

import pytest

import crux
from crux.blocks.spaces.principal import PERMISSIONS
from crux.transports.server import spaces as served
from tests.spaces.conftest import WAYS
from tests.spaces.rights import Rights, dump, marks

FUNCTIONS = served.functions()
USERS, AGENTS, SPACES = ["kim", "lee"], ["ant", "bee"], ["one", "two", "evolving"]
BLOCKS = ["space.store.set", "space.store.list"]

# Beside one of each, so that there is always something to leak.
OFTEN = ["space.add"] * 12 + ["space.share", "space.propose", "space.validate", "space.ship"] * 2
OFTEN += ["space.delegate", "space.delegated", "space.reactivate", "spaces.send", *BLOCKS] * 3
FIRST = ["space.propose", "space.validate", "spaces.send", "space.add", "space.delegate"]
RARE = {"space.delete", "spaces.erase_user", "space.archive"}


class Game:
    def __init__(self, world, seed):
        self.world, self.random, self.numbers = world, random.Random(seed), count()
        self.actors = [world(), *(self._actor(WAYS[n % 3]) for n in range(14))]
        self.since = world.store.position()
        for tenant in "acme", "other":
            world(tenant=tenant)["evolving"].register(kind="evolution")
            world(tenant=tenant)["two"].register(retention="supersede")
        self.state, self.done, self.shown = dump(world.store), Counter(), {}
        readers = [each for each in self.actors if "read" in each.principal.permissions]
        self.watches = [(each, each["one"].watch(), set()) for each in readers]

    def _actor(self, way):
        pick = self.random.choice
        who = pick([None, *USERS]), pick([None, *AGENTS, *AGENTS]), pick([None, None, "x", "y"])
        permissions = [each for each in PERMISSIONS if self.random.random() < 0.8]
        rights = {"permissions": permissions, "spaces": pick([["*"], ["*"], ["*"], ["one"], []])}
        return self.world(*who, tenant=pick(["acme"] * 5 + ["other"]), way=way, **rights)

    def word(self):
        return f"common w{next(self.numbers)}z"

    def target(self, name, actor):
        """A space and an id: of something that is there, and half the time of one in sight."""
        verb, rights = name.rpartition(".")[2], Rights(actor.principal, self.state)
        places = [p for p in self.state if p.is_note and (verb != "reply" or p.path[1][0] == "@")]
        if verb in ("validate", "ship"):
            places = [p for p in self.state if p.path[-1] == "improvements"]
        if self.random.random() < 0.5:
            places = list(filter(rights.sees, places))
        found = [(place.path[1], place.key) for place in places]
        if verb in ("delegated", "chain", "close_delegation"):
            links = [value for place, value in self.state.items() if place.area == "chains"]
            found = [(link[self.random.choice(["source", "target"])], link["id"]) for link in links]
        elif (area := name.split(".")[1]) in ("rules", "webhooks"):
            found = [("one", place.key) for place in self.state if place.area == area]
        if verb in ("add", "register", "propose", "reactivate") or not found:
            return self.random.choice(SPACES), "missing", "missing"
        space, id = self.random.choice(found)
        return space, id, self.random.choice([each for where, each in found if where == space])

    def arguments(self, name, space, id, other):
        pick, word = self.random.choice, self.word()
        visibility = pick([None, None, "user", "space", *["private"] * (name != "space.delegate")])
        values = dict.fromkeys(["purpose", "evidence", "reason", "messages", "text", "value"], word)
        values |= {"content": pick([word] * 5 + ["a recurring decision"]), "data": {"word": word}}
        values |= {"id": pick(USERS) if ".users." in name else id, "source": id, "target": other}
        values |= {"kind": "evolution"} if space == "evolving" and name == "space.register" else {}
        values |= {"query": "common", "relation": "r", "key": "k", "since": self.since}
        values |= {"visibility": visibility, "pool": pick([False, False, True]), "cascade": True}
        values |= {"participant": pick(AGENTS), "name": pick(AGENTS), "user": pick(USERS)}
        values |= {"participants": {pick(AGENTS): pick(["read", "write", "write", "none"])}}
        values |= {
            "url": "https://hooks.invalid",
            "types": ["space.deleted"],
            "purge": pick([True, False]),
        }
        values |= {"supersedes": pick([None, None, self.target("space.get", self.actors[0])[1]])}
        values |= {
            "space.delegate": {"to": pick(SPACES), "notes": [id]},
            "spaces.broadcast": {},
            "space.list": {"participant": None},
            "spaces.values.increment": {"key": "n"},
            "spaces.rules.approve": {"content": None},
        }.get(name, {"to": pick(AGENTS), "notes": [(pick(SPACES), id)]})
        if name in BLOCKS:
            return values
        return {
            p.name: values[p.name] for p in FUNCTIONS[name].operation.parameters if p.name in values
        }

    def call(self, actor, name, space, arguments):
        if name in BLOCKS:
            store = actor[space].store(arguments["visibility"], pool=arguments["pool"])
            return store.set("k", arguments["data"]) if name.endswith("set") else store.list()
        target = actor[space] if name.startswith("space.") else actor
        for part in name.split(".")[1:]:
            target = getattr(target, part)
        return target(**arguments)

    def move(self, name):
        actor = self.random.choice(self.actors)
        space, *ids = self.target(name, actor)
        self.judge(actor, name, space, self.arguments(name, space, *ids))

    def judge(self, actor, name, space, arguments):
        try:
            result = self.call(actor, name, space, arguments)
            self.done[name] += 1
        except (crux.PermissionDenied, crux.NotFound, crux.InvalidInput, crux.Conflict) as error:
            result = error
        self.world.store.flush()
        before, self.state = Rights(actor.principal, self.state), dump(self.world.store)
        told = actor.principal, name, space, arguments, result
        changed = [
            p for p in {*before.state, *self.state} if before.state.get(p) != self.state.get(p)
        ]
        assert not (changed and isinstance(result, Exception)), told
        for place in changed:
            assert before.may_write(name, arguments, place, self.state.get(place)), (place, told)
        new = marks([[*p, self.state.get(p)] for p in changed if p not in before.state])
        own = marks(arguments) | {mark for mark in new if mark[0] != "w"}
        assert marks(repr(result)) - own - before.may_read(name) == set(), told
        if name == "space.list" and "read" in actor.principal.permissions:
            assert [note.id for note in result] == before.notes(space), told

    def check_watches(self, wait):
        for actor, live, allowed in self.watches:
            allowed.update(now := Rights(actor.principal, self.state).notes("one"))

            def current(notes, live=live, now=now, allowed=allowed):
                ids = self.shown[live] = [note.id for note in notes]
                assert allowed.issuperset(ids)
                return ids == now

            if wait and self.shown.get(live) != now:
                live.until(current, 30)


@pytest.mark.parametrize("verb", ["update", "pin", "share", "forget"])
def test_neighbours_try_each_change_on_each_note(open_world, verb):
    """Chance seldom brings together a note, and someone who sees it and may not change it."""
    game = Game(world := open_world(), 0)
    people = [("kim", "ant"), ("kim", "bee"), ("kim", None), ("lee", "ant"), (None, "ant")]
    cast = [world(*who, "x", permissions=["read", "write", "share"]) for who in people]
    asked = {"update": {"content": "changed"}, "share": {"visibility": "space", "pool": True}}
    for actor, writer, visibility in product(cast, cast, [None, "space"]):
        note = writer["one"].add(game.word(), visibility=visibility)
        game.state = dump(world.store)
        game.judge(actor, f"space.{verb}", "one", {"id": note.id, **asked.get(verb, {})})
    assert 0 < game.done[f"space.{verb}"] < 50


@pytest.mark.parametrize("status", ["completed", "cancelled", "revoked"])
def test_everyone_asks_for_a_delegation_before_and_after_its_end(open_world, status):
    game = Game(world := open_world(), 0)
    maker = world("kim", "ant")["one"]
    given = maker.delegate("two", "why", [maker.add(game.word(), visibility="private").id])
    for ended in False, True:
        if ended:
            maker.close_delegation(given.id, status)
        game.state = dump(world.store)
        for actor in *game.actors, world("kim", "bee"):
            game.judge(actor, "space.delegated", "two", {"id": given.id})
    assert game.done["space.delegated"] >= 2


@pytest.mark.parametrize("seed", range(2))
def test_no_read_or_write_breaks_the_rules(open_world, seed, monkeypatch):
    # Nothing is to be sent: the address is nobody's.
    monkeypatch.setattr(served.WebhookSender, "_due", lambda _: [])
    game = Game(open_world(), seed)
    names = [name for name in [*FUNCTIONS, *OFTEN] if name not in RARE]
    for step in range(1000):
        game.move(game.random.choice(sorted(RARE) if step % 40 == 39 else names))
        game.check_watches(wait=step % 10 == 0)
    for _ in range(200):  # until each has succeeded once; some must follow others
        for name in [name for name in FUNCTIONS if not game.done[name]]:
            for each in name, *FIRST:
                game.move(each)
    assert [name for name in FUNCTIONS if not game.done[name]] == []
