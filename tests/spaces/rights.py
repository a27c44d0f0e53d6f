"""The rules of access, said plainly, over a dump of the store. It shares no code with Spaces."""

import json
import re
from typing import NamedTuple

from crux.blocks.ids import digest

MARK = re.compile(
    r"\bw\d+z\b|\b[0-9a-v]{20}\b|\b[0-9a-v]{32}\b"
)  # a word that was written, or an id

# The permission for each write, where that is not "write".
TAKES = {
    "feedback": {"feedback"},
    "share": {"share", "delegate"},
    "curate": {"validate", "ship"},
    "read": {"context_text", "entered_context", "search"},  # their bookkeeping
    "admin": {"register", "archive", "reactivate", "delete", "rules", "knowledge", "webhooks"},
}


class Place(NamedTuple):
    tenant: str
    path: tuple
    key: str

    @property
    def area(self):
        return self.path[0]

    @property
    def audience(self):
        """User, agent and application."""
        user, _, agent, application = (None if p == "-" else p[1:] for p in self.path[2:6])
        return user, agent, application

    @property
    def is_note(self):
        return self.area == "space" and len(self.path) == 6


def dump(store):
    docs = store.namespace("tenant").scan(deep=True, blocks=True)
    return {Place(doc.namespace[0], doc.namespace[2:], doc.key): doc.value for doc in docs}


def marks(thing):
    return set(MARK.findall(thing if isinstance(thing, str) else json.dumps(thing, default=repr)))


class Rights:
    def __init__(self, who, state):
        self.who, self.state = who, state
        self.admin = "admin" in who.permissions
        self.operator = self.admin and not (who.user or who.agent or who.application)

    def record(self, space):
        return self.state.get(Place(self.who.tenant, ("spaces",), space))

    def mode(self, space):
        who, listed = self.who, {"*", space} & set(self.who.spaces)
        attached = (self.record(space) or {}).get("participants", {}).get(who.agent)
        if space.startswith("@"):
            reaches = space[1:] == who.agent or (self.operator and listed)
        else:
            reaches = listed or (attached and not who.spaces)
        return (attached or "write") if reaches else "none"

    def among(self, user, agent, application):
        who = self.who
        same = (user, agent) in ((None, None), (who.user, None), (who.user, who.agent))
        return same and application in (None, who.application)

    def sees(self, place):
        own = place.tenant == self.who.tenant and self.mode(place.path[1]) != "none"
        return own and self.among(*place.audience)

    def notes(self, space):
        places = (p for p in self.state if p.is_note and p.path[1] == space and self.sees(p))
        return sorted(place.key for place in places) if self.record(space) else []

    def may_read(self, operation):
        if "read" not in self.who.permissions:
            return set()
        own = [(p, value) for p, value in self.state.items() if p.tenant == self.who.tenant]
        return marks([self._shown(place, value, operation) for place, value in own])

    def _shown(self, place, value, operation):
        who, whole = self.who, [place.path, place.key, value]
        match place.area:
            case "space":
                exporting = operation == "space.export_part" and self.operator
                return (
                    whole
                    if self.sees(place) or (exporting and self.mode(place.path[1]) != "none")
                    else None
                )
            case "spaces":
                return self.mode(place.key) != "none" and whole
            case "users" | "personal":
                return (self.admin or place.path[1] == who.user) and whole
            case "webhooks":
                return self.admin and whole
            case "rules":
                return (
                    whole
                    if self.admin
                    else value["state"] == "approved" and [place.key, value["content"]]
                )
            case "events":
                reaches = value.get("space") is None or self.mode(value["space"]) != "none"
                return reaches and place.path[1] in self._feeds() and whole
            case "entered" | "pointers":
                return None
            case "chains":
                return self._delegated(value, operation)
        return whole

    def _feeds(self):
        who = self.who
        people = [("space", None, None), ("user", who.user, None), ("private", who.user, who.agent)]
        return {digest([*each, pool]) for each in people for pool in (None, who.application)}

    def _delegated(self, link, operation):
        """A delegation is seen from either end, or from above; its notes only from the target."""
        meant = self.among(*link["audience"][1:])
        if operation == "space.delegated" and meant and self.mode(link["target"]) != "none":
            above = link
            while above and above["status"] == "active":
                if above["parent"] is None:
                    return [
                        v for p, v in self.state.items() if p.is_note and p.key in link["notes"]
                    ]
                above = self.state.get(Place(self.who.tenant, ("chains",), above["parent"]))
        ends = any(self.mode(link[end]) != "none" for end in ("source", "target"))
        return (meant or self.operator) and (ends or operation == "space.chain") and link

    def may_write(self, operation, arguments, place, new):
        who, old, words = self.who, self.state.get(place), operation.split(".")
        verb = words[-1]
        if place.tenant != who.tenant:
            return False
        if verb == "erase_user":
            own = arguments["user"] == who.user and "write" in who.permissions
            theirs = arguments["user"] in json.dumps([place, old], default=repr)
            kept_by_a_block = old and "store" in place.path and not {"content", "word"} & old.keys()
            of_a_note = place.path[-1] in ("usage", "links")
            if place.is_note and old["user"] != arguments["user"]:  # they edited it, or voted
                editors = old.get("edits", {}).get("content", ())
                theirs = arguments["user"] in editors or (new and new["content"] == old["content"])
            return (own or self.admin) and (theirs or kept_by_a_block or of_a_note)
        named = verb if words[0] == "space" else words[1]
        if (
            next((p for p, verbs in TAKES.items() if named in verbs), "write")
            not in who.permissions
        ):
            return False
        if place.area in ("users", "personal"):
            return self.admin or place.path[1] == who.user
        if place.area == "spaces" and old and new != old | {"raised": True}:
            return self.admin and self.mode(place.key) == "write"
        return place.area != "space" or self._may_change(verb, arguments, place, old, new)

    def _may_change(self, verb, arguments, place, old, new):
        who, space = self.who, place.path[1]
        if verb == "delete":
            return self.mode(space) == "write"
        if (self.record(space) or {}).get("state") == "archived":
            return False
        if verb in ("send", "reply", "broadcast"):
            pooled = arguments.get("pool") and "share" in who.permissions
            inside = verb == "reply" or place.audience[2] == (
                None if pooled and space[1:] != who.agent else who.application
            )
            return old is None and inside and place.audience[:2] == (who.user, space[1:])
        if verb in ("feedback", *TAKES["read"]):
            return self.sees(place) and (not place.is_note or old["content"] == new["content"])
        if self.mode(space) != "write":
            return False
        if not place.is_note:  # what a note left behind when it was shared is its owner's to end
            owner = self.operator or place.audience[0] in (None, who.user)
            return self.sees(place) or (new is None and owner)
        if not (self.sees(place) or (self.operator and verb == "remove_contributions")):
            return False
        if old is None:
            return verb in ("share", "ship") or place.audience == self._chosen(arguments)
        own = old["user"] == who.user and (who.user or old["agent"] == who.agent)
        if verb == "share":
            return own
        if verb != "end" and who.agent:  # one of a user's agents does not speak for another
            own = own and old["agent"] == who.agent
        return own or place.audience[1] or "curate" in who.permissions

    def _chosen(self, arguments):
        who = self.who
        leaves = arguments.get("pool") and "share" in who.permissions
        visibility = arguments.get("visibility") or ("user" if who.user else "space")
        user, agent = who.user if visibility != "space" else None, who.agent
        return user, agent if visibility == "private" else None, None if leaves else who.application
