"""Who is acting, and what they may do."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import force_setattr

from crux import InvalidInput, PermissionDenied
from crux.blocks import checks
from crux.errors import shown

Permission: TypeAlias = Literal["read", "write", "feedback", "curate", "share", "admin"]
Mode: TypeAlias = Literal["read", "write", "none"]

PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
ANY = "*"
HOME = "@"  # starts the name of an agent's own space

_IDENTITY = "user", "agent", "application"


class Principal(Struct, frozen=True, forbid_unknown_fields=True):
    """It has every permission and every space of its tenant, unless it lists them.

    One that lists no space has those that its agent is attached to. In a key, "*" for the user,
    the agent or the application lets each call name one.
    """

    tenant: str
    user: str | None = None
    agent: str | None = None
    application: str | None = None
    permissions: tuple[Permission, ...] = PERMISSIONS
    spaces: tuple[str, ...] = (ANY,)

    def __post_init__(self) -> None:
        checks.label(self.tenant, "tenant")
        for field in _IDENTITY:
            if (name := getattr(self, field)) is not None:
                checks.label(name, field)
        permissions = checks.listed(self.permissions, "permissions")
        for permission in permissions:
            checks.one_of(permission, "a permission", PERMISSIONS)
        force_setattr(self, "permissions", tuple(p for p in PERMISSIONS if p in permissions))
        spaces = [checks.label(name, "a space") for name in checks.listed(self.spaces, "spaces")]
        force_setattr(self, "spaces", tuple(dict.fromkeys(spaces)))

    @property
    def is_operator(self) -> bool:
        """An admin that is bound to nobody. It alone may look past the boundaries of a space."""
        return "admin" in self.permissions and not (self.user or self.agent or self.application)

    @property
    def has_all_spaces(self) -> bool:
        return ANY in self.spaces

    @property
    def users(self) -> list[str]:
        """Whose erasure takes what it writes."""
        return [self.user] if self.user else []

    def access(self, space: str, record: dict[str, Any] | None) -> Mode:
        """What it may do in a space, given the space's record if there is one."""
        attached: Mode | None = record["participants"].get(self.agent) if record else None
        if space.startswith(HOME):
            own = space[1:] == self.agent or (self.is_operator and self.lists(space))
            return attached or "write" if own else "none"
        if self.lists(space):
            return attached or "write"
        return "none" if self.spaces else attached or "none"

    def need(self, permission: Permission) -> None:
        if permission not in self.permissions:
            held = ", ".join(self.permissions) or "none"
            raise PermissionDenied(f"this takes the {permission} permission; the caller has {held}")

    def need_all_spaces(self) -> None:
        if not self.has_all_spaces:
            raise PermissionDenied("this concerns every space, and the caller has only some")

    def lists(self, space: str) -> bool:
        return ANY in self.spaces or space in self.spaces

    def may_be(self, field: str, name: str | None) -> bool:
        """Whether a key with this principal may act as that user, agent or application."""
        return self.is_operator or getattr(self, field) in (name, ANY)

    def acting(self, claim: "Principal | None") -> "Principal":
        """Whom a key with this principal acts as, when its caller claims to be this."""
        claim = claim or Principal(self.tenant)
        if claim.tenant != self.tenant:
            raise PermissionDenied(f"this key is not for the tenant {shown(claim.tenant)}")
        names: dict[str, Any] = {}
        for field in _IDENTITY:
            own, claimed = getattr(self, field), getattr(claim, field)
            if claimed is not None and not self.may_be(field, claimed):
                raise PermissionDenied(
                    f"this key may not act as the {field} {shown(claimed)}; "
                    f"one made with {field}='*' may act as any"
                )
            names[field] = claimed or (None if own == ANY else own)
        permissions = tuple(p for p in claim.permissions if p in self.permissions)
        spaces = self._within(claim.spaces)
        return Principal(self.tenant, **names, permissions=permissions, spaces=spaces).checked()

    def checked(self) -> "Principal":
        if ANY in (self.user, self.agent, self.application):
            raise InvalidInput("'*' is for a key; a caller acts as one user, agent and application")
        return self

    def _within(self, claimed: Iterable[str]) -> tuple[str, ...]:
        if ANY in claimed or claimed == self.spaces:
            return self.spaces
        if foreign := [space for space in claimed if not self.lists(space)]:
            raise PermissionDenied(f"this key does not list the space {shown(foreign[0])}")
        if not claimed and ANY not in self.spaces and self.spaces:
            raise PermissionDenied("this key lists its spaces, so it cannot go by attachments")
        return tuple(claimed)
