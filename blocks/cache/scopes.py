"""What besides the prompt decides an answer, and the keys that follow from both."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

import msgspec

from crux import InvalidInput
from crux.blocks import checks
from crux.blocks.cache.guard import Reading
from crux.blocks.ids import digest
from crux.errors import shown

Params: TypeAlias = Mapping[str, Any]
Version: TypeAlias = str | int

# A longer prompt holds material, such as a document, in which any change may matter. And past an
# embedder's window a question is a small part of the mean.
_SIMILAR_CHARACTERS = 2_000


class Scope(msgspec.Struct, frozen=True):
    user: str | None = None
    model: str | None = None
    system: str | None = None
    params: dict[str, Any] = {}
    version: Version | None = None

    def narrowed(
        self,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
    ) -> "Scope":
        """With what a call names. Its parameters add to these, and its user cannot be another."""
        if checks.optional_text(user, "user") and self.user not in (None, user):
            raise InvalidInput(f"this cache was made for {shown(self.user)}, not {shown(user)}")
        if system is not None and not isinstance(system, str):
            raise InvalidInput(f"system must be a string, not {shown(system)}")
        if version is not None and type(version) not in (str, int):
            raise InvalidInput(f"version must be a string or a whole number, not {shown(version)}")
        return Scope(
            user or self.user,
            checks.optional_text(model, "model") or self.model,
            self.system if system is None else system,
            self.params | checks.metadata(params, "params"),
            self.version if version is None else version,
        )


class Question:
    """A prompt in a scope. Its `id` names its entry, and its `group` those that may answer it."""

    def __init__(self, prompt: str, scope: Scope, *, guarded: bool) -> None:
        if not isinstance(prompt, str):
            raise InvalidInput(
                f"a prompt must be a string, not {shown(prompt)}; of a chat, pass the last "
                "message, and the earlier ones in params"
            )
        self.prompt = prompt
        self.scope = scope
        self.guarded = guarded
        self.empty = not prompt or prompt.isspace()
        self.id = _digest(scope, prompt)

    @cached_property
    def group(self) -> str | None:
        """None if only the very same prompt may match."""
        if self.empty or len(self.prompt) > _SIMILAR_CHARACTERS or "\0" in self.prompt:
            return None
        return _digest(self.scope, self._reading.gist if self.guarded else None)

    def admits(self, cached: str) -> bool:
        return not self.guarded or self._reading.matches(Reading(cached))

    @cached_property
    def _reading(self) -> Reading:
        return Reading(self.prompt)


def _digest(*parts: object) -> str:
    return digest(msgspec.to_builtins(parts, order="sorted"))
