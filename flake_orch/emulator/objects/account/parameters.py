"""SHOW PARAMETERS: each value, and the level that set it (M-TASKS-5, T-PROP-14)."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import DEFAULTS, EXTENSION, RETENTION
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.account.settings import NAMING
from flake_orch.emulator.objects.common.show import read_like, table_of
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.storage.tables import Table
from flake_orch.model import Value
from flake_orch.model.task import TASK_PARAMETERS
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS
from flake_orch.sql.syntax.use import schema_name

Levels = dict[str, Mapping[str, Value]]  # the nearest first
_RETENTION = (RETENTION, EXTENSION)
_OF_CONTAINERS = (
    *_RETENTION,
    *TASK_PARAMETERS,
    "LOG_EVENT_LEVEL",
    "LOG_LEVEL",
    "METRIC_LEVEL",
    "TRACE_LEVEL",
)
_OF_WAREHOUSES = ("STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "STATEMENT_TIMEOUT_IN_SECONDS")
_TYPES = {bool: "BOOLEAN", int: "NUMBER", str: "STRING"}


@handles("SHOW", "PARAMETERS")
def show_parameters(request: Request) -> Result:
    cursor = request.cursor
    like = read_like(cursor)
    keys, levels = _scope(
        request, cursor.next().key if cursor.accept("IN") or cursor.accept("FOR") else "SESSION"
    )
    cursor.finish()
    levels |= {"ACCOUNT": request.session.catalog.parameters, "": DEFAULTS | NAMING}
    entries = []
    for key in sorted(filter(like.fullmatch, keys)):
        level = next(name for name, values in levels.items() if key in values)
        value, default = _text(levels[level][key]), DEFAULTS.get(key, "")
        about = {"default": _text(default), "description": "", "type": _TYPES[type(default)]}
        entries.append({"key": key, "value": value, "level": level, **about})
    return table_of(("key", "value", "default", "level", "description", "type"), entries)


def _text(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _scope(request: Request, kind: str) -> tuple[Collection[str], Levels]:
    session, cursor, catalog = request.session, request.cursor, request.session.catalog

    def containers(database: str, schema: str) -> Levels:
        inner, outer = catalog.schema(database, schema), catalog.database(database)
        return {"SCHEMA": inner.parameters, "DATABASE": outer.parameters}

    match kind:
        case "SESSION":
            return SESSION_PARAMETERS, {kind: session.parameters, "USER": session.user_parameters}
        case "ACCOUNT":
            return DEFAULTS | NAMING, {}
        case "DATABASE":
            name = session.context.database or "" if cursor.done else cursor.name()[-1]
            return _OF_CONTAINERS, {kind: catalog.database(name).parameters}
        case "SCHEMA":
            parts = (session.context.schema or "PUBLIC",) if cursor.done else cursor.name()
            return _OF_CONTAINERS, containers(*schema_name(parts, session.context))
        case "TABLE":
            table = session.get(Table, cursor.name())
            return _RETENTION, {kind: table.parameters, **containers(*table.name[:2])}
        case "TASK":
            task = session.get(TaskObject, cursor.name())
            keys = {*SESSION_PARAMETERS, *TASK_PARAMETERS, *task.definition.parameters}
            return keys, {kind: task.definition.parameters, **containers(*task.name[:2])}
        case "WAREHOUSE":
            found = request.session.access.warehouses.get(cursor.name()[-1])
            return _OF_WAREHOUSES, {kind: found.properties if found else {}}
        case "USER":
            name = session.user if cursor.done else cursor.identifier()
            return {*SESSION_PARAMETERS, "NETWORK_POLICY"}, {kind: request.session.access.users.get(name, {})}
    raise errors.compilation(f"syntax error: unexpected '{kind}'.")
