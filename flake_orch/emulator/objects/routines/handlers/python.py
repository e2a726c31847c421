"""Python functions, and how a Python handler of either kind is called."""

from __future__ import annotations

import json
from collections.abc import Mapping

from flake_orch.emulator.core.types import SEMI_STRUCTURED, VARIANT
from flake_orch.emulator.objects.routines.handlers.guest import Invocation, SqlNull
from flake_orch.emulator.objects.routines.handlers.host import converse
from flake_orch.emulator.objects.routines.procedure import type_name
from flake_orch.emulator.scripting.frames import Budget
from flake_orch.emulator.scripting.values import Typed
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import Unsupported
from flake_orch.sql.syntax.scripting import Procedure

_GUEST = "flake_orch.emulator.objects.routines.handlers.python_guest"
PATIENCE = 3  # times the limit on loops, for a body may import pandas


def run_function(session: Session, definition: Procedure, arguments: Mapping[str, Typed], seed: str) -> Typed:
    """Its sleeps take no time, since a statement cannot wait in the middle of its rows."""
    given = {name: Typed(SqlNull()) if each == (None, VARIANT) else each for name, each in arguments.items()}
    call = invocation(definition, given, seed)
    return Typed(converse(session, _GUEST, call, lambda _: None, Budget(session, PATIENCE)))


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
