"""Python procedures. Snowpark's statements arrive as the connector's requests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flake_orch.emulator.clients.server.api import failure
from flake_orch.emulator.clients.server.binds import decode_binds
from flake_orch.emulator.clients.server.wire import encode_result
from flake_orch.emulator.clients.submission import Submission
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.core.types import SEMI_STRUCTURED, VARIANT, constant
from flake_orch.emulator.objects.routines.handlers.host import converse, require
from flake_orch.emulator.objects.routines.handlers.python import PATIENCE, invocation
from flake_orch.emulator.scripting import frames
from flake_orch.emulator.scripting.values import Typed, compute
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.scripting import Procedure

_GUEST = "flake_orch.emulator.objects.routines.handlers.snowpark_guest"


def run_python(session: Session, definition: Procedure, arguments: Mapping[str, Typed]) -> Typed | Result:
    require("snowflake.snowpark", "Python", "snowpark")

    def answer(request: dict[str, Any] | float) -> object:
        if not isinstance(request, dict):  # time.sleep
            return session.jobs.job.wait(request)
        if request["sqlText"].upper().split()[:1] in (["PUT"], ["GET"]):
            raise Unsupported("PUT and GET in a Python procedure")
        try:
            frames.admit(request["sqlText"])
            return _answer_query(session, request)
        except SqlError as error:
            if not frames.catchable(error):
                raise
            return failure(error)

    call = invocation(definition, arguments, frames.seed(session, definition.name[-1]))
    value = converse(session, _GUEST, call, answer, frames.Budget(session, PATIENCE))
    if call.returns == "TABLE":
        return session.jobs.find_query(value).outcome()
    if call.returns in SEMI_STRUCTURED:
        return Typed(value and compute(session, Typed(value, VARIANT).sql).value, VARIANT)
    return compute(session, constant(value))


def _answer_query(session: Session, request: dict[str, Any]) -> dict[str, Any]:
    binds, describe = decode_binds(request.get("bindings") or {}), bool(request.get("describeOnly"))
    job = Submission(request["sqlText"], binds, describe_only=describe).job(session)
    work = job.work
    assert work
    session.jobs.job.work = lambda _: work(job.query)  # the CALL's job does it; this one is never launched
    data = encode_result(session.execute(job.query.text), arrow=True)
    query = session.queries.pop() if describe else session.queries[-1]
    zone = [{"name": "TIMEZONE", "value": session.parameter("TIMEZONE")}]
    return {"success": True, "data": data | {"queryId": query.id, "parameters": zone}}
