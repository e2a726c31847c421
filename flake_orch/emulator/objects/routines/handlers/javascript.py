"""JavaScript procedures and functions: how values and statements pass between SQL and `api.js`."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.core.types import DATE, INTEGER, TIMESTAMP_LTZ, TIMESTAMP_NTZ, VARIANT, SqlType
from flake_orch.emulator.objects.routines.handlers.guest import Invocation
from flake_orch.emulator.objects.routines.handlers.host import converse, require
from flake_orch.emulator.objects.routines.procedure import type_name
from flake_orch.emulator.scripting import frames
from flake_orch.emulator.scripting.expressions import positional
from flake_orch.emulator.scripting.values import NULL, Typed, native, typed_row
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.scripting import Procedure
from flake_orch.sql.syntax.split import single_statement

_GUEST = "flake_orch.emulator.objects.routines.handlers.javascript_guest"


def run_javascript(session: Session, definition: Procedure, arguments: Mapping[str, Typed]) -> Typed:
    if not isinstance(definition.returns, str):
        raise Unsupported("a JavaScript procedure that returns a table")
    zone = ZoneInfo(str(session.parameter("TIMEZONE")))

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        try:
            binds = positional(_decode(each, zone) for each in request["binds"])
            result = frames.execute(session, single_statement(request["text"]), binds)
        except SqlError as error:
            if not frames.catchable(error):
                raise
            return {"error": {"code": error.errno, "state": error.sqlstate, "message": error.message}}
        return _encode_result(result, zone) | {"queryId": session.queries[-1].id}

    return _run(session, definition, arguments, frames.seed(session, definition.name[-1]), answer)


def run_function(session: Session, definition: Procedure, arguments: Mapping[str, Typed], seed: str) -> Typed:
    def refuse(_: object) -> NoReturn:
        message = f"JavaScript execution error: the function {definition.name[-1]} cannot run SQL"
        raise SqlError(message, 100132, "P0000")

    return _run(session, definition, arguments, seed, refuse)


def _run(
    session: Session,
    definition: Procedure,
    arguments: Mapping[str, Typed],
    seed: str,
    answer: Callable[[Any], object],
) -> Typed:
    require("quickjs", "JavaScript", "js")
    zone = ZoneInfo(str(session.parameter("TIMEZONE")))
    given = {name: [type_name(str(each.type)), _encode(each, zone)] for name, each in arguments.items()}
    returns = type_name(str(definition.returns))
    invocation = Invocation(definition.name[-1], definition.body or "", given, returns, seed)
    return _decode(converse(session, _GUEST, invocation, answer, frames.Budget(session)), zone)


def _encode_result(result: Result, zone: ZoneInfo) -> dict[str, Any]:
    return {
        "columns": [
            {"name": name, "type": kind.name, "scale": kind.scale or 0} for name, kind in result.fields
        ],
        "rows": [[_encode(each, zone) for each in typed_row(result, row)] for row in result.rows],
        "affected": frames.rows_changed(result) or 0,
    }


def _encode(given: Typed, zone: ZoneInfo) -> object:
    """The value as getColumnValueAsString gives it; a date or timestamp also as an instant."""
    match value := given.value:
        case None | str():
            return value
        case bool():
            return str(value).lower()
        case bytes() | bytearray():
            return value.hex().upper()
        case Decimal():
            return f"{value:f}"
        case float():
            return json.dumps(value).removesuffix(".0")
        case date():
            return _encode_instant(value, given.type or DATE, zone)
    return str(value)


def _encode_instant(value: date, kind: SqlType, zone: ZoneInfo) -> dict[str, object]:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    text = f"{moment.replace(tzinfo=None).isoformat(' ', 'milliseconds')} {moment:%z}".strip()
    moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return {
        "text": text if isinstance(value, datetime) else value.isoformat(),
        "seconds": moment.replace(microsecond=0).timestamp(),
        "nanoseconds": moment.microsecond * 1000,
        "offset": (moment.utcoffset() or timedelta()) // timedelta(minutes=1),
        "type": kind.name,
        "scale": kind.precision or 0,
    }


def _decode(sent: list[Any] | None, zone: ZoneInfo) -> Typed:
    match sent:
        case ["number", text] if text.lstrip("-").isdecimal():
            return Typed(int(text), INTEGER)
        case ["number", text]:
            return native(float(text))
        case ["json", text]:
            return Typed(text, VARIANT)
        case ["binary", octets]:
            return Typed(bytes(octets), SqlType("BINARY"))
        case ["instant", seconds, nanoseconds, kind]:
            moment = (
                datetime.fromtimestamp(seconds, UTC) + timedelta(microseconds=nanoseconds // 1000)
            ).astimezone(zone)
            if kind == "DATE":
                return Typed(moment.date(), DATE)
            if kind == "TIMESTAMP_NTZ":
                return Typed(moment.replace(tzinfo=None), TIMESTAMP_NTZ)
            return Typed(moment, TIMESTAMP_LTZ)
        case ["plain", value]:
            return native(value)
    return NULL
