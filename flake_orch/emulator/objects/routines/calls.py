"""Pick the overload that a CALL means, and run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.objects.routines.procedure import type_name
from flake_orch.emulator.scripting.expressions import evaluate
from flake_orch.emulator.scripting.frames import output_variable, procedure_frame
from flake_orch.emulator.scripting.interpreter import run_body
from flake_orch.emulator.scripting.values import NULL, Scope, Typed, Variable, convert, parse_type, typed_row
from flake_orch.emulator.sessions.functions import Languages
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context
from flake_orch.sql.syntax.scripting import Procedure, ProcedureCall

_TIMESTAMPS = ("TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ")
# What an argument is coerced to, best first.
_COERCIONS: dict[str, tuple[str, ...]] = {
    "NUMBER": ("FLOAT", "VARCHAR", "BOOLEAN", "VARIANT"),
    "FLOAT": ("NUMBER", "VARCHAR", "BOOLEAN", "VARIANT"),
    "BOOLEAN": ("VARCHAR", "VARIANT"),
    "VARCHAR": ("NUMBER", "FLOAT", "BOOLEAN", "DATE", "TIME", *_TIMESTAMPS, "VARIANT"),
    "DATE": (*_TIMESTAMPS, "VARCHAR"),
    "TIME": ("VARCHAR",),
    **dict.fromkeys(_TIMESTAMPS, (*_TIMESTAMPS, "DATE", "TIME", "VARCHAR")),
    "ARRAY": ("VARIANT",),
    "OBJECT": ("VARIANT",),
    "VARIANT": ("OBJECT", "ARRAY", "VARCHAR", "NUMBER", "FLOAT", "BOOLEAN", "DATE", "TIME", *_TIMESTAMPS),
}


def call_procedure(
    session: Session, call: ProcedureCall, candidates: Sequence[tuple[Procedure, Context]]
) -> Result:
    """Each candidate comes with the context that it has under owner's rights."""
    values = [evaluate(session, Scope(), each.text) for each in call.arguments]
    fits = []
    for definition, owner in candidates:
        given = _match(definition, call, values)
        if given is not None and (cost := _cost(definition, given)) is not None:
            fits.append((cost, definition, owner, given))
    if not fits:
        raise errors.argument_types(call.name[-1], (each.type or "NULL" for each in values))
    _, definition, owner, given = min(fits, key=lambda fit: fit[0])

    outputs, arguments = _outputs(definition, list(given)), {}
    for name, written, default, _ in definition.parameters:
        value = given[name] if name in given else evaluate(session, Scope(), default or "NULL")
        arguments[name] = convert(session, value, parse_type(written).unbounded)
    if definition.strict and any(each.value is None for each in arguments.values()):
        return _result(session, definition, NULL)
    with procedure_frame(session, owner if definition.execute_as == "OWNER" else None, definition):
        return _result(session, definition, _run(session, definition, arguments, outputs))


def _outputs(definition: Procedure, given: list[str]) -> dict[str, Variable]:
    """The caller's variable for each OUT argument. `given` is in the order of the call."""
    found = {
        each.name: output_variable(given.index(each.name)) for each in definition.parameters if each.output
    }
    if len({*map(id, found.values())}) < len(found):
        raise errors.compilation("The same variable cannot be used for several OUT arguments.")
    return found


def _match(definition: Procedure, call: ProcedureCall, values: Sequence[Typed]) -> dict[str, Typed] | None:
    names = [each.name for each in definition.parameters]
    given = {
        argument.name or position: value
        for argument, position, value in zip(call.arguments, names, values, strict=False)
    }
    required = {each.name for each in definition.parameters if each.default is None}
    return given if len(given) == len(values) and required <= given.keys() <= set(names) else None


def _cost(definition: Procedure, given: Mapping[str, Typed]) -> int | None:
    total = 0
    for parameter in definition.parameters:
        if source := given.get(parameter.name, NULL).type:
            choices = (source.name, *_COERCIONS.get(source.name, ()))
            if (wanted := type_name(parameter.type)) not in choices:
                return None
            total += choices.index(wanted)
    return total


def _run(
    session: Session, definition: Procedure, arguments: Mapping[str, Typed], outputs: Mapping[str, Variable]
) -> Typed | Result:
    if definition.body is None:
        raise Unsupported("a procedure whose handler is in a staged file; put the code after AS")
    if definition.language == "SQL":
        return run_body(session, definition.body, arguments, outputs)
    if definition.language == "JAVASCRIPT":
        from flake_orch.emulator.objects.routines.handlers.javascript import run_javascript

        return run_javascript(session, definition, arguments)
    if run := session.service(Languages).get(definition.language):
        return cast("Typed | Result", run(session, definition, arguments))
    raise Unsupported(f"{definition.language.title()} procedures; replace this one with a stand-in in SQL")


def _result(session: Session, definition: Procedure, returned: Typed | Result) -> Result:
    returns = definition.returns
    if isinstance(returns, str):
        if isinstance(returned, Result):
            raise _mismatch("a table was returned, but the procedure does not declare RETURNS TABLE")
        value = convert(session, returned, to := parse_type(returns).unbounded).value
        if value is None and definition.not_null and definition.language != "SQL":  # SQL ignores it
            raise SqlError("NULL result in a non-nullable column", 100072, "22000")
        return Result([Field(definition.name[-1], to)], [(value,)])
    fields = [Field(each.name, parse_type(each.type).unbounded) for each in returns]
    if not isinstance(returned, Result):
        if returned.value is not None:
            raise _mismatch("a value was returned, but the procedure declares RETURNS TABLE")
        return Result(fields or [Field(definition.name[-1])], [])
    if not fields:
        return Result(returned.fields, returned.rows)
    if len(fields) != len(returned.fields):
        raise _mismatch("data type of returned table does not match expected returned table type")
    rows = [
        tuple(convert(session, *pair).value for pair in zip(row, (f.type for f in fields), strict=True))
        for row in (typed_row(returned, each) for each in returned.rows)
    ]
    return Result(fields, rows)


def _mismatch(detail: str) -> SqlError:
    return SqlError(f"Stored procedure execution error: {detail}", 90240, "P0000")
