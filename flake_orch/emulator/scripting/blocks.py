"""Anonymous blocks and EXECUTE IMMEDIATE."""

from __future__ import annotations

from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.core.types import VARCHAR
from flake_orch.emulator.scripting.interpreter import execute_immediate, run_body
from flake_orch.emulator.scripting.values import Scope
from flake_orch.emulator.sessions.dispatch import HANDLERS, Request, handles
from flake_orch.sql.syntax.scripting import parse_body
from flake_orch.sql.syntax.scripting.nodes import Immediate


@handles("BLOCK")
def block(request: Request) -> Result:
    with request.session.scope():
        returned = run_body(request.session, request.text, {})
    if isinstance(returned, Result):
        return Result(returned.fields, returned.rows)
    return Result([Field("anonymous block", returned.type or VARCHAR)], [(returned.value,)])


@handles("EXECUTE", "IMMEDIATE")
def immediate(request: Request) -> Result:
    if request.cursor.tokens[2].key == "FROM":
        return HANDLERS["EXECUTE", "IMMEDIATE FROM"](request)
    node = parse_body(request.text)
    assert isinstance(node, Immediate)
    return execute_immediate(request.session, node, Scope())
