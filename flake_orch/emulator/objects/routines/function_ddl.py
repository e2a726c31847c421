"""CREATE FUNCTION, DROP FUNCTION and SHOW USER FUNCTIONS."""

from __future__ import annotations

from contextlib import suppress

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.common import lifecycle
from flake_orch.emulator.objects.common.show import page, read_like, scope, table_of
from flake_orch.emulator.objects.routines import function_handlers  # noqa: F401  (it registers its languages)
from flake_orch.emulator.objects.routines.procedure import SHOWN, namespace, read_signature, shown
from flake_orch.emulator.query import Planner
from flake_orch.emulator.query.expressions import udfs
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.user_functions import FunctionObject, Overload
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.errors import Unsupported
from flake_orch.sql.syntax.scripting import read_procedure


@handles("CREATE", "FUNCTION", "DATA METRIC FUNCTION")
def create_function(request: Request) -> Result:
    session, header, cursor = request.session, request.header, request.cursor
    name = session.context.resolve(header.name)
    request.session.catalog.schema(*name[:2])
    cursor.tokens = [each for each in cursor.tokens if each.key != "MEMOIZABLE"]  # it only saves time
    first = cursor.index
    definition = read_procedure(cursor, header.name)
    cursor.finish()
    with suppress(Unsupported):  # a mistake refuses the function now; a gap in the emulator waits for a call
        udfs.check(Scope.of(Planner(session)), name, definition)
    signature = namespace([each.type for each in definition.parameters])
    found = lifecycle.existing(request, FunctionObject, name)
    if not isinstance(found, FunctionObject):
        session.put(found := lifecycle.stamp(request, FunctionObject(name=name, overloads={})))
    if signature in found.overloads and not (header.or_replace or header.or_alter):
        if header.if_clause:
            return status(f"{name.name} already exists, statement succeeded.")
        raise errors.exists(name.name)
    found.overloads = {**found.overloads, signature: Overload(definition, cursor.since(first))}
    return status(f"Function {name.name} successfully created.")


@handles("DROP", "FUNCTION")
def drop_function(request: Request) -> Result:
    session = request.session
    name, signature = session.context.resolve(request.header.name), read_signature(request.cursor)
    request.cursor.finish()
    found = session.find(FunctionObject.namespace, name)
    if not isinstance(found, FunctionObject) or signature not in found.overloads:
        if request.header.if_clause:
            return lifecycle.already_dropped(request)
        raise errors.missing("function", name)
    found.overloads = {key: each for key, each in found.overloads.items() if key != signature}
    if not found.overloads:
        session.remove(found)
    return status(f"{name.name} successfully dropped.")


@handles("SHOW", "USER FUNCTIONS")
def show_user_functions(request: Request) -> Result:
    """A row for each overload."""
    like, flags = read_like(request.cursor), ("is_external_function", "is_memoizable", "is_data_metric")
    entries = [
        shown(each, overload.definition) | dict.fromkeys(flags, "N")
        for each in sorted(request.session.each(FunctionObject, *scope(request)), key=lambda each: each.name)
        for overload in each.overloads.values()
        if like.fullmatch(each.name.name)
    ]
    return table_of([*SHOWN.split(), flags[0], "language", *flags[1:]], page(request.cursor, entries))
