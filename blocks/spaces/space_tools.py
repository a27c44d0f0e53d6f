"""A space's tools. A model is offered only those that its principal may use."""

from typing import TYPE_CHECKING, Any, Literal

from crux import NotFound
from crux.blocks.spaces.principal import Permission
from crux.blocks.spaces.records import Note
from crux.blocks.tools import Few, Tool, tool
from crux.errors import shown

if TYPE_CHECKING:
    from crux.blocks.spaces.space import Space


def brief(note: Note) -> dict[str, Any]:
    """The title stands apart, so that a correction made from `memory` does not repeat it."""
    editor = note.edited_by and (note.edited_by.agent or note.edited_by.user)
    told = {
        "id": note.id,
        "title": note.title,
        "memory": note.text if note.message else note.content,
        "tags": note.tags,
        "facet": note.facet,
        "by": note.agent or note.user,
        "corrected_by": editor,
        "revision": note.revision,
        "visibility": note.visibility,
        "at": str(note.updated_at.date()),
    }
    return {name: item for name, item in told.items() if item}


def tools(space: "Space") -> list[Tool]:
    def search_memory(query: str, tag: str | None = None, limit: Few = 10) -> list[dict[str, Any]]:
        """Search what you and other agents have remembered. The best match comes first."""
        return list(map(brief, space.search(query, tag=tag, limit=limit)))

    def list_memories(
        tag: str | None = None, by: str | None = None, limit: Few = 20, cursor: str | None = None
    ) -> dict[str, Any]:
        """List memories, newest first. `by` is an agent's name. Pass the cursor back for more."""
        page = space.list(tag=tag, participant=by, limit=limit, cursor=cursor, newest_first=True)
        return {"memories": list(map(brief, page)), "cursor": page.cursor}

    def get_context(query: str | None = None, max_tokens: int = 1000) -> str:
        """Get the rules, memories and facts that bear on a task, or the newest, as one text."""
        return space.context(query, max_tokens=max_tokens).text

    def explain_memory(id: str, query: str | None = None) -> Any:
        """Learn who wrote a memory, who sees it, how it has been used, and why a query ranks it."""
        if found := space.explain(id, query):
            return found
        raise NotFound(f"there is no memory {shown(id)}")

    def add_memory(
        content: str, title: str | None = None, tags: tuple[str, ...] = (), private: bool = False
    ) -> dict[str, Any]:
        """Remember something for later. A private memory is seen by you alone."""
        return brief(
            space.add(content, title=title, tags=tags, visibility="private" if private else None)
        )

    def update_memory(
        id: str,
        content: str,
        title: str | None = None,
        tags: tuple[str, ...] | None = None,
        revision: int | None = None,
    ) -> dict[str, Any]:
        """Correct a memory, by replacing its words. Give the revision that you read, so that you
        do not overwrite another's correction."""
        return brief(space.update(id, content, title=title, tags=tags, if_revision=revision))

    def rate_memory(id: str, useful: bool) -> None:
        """Say whether a memory helped. That moves it up or down in later searches."""
        space.feedback(id, useful)

    def share_memory(id: str, visibility: Literal["user", "space"]) -> dict[str, Any]:
        """Let the user's other agents see a memory, or everyone in the space. This is for good."""
        return brief(space.share(id, visibility=visibility))

    def forget_memory(id: str) -> bool:
        """Forget a memory. False means that there is none with this id."""
        return space.forget(id)

    by_permission: dict[Permission, list[Tool]] = {
        "read": list(map(tool, (search_memory, list_memories, get_context, explain_memory))),  # type: ignore[arg-type]
        "write": [
            tool(add_memory, "write"),
            tool(update_memory, "destroy"),
            tool(forget_memory, "destroy"),
        ],
        "feedback": [tool(rate_memory, "write")],
        "share": [tool(share_memory, "destroy")],
    }
    return [each for name in space.principal.permissions for each in by_permission.get(name, ())]
