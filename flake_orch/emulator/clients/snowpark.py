"""Python procedures. Snowpark's statements arrive as the connector's requests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any

from flake_orch.emulator.clients.server.api import failure
from flake_orch.emulator.clients.server.binds import decode_binds
from flake_orch.emulator.clients.server.wire import encode_result
from flake_orch.emulator.clients.submission import Submission
from flake_orch.emulator.core.result import Result, Row
from flake_orch.emulator.core.types import SEMI_STRUCTURED, VARIANT, constant
from flake_orch.emulator.objects.routines.handlers.guest import Download, Upload
from flake_orch.emulator.objects.routines.handlers.host import require
from flake_orch.emulator.objects.routines.handlers.python import invocation, run
from flake_orch.emulator.objects.stages.transfer import Transfer
from flake_orch.emulator.scripting import frames
from flake_orch.emulator.scripting.values import Typed, compute
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.scripting import Procedure
from flake_orch.sql.syntax.tokens import string_literal

_GUEST = "flake_orch.emulator.objects.routines.handlers.snowpark_guest"


def run_python(session: Session, definition: Procedure, arguments: Mapping[str, Typed]) -> Typed | Result:
    require("snowflake.snowpark", "Python", "snowpark")

    def answer(request: dict[str, Any] | Upload | Download | float) -> object:
        if isinstance(request, float | int):  # time.sleep
            return session.jobs.job.wait(request)
        try:
            if not isinstance(request, dict):
                return (
                    _upload(session, request) if isinstance(request, Upload) else _download(session, request)
                )
            frames.admit(request["sqlText"])
            return _answer_query(session, request)
        except SqlError as error:
            if not frames.catchable(error):
                raise
            return failure(error)

    call = invocation(definition, arguments, frames.seed(session, definition.name[-1]))
    value = run(session, _GUEST, call, answer)
    if call.returns == "TABLE":
        return session.jobs.find_query(value).outcome()
    if call.returns in SEMI_STRUCTURED:
        return Typed(value and compute(session, Typed(value, VARIANT).sql).value, VARIANT)
    return compute(session, constant(value))


def _run(session: Session, submission: Submission) -> Result:
    job = submission.job(session)
    work = job.work
    assert work
    session.jobs.job.work = lambda _: work(job.query)  # the CALL's job does it; this one is never launched
    return session.execute(job.query.text)


def _upload(session: Session, file: Upload) -> Sequence[Row]:
    local, location, packed = map(
        string_literal, (f"file://{file.name}", file.location, file.source_compression)
    )
    options = (
        f"AUTO_COMPRESS = {file.auto_compress} SOURCE_COMPRESSION = {packed} OVERWRITE = {file.overwrite}"
    )
    put = Submission(f"PUT {local} {location} {options}", folder=Path(), stream=BytesIO(file.content))
    return _run(session, put).rows


def _download(session: Session, wanted: Download) -> list[tuple[str, bytes]]:
    transfer = _run(session, Submission(f"GET {string_literal(wanted.location)} 'file://.'"))
    assert isinstance(transfer, Transfer)  # without a folder, nothing is written
    location = transfer.location
    files = [each for each in location.files() if each.key == location.prefix or not wanted.whole_name]
    if wanted.whole_name and not files:
        raise SqlError(f"Remote file '{wanted.location}' was not found.", 100112, "22000")
    return [(PurePosixPath(each.key).name, each.read()) for each in files]


def _answer_query(session: Session, request: dict[str, Any]) -> dict[str, Any]:
    binds, describe = decode_binds(request.get("bindings") or {}), bool(request.get("describeOnly"))
    result = _run(session, Submission(request["sqlText"], binds, describe_only=describe))
    if isinstance(result, Transfer):
        raise Unsupported("a PUT or GET statement in a Python procedure; use session.file")
    data = encode_result(result, arrow=True)
    query = session.queries.pop() if describe else session.queries[-1]
    zone = [{"name": "TIMEZONE", "value": session.parameter("TIMEZONE")}]
    return {"success": True, "data": data | {"queryId": query.id, "parameters": zone}}
