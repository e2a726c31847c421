"""What a session's roles may see and do (X-PRIV)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import ACCOUNT, Access, Roles, Target, warehouse
from flake_orch.emulator.core.catalog import Catalog, Object
from flake_orch.emulator.core.governance import Policy, Tag
from flake_orch.errors import SqlError
from flake_orch.model.names import quote

SYSTEM = "ACCOUNTADMIN"  # a role that always suffices


def insufficient(kind: str, name: str) -> SqlError:
    message = f"SQL access control error:\nInsufficient privileges to operate on {kind.lower()} '{name}'"
    return SqlError(message, 3001, "42501")


class Rights:
    def __init__(self, access: Access, catalog: Catalog, user: str, role: Callable[[], str]) -> None:
        self._access, self._catalog, self._user, self._role = access, catalog, user, role
        self.primary = role()  # as the login or USE ROLE set it; an owner's rights procedure has another
        self.secondary: tuple[str, ...] | None = None  # None is ALL
        self.restricted = False  # by a token that is tied to one role
        self.task: Object | None = None  # whose body the session runs
        self._acting: str | None = None

    @property
    def key(self) -> object:
        """All but the current role that a plan depends on."""
        return (self._user, self.primary, self.secondary) if self._access.granted_roles else None

    @property
    def secondary_roles(self) -> tuple[str, ...]:
        if self._acting or self._role() != self.primary:
            return ()
        return tuple(self._access.roles_of(self._user)) if self.secondary is None else self.secondary

    @property
    def roles(self) -> Roles:
        role = self._acting or self._role()
        return None if self._access.assumed(role) else self._access.active(role, *self.secondary_roles)

    @property
    def creating_roles(self) -> Roles:
        """Secondary roles authorize everything but CREATE (X-PRIV-4)."""
        return self._access.active(self._acting or self._role())

    @contextmanager
    def acting_as(self, role: str) -> Iterator[None]:
        """For the definition of a view, function or policy, which has its owner's rights."""
        outer, self._acting = self._acting, role
        try:
            yield
        finally:
            self._acting = outer

    def holds(self, on: Target, *privileges: str) -> bool:
        return self._access.holds(self.roles, on, *privileges)

    def may_use(self, name: str) -> bool:
        """Of a warehouse."""
        return self.holds(warehouse(name), "USAGE")

    def may_watch(self, name: str) -> bool:
        """Whether it sees other users' queries on a warehouse."""
        return self.holds(warehouse(name), "MONITOR", "OPERATE") or self.holds(ACCOUNT, "MANAGE WAREHOUSES")

    def sees(self, on: Target) -> bool:
        applying = [f"APPLY {on.kind}"] if isinstance(on, Policy | Tag) else []  # X-POLICY-4
        return self._access.holds_any(self.roles, on) or self.holds(ACCOUNT, "MANAGE GRANTS", *applying)

    def reaches(self, database: str, schema: str | None = None) -> bool:
        """Whether it has some privilege on each. What does not exist is not hidden."""
        return self._on_each(self.sees, database, schema)

    def uses(self, database: str, schema: str | None = None) -> bool:
        """Whether it has USAGE on each, which listing their objects takes."""
        return self.holds(ACCOUNT, "MANAGE GRANTS") or self._on_each(
            lambda on: self.holds(on, "USAGE"), database, schema
        )

    def _on_each(self, enough: Callable[[Target], bool], database: str, schema: str | None) -> bool:
        if (roles := self.roles) is None or not (outer := self._catalog.databases.get(database)):
            return True
        inner = outer.schemas.get(schema or "")
        through_role = any(role.rpartition(".")[0] == database for role in roles)
        return (through_role or enough(outer)) and (not inner or enough(inner))

    def finds(self, found: Object) -> bool:
        return self.roles is None or found.temporary or (self.reaches(*found.name[:2]) and self.sees(found))

    def require_reach(self, database: str | None, schema: str | None = None) -> None:
        if database and not self.reaches(database):
            raise errors.missing("database", quote(database))
        if database and schema and not self.reaches(database, schema):
            raise errors.missing("schema", f"{quote(database)}.{quote(schema)}")

    def require(self, found: Object, *privileges: str) -> None:
        """Ownership, or one of `privileges`."""
        if not self.holds(found, *privileges):
            raise insufficient(found.kind, found.name.name)
