"""Roles, database roles and warehouses."""

from __future__ import annotations

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import SYSTEM_ROLES, AccountObject, Securable, warehouse
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.access.securables import database_role, everything, give
from flake_orch.emulator.objects.common.listing import Entry
from flake_orch.emulator.objects.common.properties import as_shown, read_properties
from flake_orch.emulator.objects.common.show import page, read_like, scope, table_of
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.parameters import parameter_value
from flake_orch.errors import Unsupported
from flake_orch.model import Value
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.sql.syntax.use import after_create

_TIMEOUT = "STATEMENT_TIMEOUT_IN_SECONDS"  # of a warehouse's properties, only this bears on results
_WAREHOUSES = """name state type size min_cluster_count:int max_cluster_count:int started_clusters:int
    running:int queued:int is_default is_current is_interactive auto_suspend:int auto_resume available
    provisioning quiescing other created_on resumed_on updated_on owner comment enable_query_acceleration
    query_acceleration_max_scale_factor:int resource_monitor actives:int pendings:int failed:int suspended:int
    uuid scaling_policy owner_role_type resource_constraint generation"""
_DEFAULTS: Entry = {
    **dict.fromkeys(("type", "scaling_policy"), "STANDARD"),
    **dict.fromkeys(("min_cluster_count", "max_cluster_count", "started_clusters"), 1),
    **dict.fromkeys(("running", "queued", "actives", "pendings", "failed", "suspended"), 0),
    **dict.fromkeys(("available", "provisioning", "quiescing", "other"), ""),
    "state": "STARTED",
    "size": "XSMALL",
    "is_interactive": "N",
    "auto_suspend": 600,
    "auto_resume": "true",
    "enable_query_acceleration": "false",
    "query_acceleration_max_scale_factor": 8,
    "resource_monitor": "null",
}
_SIZES = {"XSMALL": "X-Small", "XLARGE": "X-Large", "XXLARGE": "2X-Large", "XXXLARGE": "3X-Large"}
_SIZES |= {f"X{n}LARGE": f"{n}X-Large" for n in range(2, 7)}


def _siblings(request: Request) -> dict[str, AccountObject]:
    access = request.session.access
    kinds = {"ROLE": access.roles, "DATABASE ROLE": access.database_roles, "WAREHOUSE": access.warehouses}
    return kinds[request.header.kind]


def _name(request: Request) -> str:
    header = request.header
    return database_role(request.session, header.name) if header.kind == "DATABASE ROLE" else header.name[-1]


def _properties(cursor: Cursor) -> dict[str, Value]:
    given = read_properties(cursor).items()
    return {k: parameter_value(k, v) if k == _TIMEOUT else v for k, v in given if not isinstance(v, list)}


@handles("CREATE", "ROLE", "DATABASE ROLE", "WAREHOUSE")
def create(request: Request) -> Result:
    header, session, siblings = request.header, request.session, _siblings(request)
    name, properties = _name(request), _properties(request.cursor)
    system = header.kind == "ROLE" and name in SYSTEM_ROLES
    if (system or name in siblings) and header.if_clause:
        return status(f"{name} already exists, statement succeeded.")
    if system or (name in siblings and not (header.or_replace or header.or_alter)):
        raise errors.exists(name)
    if header.or_replace and name in siblings:
        _remove(request, name)
    siblings[name] = AccountObject(header.name[-1], session.clock.now, session.role, properties)
    session.context = after_create(header, session.context)
    return status(f"{header.kind.capitalize()} {name} successfully created.")


