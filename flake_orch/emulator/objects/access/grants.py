"""GRANT, REVOKE and SHOW GRANTS. Every grant is recorded; those that tasks need are enforced (T-PRIV)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from flake_orch.emulator.core.access import ACCOUNT, AccountObject, Grant, Securable
from flake_orch.emulator.core.catalog import Container, Object
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.common.listing import Entry
from flake_orch.emulator.objects.common.show import table_of
from flake_orch.emulator.objects.tasks.ddl import before_transfer
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import Unsupported
from flake_orch.model import Name
from flake_orch.model.names import quote
from flake_orch.sql.syntax.tokens import END, STRING, Cursor
from flake_orch.sql.syntax.use import schema_name

Owned = Object | Container | AccountObject
_OF_ACCOUNT = ("DATABASE", "WAREHOUSE", "ROLE", "USER", "INTEGRATION", "MONITOR", "POOL", "VOLUME", "SHARE")
_TASK_PRIVILEGES = ("EXECUTE TASK", "EXECUTE MANAGED TASK", "MONITOR EXECUTION")
_COLUMNS = "created_on privilege granted_on name granted_to grantee_name grant_option granted_by"


def _words(cursor: Cursor, *stop: str) -> str:
    return " ".join(cursor.until(*stop).upper().split())


def _read_object(request: Request) -> Securable:
    cursor, context, words = request.cursor, request.session.context, []
    if cursor.accept("ACCOUNT"):
        return ACCOUNT
    while cursor.peek(1).kind != END and cursor.peek(1).key not in (".", "(", "TO", "FROM"):
        words.append(cursor.next().key)
    kind, parts = " ".join(words) or "TABLE", cursor.name()
    if cursor.at("("):
        cursor.parenthesized()
    if kind.endswith(_OF_ACCOUNT):
        return Securable(kind, parts)
    if kind == "TASK":
        return Securable(kind, request.session.get(TaskObject, parts).name)
    return Securable(kind, schema_name(parts, context) if kind == "SCHEMA" else context.resolve(parts))


def _read_targets(request: Request) -> tuple[list[Securable], bool]:
    """What follows ON, and whether it names all of a kind."""
    cursor, catalog = request.cursor, request.session.catalog
    if cursor.peek().key not in ("ALL", "FUTURE"):
        return [_read_object(request)], False
    future, kind = cursor.next().key == "FUTURE", _words(cursor, "IN").removesuffix("S")
    cursor.expect("IN")
    scope = _read_object(request)
    if future:
        return [Securable(f"FUTURE {kind}", scope.name)], True
    if not _owned(request.session, scope):  # only assumed
        return [], True
    if kind == "SCHEMA":
        return [Securable(kind, (*scope.name, each)) for each in catalog.database(*scope.name).schemas], True
    return [Securable(kind, e.name) for e in catalog.each(Object, *scope.name) if e.kind == kind], True


def _read_grantee(cursor: Cursor) -> Securable:
    words = []
    while (
        cursor.peek().key in ("DATABASE", "APPLICATION", "ROLE", "USER", "SHARE")
        and cursor.peek(1).kind != END
    ):
        words.append(cursor.next().key)
    return Securable(" ".join(words) or "ROLE", (_read_role(cursor),))


def _read_role(cursor: Cursor) -> str:
    return cursor.string() if cursor.peek().kind == STRING else ".".join(cursor.name())


def _owned(session: Session, target: Securable) -> Owned | None:
    kind, name = target
    if kind in ("ROLE", "WAREHOUSE"):
        return (session.access.roles if kind == "ROLE" else session.access.warehouses).get(name[-1])
    if kind in ("DATABASE", "SCHEMA"):
        database = session.catalog.databases.get(name[0])
        return database.schemas.get(name[1]) if database and kind == "SCHEMA" else database
    if len(name) != 3:
        return None
    found = (session.catalog.find(namespace, Name(*name)) for namespace in (kind, Object.namespace))
    return next((each for each in found if each and each.kind == kind), None)


def give(owned: Owned, role: str) -> None:
    owned.owner = role
    if isinstance(owned, TaskObject):
        owned.define(replace(owned.definition, owner=role))


@handles("GRANT")
@handles("REVOKE")
def grant_or_revoke(request: Request) -> Result:
    cursor, session = request.cursor, request.session
    granting = request.header.verb == "GRANT"
    preposition, only_option = "TO" if granting else "FROM", cursor.accept("GRANT", "OPTION", "FOR")
    grant = Grant(session.clock.now, request.session.role)
    if cursor.accept("ROLE") or cursor.accept("DATABASE", "ROLE") or cursor.accept("APPLICATION", "ROLE"):
        roles = cursor.several(lambda: _read_role(cursor))
        cursor.expect(preposition)
        held = session.access.granted_roles[_read_grantee(cursor)]
        for role in roles:
            held.pop(role, None)
        held.update(dict.fromkeys(roles, grant) if granting else {})
        return status()
    privileges = cursor.several(lambda: _words(cursor, ",", "ON").replace("ALL PRIVILEGES", "ALL"))
    cursor.expect("ON")
    targets, all_of_kind = _read_targets(request)
    cursor.expect(preposition)
    kind, (role,) = _read_grantee(cursor)
    grant = grant._replace(grant_option=cursor.accept("WITH", "GRANT", "OPTION"))
    if kind != "ROLE" or only_option:  # neither changes what a role may do
        return status()
    for target in targets:
        grants = session.access.grants[target]
        if not granting:
            for key in [k for k in grants if k[1] == role and (k[0] in privileges or "ALL" in privileges)]:
                del grants[key]
        elif privileges == ["OWNERSHIP"] and (owned := _owned(session, target)):
            if isinstance(owned, TaskObject) and owned.owner != role:
                before_transfer(session, owned, all_of_kind)
            if cursor.at("REVOKE", "CURRENT", "GRANTS"):
                grants.clear()
            give(owned, role)
        else:
            grants.update({(privilege, role): grant for privilege in privileges})
    return status()


def _entry(privilege: str, on: Securable, grantee: Securable, grant: Grant) -> Entry:
    return {
        "created_on": instant(grant.created),
        "privilege": privilege,
        "granted_on": on.kind.replace(" ", "_"),
        "name": ".".join(map(quote, on.name)) or "EMULATOR",
        "role": on.name and on.name[-1],
        "granted_to": grantee.kind,
        "grantee_name": grantee.name[0],
        "grant_option": str(grant.grant_option).lower(),
        "granted_by": grant.granted_by,
    }


def _grants_on(session: Session, on: Securable) -> Iterator[Entry]:
    if owned := _owned(session, on):
        yield _entry(
            "OWNERSHIP", on, Securable("ROLE", (owned.owner,)), Grant(owned.created, owned.owner, True)
        )
    for (privilege, role), grant in session.access.grants.get(on, {}).items():
        yield _entry(privilege, on, Securable("ROLE", (role,)), grant)


def _grants_to(session: Session, grantee: Securable) -> Iterator[Entry]:
    access, (role,) = session.access, grantee.name
    for name, grant in access.granted_roles.get(grantee, {}).items():
        yield _entry("USAGE", Securable("ROLE", (name,)), grantee, grant)
    if grantee.kind != "ROLE":
        return
    for privilege in _TASK_PRIVILEGES:  # what the role is only taken to have, or has through ALL
        if (privilege, role) not in access.grants.get(ACCOUNT, {}) and (
            access.assumed(role) or ("ALL", role) in access.grants.get(ACCOUNT, {})
        ):
            yield _entry(privilege, ACCOUNT, grantee, Grant(0, ""))
    objects = [Securable(each.kind, each.name) for each in session.catalog.each(Object) if each.owner == role]
    for on in dict.fromkeys([*objects, *access.grants]):
        if not on.kind.startswith("FUTURE"):
            yield from (entry for entry in _grants_on(session, on) if entry["grantee_name"] == role)


@handles("SHOW", "GRANTS")
def show_grants(request: Request) -> Result:
    cursor, session, columns = request.cursor, request.session, _COLUMNS
    if cursor.accept("ON"):
        entries = list(_grants_on(session, _read_object(request)))
    elif cursor.accept("TO"):
        entries = list(_grants_to(session, _read_grantee(cursor)))
    elif cursor.accept("OF"):
        role, columns = _read_grantee(cursor), "created_on role granted_to grantee_name granted_by"
        holders = session.access.granted_roles.items()
        entries = [_entry("", role, who, held[role.name[0]]) for who, held in holders if role.name[0] in held]
    else:
        raise Unsupported("SHOW GRANTS without ON, TO or OF")
    cursor.finish()
    return table_of(columns.split(), entries)
