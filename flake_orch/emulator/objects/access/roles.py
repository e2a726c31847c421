"""Roles and warehouses: the account objects that tasks depend on."""

from __future__ import annotations

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import SYSTEM_ROLES, AccountObject, Securable
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.access.grants import give
from flake_orch.emulator.objects.common.listing import Entry
from flake_orch.emulator.objects.common.show import page, read_like, table_of
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.parameters import parameter_value
from flake_orch.errors import Unsupported
from flake_orch.model import Value
from flake_orch.sql.syntax.parameters import read_value
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.sql.syntax.use import after_create

# Of a warehouse's properties, only the first bears on results.
_KEPT = ("STATEMENT_TIMEOUT_IN_SECONDS", "WAREHOUSE_SIZE", "AUTO_SUSPEND", "AUTO_RESUME", "COMMENT")


def _siblings(request: Request) -> dict[str, AccountObject]:
    access = request.session.access
    return access.roles if request.header.kind == "ROLE" else access.warehouses


def _properties(cursor: Cursor) -> dict[str, Value]:
    found = {}
    while not cursor.done:
        if (key := cursor.next().key) in _KEPT and cursor.accept("="):
            value = read_value(cursor)
            found[key] = parameter_value(key, value) if key == _KEPT[0] else value
    return found


@handles("CREATE", "ROLE", "WAREHOUSE")
def create(request: Request) -> Result:
    header, session, siblings = request.header, request.session, _siblings(request)
    name, properties = header.name[-1], _properties(request.cursor)
    system = header.kind == "ROLE" and name in SYSTEM_ROLES
    if (system or name in siblings) and header.if_clause:
        return status(f"{name} already exists, statement succeeded.")
    if system or (name in siblings and not (header.or_replace or header.or_alter)):
        raise errors.exists(name)
    if header.or_replace and name in siblings:
        _remove(request, name)
    siblings[name] = AccountObject(name, request.session.clock.now, session.role, properties)
    session.context = after_create(header, session.context)
    return status(f"{header.kind.capitalize()} {name} successfully created.")


@handles("ALTER", "ROLE", "WAREHOUSE")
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


@handles("DROP", "ROLE", "WAREHOUSE")
def drop(request: Request) -> Result:
    _remove(request, name := request.header.name[-1])
    return status(f"{name} successfully dropped.")


def _remove(request: Request, name: str) -> None:
    session, gone = request.session, Securable(request.header.kind, (name,))
    _siblings(request).pop(name, None)
    session.access.forget(gone)
    if gone.kind == "ROLE":  # T-LINK-3: what it owned passes, links and all, to the role that drops it
        for each in session.catalog.each(Object):
            if each.owner == name:
                give(each, request.session.role)


def _show(request: Request, members: dict[str, AccountObject], current: str | None) -> list[Entry]:
    like = read_like(request.cursor)
    entries = [
        {"name": name, "created_on": instant(each.created), "owner": each.owner, "comment": ""}
        | {"is_default": "N", "is_current": "Y" if name == current else "N"}
        | {key.lower().removeprefix("warehouse_"): str(value) for key, value in each.properties.items()}
        for name, each in sorted(members.items())
        if like.fullmatch(name)
    ]
    return page(request.cursor, entries)


@handles("SHOW", "ROLES")
def show_roles(request: Request) -> Result:
    roles = {name: AccountObject(name, 0, "") for name in SYSTEM_ROLES} | request.session.access.roles
    names = ("created_on", "name", "is_default", "is_current", "owner", "comment")
    return table_of(names, _show(request, roles, request.session.role))


@handles("SHOW", "WAREHOUSES")
def show_warehouses(request: Request) -> Result:
    """With those that a task or this session assumes."""
    session, current = request.session, request.session.context.warehouse
    used = {current, *(task.definition.warehouse for task in session.catalog.each(TaskObject))}
    assumed = {name: AccountObject(name, 0, "PUBLIC") for name in used if name}
    defaults = {"state": "STARTED", "type": "STANDARD", "size": "X-Small", "auto_suspend": "600"}
    entries = _show(request, assumed | session.access.warehouses, current)
    return table_of(
        ("name", *defaults, "auto_resume", "is_default", "is_current", "created_on", "owner", "comment"),
        (defaults | entry | {"auto_resume": entry.get("auto_resume", "true").lower()} for entry in entries),
    )