@handles("ALTER", "ROLE", "DATABASE ROLE", "WAREHOUSE")
def alter(request: Request) -> Result:
    header, cursor, siblings = request.header, request.cursor, _siblings(request)
    if cursor.at("RENAME") or cursor.at("ABORT"):
        raise Unsupported(f"ALTER {header.kind} {cursor.peek().key}")
    name = header.name[-1] if header.name else request.session.context.warehouse or ""
    if header.kind == "WAREHOUSE":  # one that is only assumed stays everyone's
        siblings.setdefault(name, AccountObject(name, request.session.clock.now, "PUBLIC"))
    properties = siblings[name].properties if name in siblings else {}
    if cursor.accept("UNSET"):
        for key in cursor.several(cursor.identifier):
            properties.pop(key, None)
    else:
        properties.update(_properties(cursor))
    return status()


@handles("DROP", "ROLE", "DATABASE ROLE", "WAREHOUSE")
def drop(request: Request) -> Result:
    _remove(request, name := _name(request))
    return status(f"{name} successfully dropped.")


def _remove(request: Request, name: str) -> None:
    session, gone = request.session, Securable(request.header.kind.split()[-1], (name,))
    _siblings(request).pop(name, None)
    session.access.forget(gone)
    if gone.kind == "ROLE":  # T-LINK-3: what it owned passes, links and all, to the role that drops it
        for _, each in everything(session):
            if session.access.owner(each) == name:
                give(session, each, session.role)


def _show(request: Request, members: dict[str, AccountObject], current: str | None) -> list[Entry]:
    like = read_like(request.cursor)
    entries = [
        {"name": name, "created_on": instant(each.created), "comment": ""}
        | request.session.access.shown_owner(each.owner)
        | {"is_default": "N", "is_current": "Y" if name == current else "N"}
        | as_shown(each.properties, _WAREHOUSES)
        for name, each in sorted(members.items())
        if like.fullmatch(name)
    ]
    return page(request.cursor, entries)


@handles("SHOW", "ROLES")
def show_roles(request: Request) -> Result:
    roles = {name: AccountObject(name, 0, "") for name in SYSTEM_ROLES} | request.session.access.roles
    access, current = request.session.access, request.session.role
    entries, inherited = _show(request, roles, current), access.inherited(current) - {current}
    for entry in entries:
        name = str(entry["name"])
        holders = [each.kind for each, held in access.granted_roles.items() if name in held]
        entry |= {
            "is_inherited": "Y" if name in inherited else "N",
            "assigned_to_users": holders.count("USER"),
            "granted_to_roles": holders.count("ROLE"),
            "granted_roles": len(access.granted_roles.get(Securable("ROLE", (name,)), ())),
        }
    counts = ("assigned_to_users:int", "granted_to_roles:int", "granted_roles:int")
    names = ("created_on", "name", "is_default", "is_current", "is_inherited", *counts, "owner", "comment")
    return table_of(names, entries)


@handles("SHOW", "DATABASE ROLES")
def show_database_roles(request: Request) -> Result:
    database, known = scope(request)[0], request.session.access.database_roles
    roles = {each.name: each for key, each in known.items() if key == f"{database}.{each.name}"}
    names = """created_on name is_default is_current is_inherited granted_to_roles:int
        granted_to_database_roles:int granted_database_roles:int owner comment owner_role_type"""
    return table_of(names.split(), _show(request, roles, None))


@handles("SHOW", "WAREHOUSES")
def show_warehouses(request: Request) -> Result:
    """With those that a task or this session assumes."""
    session, current = request.session, request.session.context.warehouse
    used = {current, *(task.definition.warehouse for task in session.catalog.each(TaskObject))}
    assumed = {name: AccountObject(name, 0, "PUBLIC") for name in used if name}
    rights, known = session.rights, assumed | session.access.warehouses
    seen = {
        name: each for name, each in known.items() if rights.sees(warehouse(name)) or rights.may_watch(name)
    }
    entries = [_DEFAULTS | entry for entry in _show(request, seen, current)]
    for entry in entries:
        entry["size"] = _SIZES.get(entry["size"].upper(), entry["size"].title())
        entry["resumed_on"] = entry["updated_on"] = entry["created_on"]
    return table_of(_WAREHOUSES.split(), entries)
