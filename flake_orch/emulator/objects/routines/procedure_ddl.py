"""CREATE, ALTER, DROP, SHOW and DESCRIBE for procedures."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Field, Result, status
from flake_orch.emulator.objects.common.lifecycle import already_dropped, rename, stamp
from flake_orch.emulator.objects.common.show import Entry, listing
from flake_orch.emulator.objects.routines.procedure import (
    SHOWN,
    ProcedureObject,
    declared,
    read_signature,
    return_type,
    shown,
)
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.parameters import read_value
from flake_orch.sql.syntax.scripting import Procedure, parse_body, read_procedure
from flake_orch.sql.syntax.scripting.procedures import read_rights

_WITHOUT_EFFECT = ("LOG_LEVEL", "TRACE_LEVEL", "METRIC_LEVEL", "AUTO_EVENT_LOGGING")


@handles("CREATE", "PROCEDURE")
def create_procedure(request: Request) -> Result:
    session, header = request.session, request.header
    name = session.context.resolve(header.name)
    request.session.catalog.schema(*name[:2])
    definition = read_procedure(request.cursor, header.name)
    request.cursor.finish()
    _compile(definition)
    new = stamp(request, ProcedureObject(name=name, definition=definition))
    new.comment = definition.settings.get("COMMENT")
    old = session.find(new.namespace, name)
    if old and old.temporary == new.temporary:
        if header.if_clause:
            return status(f"{name.name} already exists, statement succeeded.")
        if header.or_alter:
            new.id, new.created, new.owner = old.id, old.created, old.owner
        elif not header.or_replace:
            raise errors.exists(name.name)
        session.remove(old)
    session.put(new)
    return status(f"Function {name.name} successfully created.")  # sic


def _compile(definition: Procedure) -> None:
    """A syntax error refuses the procedure now. A gap in the emulator waits for a call."""
    if definition.language == "SQL":
        try:
            with suppress(Unsupported):
                parse_body(definition.body or "")
        except SqlError as error:
            error.offset += definition.body_offset
            raise


def _target(request: Request) -> ProcedureObject | None:
    name = request.session.context.resolve(request.header.name)
    found = request.session.find(read_signature(request.cursor), name)
    if isinstance(found, ProcedureObject):
        return found
    if request.header.if_clause:
        return None
    raise errors.missing("procedure", name)


@handles("DROP", "PROCEDURE")
def drop_procedure(request: Request) -> Result:
    if not (old := _target(request)):
        return already_dropped(request)
    request.cursor.finish()
    request.session.remove(old)
    return status(f"{old.name.name} successfully dropped.")


@handles("ALTER", "PROCEDURE")
def alter_procedure(request: Request) -> Result:
    cursor = request.cursor
    if not (found := _target(request)):
        return status()
    if cursor.accept("RENAME", "TO"):
        return rename(request, found)
    if cursor.accept("EXECUTE", "AS"):
        found.definition = replace(found.definition, execute_as=read_rights(cursor))
    else:
        _alter_properties(request, found)
    cursor.finish()
    return status()


def _alter_properties(request: Request, found: ProcedureObject) -> None:
    cursor = request.cursor
    sets = cursor.choice("SET", "UNSET") == "SET"
    while cursor.accept(",") or not cursor.done:
        key = cursor.identifier()
        if key != "COMMENT" and key not in _WITHOUT_EFFECT:
            raise Unsupported(f"the {key} property in ALTER PROCEDURE")
        if sets:
            cursor.expect("=")
        value = str(read_value(cursor)) if sets else None
        if key == "COMMENT":
            found.comment = value


@listing("USER PROCEDURES", ProcedureObject, SHOWN)
@listing("PROCEDURES", ProcedureObject, SHOWN)
def _entry(request: Request, each: ProcedureObject) -> Entry:
    return shown(each, each.definition)


@handles("DESCRIBE", "PROCEDURE")
def describe_procedure(request: Request) -> Result:
    if not (found := _target(request)):
        raise request.cursor.error()
    definition = found.definition
    properties = {
        "signature": declared(definition.parameters),
        "returns": return_type(found.definition),
        "language": definition.language,
        "null handling": "RETURNS NULL ON NULL INPUT" if definition.strict else "CALLED ON NULL INPUT",
        "volatility": "VOLATILE",
        "execute as": definition.execute_as,
        "body": definition.body,
    }
    for key in ("IMPORTS", "HANDLER", "RUNTIME_VERSION", "PACKAGES"):
        if value := definition.settings.get(key):
            properties[key.lower()] = f"[{value[1:-1]}]" if value.startswith("(") else value
    return Result([Field("property"), Field("value")], list(properties.items()))
