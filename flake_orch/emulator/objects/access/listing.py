"""SHOW GRANTS, and the functions that tell a session's roles."""

from __future__ import annotations

import json
from collections.abc import Iterator

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import ACCOUNT, Grant, Securable, Target
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.core.types import BOOLEAN
from flake_orch.emulator.objects.access import securables
from flake_orch.emulator.objects.account import accepted
from flake_orch.emulator.objects.common.listing import Entry
from flake_orch.emulator.objects.common.show import page, table_of
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant, scalar
from flake_orch.emulator.sessions.logins import FIRST_USER
from flake_orch.emulator.sessions.session import Session
from flake_orch.model.names import quote

_COLUMNS = "created_on privilege granted_on name granted_to grantee_name grant_option granted_by"
_BELOW = {
    "ACCOUNTADMIN": ("SECURITYADMIN", "SYSADMIN", "USERADMIN"),
    "SECURITYADMIN": ("USERADMIN",),
}


def _shown(session: Session, each: Securable) -> Securable:
    """A database role under its own kind, with its database apart."""
    if each.kind == "ROLE" and (role := session.access.database_roles.get(each.name[0])):
        return Securable("DATABASE ROLE", (each.name[0].removesuffix(f".{role.name}"), role.name))
    return each


def _entry(session: Session, privilege: str, on: Securable, grantee: Securable, grant: Grant) -> Entry:
    on, grantee = _shown(session, on), _shown(session, grantee)
    return {
        "created_on": instant(grant.created),
        "privilege": privilege,
        "granted_on": on.kind.replace(" ", "_"),
        "name": ".".join(map(quote, on.name)) or "EMULATOR",
        "role": on.name and on.name[-1],
        "granted_to": grantee.kind.replace(" ", "_"),
        "grantee_name": ".".join(grantee.name),
        "grant_option": str(grant.grant_option).lower(),
        "granted_by": grant.granted_by,
        "granted_by_role_type": session.access.shown_owner(grant.granted_by)["owner_role_type"],
    }


def _grants_on(
    session: Session, named: Securable, target: Target, only: str | None = None
) -> Iterator[Entry]:
    grants = session.access.grants.get(target, {})
    if owner := session.access.owner(target):
        grants = {("OWNERSHIP", owner): Grant(getattr(target, "created", 0), owner, True)} | grants
    for (privilege, role), grant in grants.items():
        if only in (None, role):
            yield _entry(session, privilege, named, Securable("ROLE", (role,)), grant)


def _grants_to(session: Session, grantee: Securable) -> Iterator[Entry]:
    access, (role,) = session.access, grantee.name
    below = dict(access.granted_roles.get(grantee, {}))
    things = list(securables.everything(session)) if grantee.kind == "ROLE" else []
    if grantee == ("USER", (FIRST_USER,)) and FIRST_USER not in access.created_users:
        below = {"ACCOUNTADMIN": Grant(0, "")} | below
    if grantee.kind == "ROLE" and access.assumed(role):  # it suffices, so it is shown above every other
        used = {each.context.role or role for each in session.jobs.queries.values()}
        owners = {access.owner(target) or role for _, target in things}
        owners = {*owners, *used, session.role, "ACCOUNTADMIN"} - {role, "PUBLIC"}
        below = dict.fromkeys(sorted(owners), Grant(0, "")) | below
        for privilege in securables.all_privileges("ACCOUNT"):
            if (privilege, role) not in access.grants.get(ACCOUNT, {}):
                yield _entry(session, privilege, ACCOUNT, grantee, Grant(0, ""))
    for name, grant in below.items():
        yield _entry(session, "USAGE", Securable("ROLE", (name,)), grantee, grant)
    for named, target in things:
        yield from _grants_on(session, named, target, role)


@handles("SHOW", "GRANTS")
def show_grants(request: Request) -> Result:
    cursor, session, columns = request.cursor, request.session, _COLUMNS
    if cursor.accept("ON"):
        named, target = securables.read_object(session, cursor)
        securables.require_visible(session, named, target)
        in_catalog = named.kind == "DATABASE" or (named.name[1:] and named.kind not in accepted.KINDS)
        if in_catalog and isinstance(target, Securable):
            raise errors.missing(named.kind, ".".join(named.name))
        entries = list(_grants_on(session, named, target))
        columns = columns.replace("granted_by", "granted_by_role_type granted_by")
    elif cursor.accept("OF"):
        expiring = " expires_on" * cursor.at("ROLE")
        role = securables.read_grantee(session, cursor)
        columns = f"created_on role granted_to grantee_name granted_by{expiring}"
        holders = ((who, held.get(role.name[0])) for who, held in session.access.granted_roles.items())
        entries = [_entry(session, "", role, who, grant) for who, grant in holders if grant]
    else:
        grantee = securables.read_grantee(session, cursor) if cursor.accept("TO") else None
        grantee = grantee or Securable("USER", (session.user,))
        entries = list(_grants_to(session, grantee))
        columns = (
            columns.replace(" name ", " name role ") + " expires_on" if grantee.kind == "USER" else columns
        )
    return table_of(columns.split(), page(cursor, entries))


@handles("SHOW", "FUTURE GRANTS")
def show_future_grants(request: Request) -> Result:
    cursor, session = request.cursor, request.session
    role = container = None
    if cursor.choice("IN", "TO") == "TO":
        role = securables.read_grantee(session, cursor).name[0]
    else:
        named, container = securables.read_object(session, cursor)
        securables.require_visible(session, named, container)
    names = {target: named.name for named, target in securables.everything(session)}
    entries = [
        _entry(session, privilege, Securable(kind, names[each]), Securable("ROLE", (grantee,)), grant)
        for (kind, each), grants in session.access.future.items()
        for (privilege, grantee), grant in grants.items()
        if each in names and (each is container or grantee == role)
    ]
    for entry in entries:
        entry["grant_on"], entry["grant_to"] = entry["granted_on"], entry["granted_to"]
        entry["name"] += f".<{entry['grant_on']}>"
    columns = "created_on privilege grant_on name grant_to grantee_name grant_option"
    return table_of(columns.split(), page(cursor, entries))


@scalar("IS_ROLE_IN_SESSION", returns=BOOLEAN)
def is_role_in_session(session: Session, role: str) -> bool:
    """The real hierarchy counts, even of a role that is taken to suffice."""
    active = session.access.inherited(session.role, *session.rights.secondary_roles)
    held = session.access.inherited(*active.union(*(_BELOW.get(each, ()) for each in active)))
    return role in held or role.upper() in held


@scalar("IS_DATABASE_ROLE_IN_SESSION", returns=BOOLEAN)
def is_database_role_in_session(session: Session, role: str) -> bool:
    return is_role_in_session(session, f"{session.context.database}.{role}")


@scalar("CURRENT_SECONDARY_ROLES")
def current_secondary_roles(session: Session) -> str:
    roles = ",".join(session.rights.secondary_roles)
    value = "ALL" if session.rights.secondary is None else roles
    return json.dumps({"roles": roles, "value": value}, separators=(",", ":"))


@scalar("CURRENT_AVAILABLE_ROLES")
def current_available_roles(session: Session) -> str:
    held = session.access.inherited(session.role, *session.access.roles_of(session.user))
    return json.dumps(sorted(held - set(session.access.database_roles)), separators=(",", ":"))


scalar("CURRENT_ROLE_TYPE")(lambda session: session.access.shown_owner(session.role)["owner_role_type"])
