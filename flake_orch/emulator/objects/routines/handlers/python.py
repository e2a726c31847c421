"""Python functions, and how a Python handler of either kind is called."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from flake_orch.emulator.core.types import SEMI_STRUCTURED, VARIANT
from flake_orch.emulator.objects.routines.handlers.guest import INTERPRETER_ERROR, Invocation, Open, SqlNull
from flake_orch.emulator.objects.routines.handlers.host import converse
from flake_orch.emulator.objects.routines.procedure import type_name
from flake_orch.emulator.objects.stages import urls
from flake_orch.emulator.scripting.frames import Budget
from flake_orch.emulator.scripting.values import Typed
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.scripting import Procedure

_GUEST = "flake_orch.emulator.objects.routines.handlers.python_guest"
_PATIENCE = 3  # times the limit on loops, for a body may import pandas


def run_function(session: Session, definition: Procedure, arguments: Mapping[str, Typed], seed: str) -> Typed:
    """Its sleeps take no time, since a statement cannot wait in the middle of its rows."""
    given = {name: Typed(SqlNull()) if each == (None, VARIANT) else each for name, each in arguments.items()}
    call = invocation(definition, given, seed)
    return Typed(run(session, _GUEST, call, lambda _: None))


def run(session: Session, guest: str, call: Invocation, answer: Callable[[Any], object]) -> Any:
    """`answer` takes every request but SnowflakeFile's."""
    made_up = []

    def answering(request: object) -> object:
        if not isinstance(request, Open):
            return answer(request)
        file = urls.file_at(session, *request)
        if isinstance(file.content, bytes) and not session.access.enforced:  # a simulation's, from no folder
            made_up.append(file.key)
        return file.read()

    try:
        return converse(session, guest, call, answering, Budget(session, _PATIENCE))
    except SqlError as error:
        if made_up and error.errno == INTERPRETER_ERROR:
            problem = error.message.rpartition("\n in function")[0].rpartition("\n")[2]
            raise Unsupported(
                f"Python code that fails on the made-up file '{made_up[-1]}': {problem}"
            ) from None
        raise


def invocation(definition: Procedure, arguments: Mapping[str, Typed], seed: str) -> Invocation:
    for setting in ("IMPORTS", "EXTERNAL_ACCESS_INTEGRATIONS", "SECRETS"):
        if definition.settings.get(setting, "").strip("() \n"):
            raise Unsupported(f"Python code with {setting}")
    return Invocation(
        definition.name[-1],
        definition.body or "",
        {name: _python(each) for name, each in arguments.items()},
        type_name(definition.returns) if isinstance(definition.returns, str) else "TABLE",
        seed,
        definition.settings.get("HANDLER", ""),
    )


def _python(given: Typed) -> object:
    structured = given.value is not None and given.type and given.type.name in SEMI_STRUCTURED
    return json.loads(given.value) if structured else given.value
