"""Roles, users, warehouses and grants (X-PRIV, T-PRIV).

A role or warehouse that was never created is taken to exist and to suffice, because files assume them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from flake_orch.emulator.core.catalog import Container, Object
from flake_orch.emulator.core.governance import Attached
from flake_orch.model import Value
from flake_orch.model.walks import reached

SYSTEM_ROLES = ("ACCOUNTADMIN", "ORGADMIN", "PUBLIC", "SECURITYADMIN", "SYSADMIN", "USERADMIN")


class Securable(NamedTuple):
    kind: str
    name: tuple[str, ...] = ()


ACCOUNT = Securable("ACCOUNT")
# What is in the catalog holds its grants itself, so they follow a rename and end with a drop.
Target = Securable | Object | Container
Roles = frozenset[str] | None  # None suffices for everything


class Grant(NamedTuple):
    created: float
    granted_by: str
    grant_option: bool = False


Grants = dict[tuple[str, str], Grant]  # by privilege and role


class Token(NamedTuple):
    """A programmatic access token."""

    user: str
    name: str
    role: str | None  # its ROLE_RESTRICTION


@dataclass(eq=False)
class AccountObject:
    """A role or warehouse."""

    name: str
    created: float
    owner: str
    properties: dict[str, Value] = field(default_factory=dict)


class Access:
    def __init__(self) -> None:
        self.enforced = True  # a simulation turns this off, since files rarely hold all their grants
        self.roles: dict[str, AccountObject] = {}
        self.database_roles: dict[str, AccountObject] = {}  # as DATABASE.ROLE
        self.warehouses: dict[str, AccountObject] = {}
        self.users: dict[str, dict[str, Value]] = {}  # their parameters and properties
        self.created_users: set[str] = set()
        self.tokens: dict[str, Token] = {}  # by secret
        self.grants: dict[Target, Grants] = defaultdict(dict)
        self.future: dict[tuple[str, Target], Grants] = defaultdict(dict)  # by kind and container
        self.granted_roles: dict[Securable, dict[str, Grant]] = defaultdict(dict)  # by role or user
        self.attached: dict[Target, Attached] = {}

    def forget(self, gone: Securable) -> None:
        """Drop the grants on a role or warehouse, and those to a role or user."""
        self.grants.pop(gone, None)
        self.granted_roles.pop(gone, None)
        if gone.kind == "ROLE":
            for held in self.granted_roles.values():
                held.pop(gone.name[0], None)
            for grants in (*self.grants.values(), *self.future.values()):
                for key in [key for key in grants if key[1] == gone.name[0]]:
                    del grants[key]

    def assumed(self, role: str) -> bool:
        """Whether the role is simply taken to suffice."""
        known = role in self.roles or role in self.database_roles or role == "PUBLIC"
        return not (self.enforced and known)

    def inherited(self, *roles: str) -> frozenset[str]:
        """`roles` and every role below them."""
        below = self.granted_roles
        return frozenset(reached([*roles, "PUBLIC"], lambda role: below.get(Securable("ROLE", (role,)), ())))

    def active(self, *roles: str) -> Roles:
        if self.assumed(roles[0]):
            return None
        found = self.inherited(*roles)
        # An application's or a shared database's role is never created here, and suffices for nothing.
        return None if any(self.assumed(each) and "." not in each for each in found) else found

    def roles_of(self, user: str) -> Iterable[str]:
        return self.granted_roles.get(Securable("USER", (user,)), ())

    def may_assume(self, user: str, role: str) -> bool:
        """A user who was created is held to their roles, once they have any or `role` was created."""
        own = list(self.roles_of(user))
        if not self.enforced or user not in self.created_users or (not own and self.assumed(role)):
            return True
        held = self.inherited(*own)
        return role in held or ("ACCOUNTADMIN" in held and self.assumed(role))

    def owner(self, on: Target) -> str | None:
        if not isinstance(on, Securable):
            return on.owner
        if on.kind == "WAREHOUSE":  # one that is only assumed is everyone's
            return found.owner if (found := self.warehouses.get(on.name[0])) else "PUBLIC"
        role = (
            self.roles.get(on.name[0]) or self.database_roles.get(on.name[0]) if on.kind == "ROLE" else None
        )
        return role.owner if role else None

    def holds(self, roles: Roles, on: Target, *privileges: str) -> bool:
        """Whether one of `roles` is the owner, or holds one of `privileges`."""
        if roles is None or self.owner(on) in roles:
            return True
        return any(key[0] in privileges and key[1] in roles for key in self.grants.get(on, ()))

    def holds_any(self, roles: Roles, on: Target) -> bool:
        return self.holds(roles, on) or any(key[1] in (roles or ()) for key in self.grants.get(on, ()))

    def allows(self, role: str, on: Target, *privileges: str) -> bool:
        return self.holds(self.active(role), on, *privileges)

    def shown_owner(self, owner: str) -> dict[str, str]:
        """The two columns in which SHOW names an owner."""
        if role := self.database_roles.get(owner):
            return {"owner": role.name, "owner_role_type": "DATABASE_ROLE"}
        return {"owner": owner, "owner_role_type": "ROLE"}


def warehouse(name: str) -> Securable:
    return Securable("WAREHOUSE", (name,))
