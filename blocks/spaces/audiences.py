"""An audience: those who see a note. Each has a namespace of its own in a space."""

from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from crux import InvalidInput
from crux.blocks.spaces.principal import Principal
from crux.namespaces import Path

Visibility: TypeAlias = Literal["private", "user", "space"]

NARROWEST_FIRST: tuple[Visibility, ...] = "private", "user", "space"
DEPTH = 4  # the segments of an audience's path

_NOBODY = "-"


class Audience(NamedTuple):
    """An `application` of None is the pool, which every application sees."""

    visibility: Visibility
    user: str | None
    agent: str | None
    application: str | None

    @property
    def path(self) -> tuple[str, ...]:
        """The user comes first, so that all of one user's is one subtree."""
        return segment(self.user), self.visibility, segment(self.agent), segment(self.application)

    def covers(self, other: "Audience") -> bool:
        """Whether all who see the other see this one too."""
        return all(own in (None, theirs) for own, theirs in zip(self[1:], other[1:], strict=True))


EVERYONE = Audience("space", None, None, None)


def segment(name: str | None) -> str:
    return _NOBODY if name is None else f"={name}"


def audience_at(path: Path) -> Audience | None:
    """The audience that a path starts with, if it is one that `audience_for` could give."""
    if len(path) < DEPTH or not all(isinstance(part, str) for part in path[:DEPTH]):
        return None
    user, agent, application = (None if p == _NOBODY else str(p)[1:] for p in (path[0], *path[2:4]))
    found = Audience("private" if agent else "user" if user else "space", user, agent, application)
    return found if found.path == path[:DEPTH] else None


def audience_for(principal: Principal, visibility: Visibility | None, pool: bool) -> Audience:
    user, agent, application = principal.user, principal.agent, principal.application
    application = None if pool else application
    match visibility or ("user" if user else "space"):
        case "private" if agent:
            return Audience("private", user, agent, application)
        case "user" if user:
            return Audience("user", user, None, application)
        case "space":
            return Audience("space", None, None, application)
        case "private":
            raise InvalidInput("a private note is one agent's, and this principal has no agent")
        case _:
            raise InvalidInput("a note for a user takes a principal that has one")


@lru_cache(maxsize=4096)
def seen_by(user: str | None, agent: str | None, application: str | None) -> tuple[Audience, ...]:
    """At most six."""
    people: list[tuple[Visibility, str | None, str | None]] = [("space", None, None)]
    people += [("user", user, None)] if user else []
    people += [("private", user, agent)] if agent else []
    pools = dict.fromkeys([None, application])
    return tuple(Audience(*who, pool) for who in people for pool in pools)
