"""Roles, warehouses and grants, as far as tasks need them (T-PRIV).

A role or warehouse that was never created is taken to exist and to suffice, because files assume them.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from flake_orch.model import Value

SYSTEM_ROLES = ("ACCOUNTADMIN", "ORGADMIN", "PUBLIC", "SECURITYADMIN", "SYSADMIN", "USERADMIN")


class Securable(NamedTuple):
    kind: str
    name: tuple[str, ...] = ()


ACCOUNT = Securable("ACCOUNT")


class Grant(NamedTuple):
    created: float
    granted_by: str
    grant_option: bool = False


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
        self.warehouses: dict[str, AccountObject] = {}
        self.users: dict[str, dict[str, Value]] = {}  # their parameters and DEFAULT_ properties
        self.grants: dict[Securable, dict[tuple[str, str], Grant]] = defaultdict(dict)  # privilege, role
        self.granted_roles: dict[Securable, dict[str, Grant]] = defaultdict(dict)  # by role or user

    def created(self, new: Securable) -> None:
        """A new schema object has only the future grants of its schema, or else of its database."""
        scopes = (self.grants.get(Securable(f"FUTURE {new.kind}", new.name[:depth])) for depth in (2, 1))
        self.grants[new] = dict(next(filter(None, scopes), {}))

    def forget(self, gone: Securable) -> None:
        """Drop the grants on an object, and those to a role."""
        self.grants.pop(gone, None)
        if gone.kind == "ROLE":
            self.granted_roles.pop(gone, None)
            for held in self.granted_roles.values():
                held.pop(gone.name[0], None)
            for on, grants in self.grants.items():
                self.grants[on] = {key: grant for key, grant in grants.items() if key[1] != gone.name[0]}

    def assumed(self, role: str) -> bool:
        """Whether the role is simply taken to suffice."""
        return not self.enforced or (role not in self.roles and role != "PUBLIC")

    def may_use(self, role: str, warehouse: str) -> bool:
        found = self.warehouses.get(warehouse)
        return not found or self.allows(
            role, Securable("WAREHOUSE", (warehouse,)), "USAGE", owner=found.owner
        )

    def inherited(self, role: str) -> set[str]:
        """`role` and every role below it."""
        found, queue = set(), [role, "PUBLIC"]
        while queue:
            if (each := queue.pop()) not in found:
                found.add(each)
                queue += self.granted_roles.get(Securable("ROLE", (each,)), ())
        return found

    def allows(self, role: str, on: Securable, *privileges: str, owner: str | None = None) -> bool:
        """Whether `role` is the owner's, or holds one of `privileges`."""
        if self.assumed(role):
            return True
        roles, held = self.inherited(role), self.grants.get(on, {})
        if owner in roles or any(map(self.assumed, roles)):
            return True
        wanted = (*privileges, "ALL") if privileges else ()
        return any((privilege, each) in held for privilege in wanted for each in roles)
