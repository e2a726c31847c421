"""Scripting's exceptions, and the signals that carry RETURN, BREAK and EXIT handlers outwards."""

from __future__ import annotations

from typing import NamedTuple

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.scripting.values import Scope, Typed
from flake_orch.errors import SqlError
from flake_orch.sql.syntax.scripting.nodes import DeclareException, Handler, Jump

STATEMENT_ERROR, EXPRESSION_ERROR = "STATEMENT_ERROR", "EXPRESSION_ERROR"


class Raised(Exception):
    """An exception on its way to a handler."""

    def __init__(self, kind: str | DeclareException, error: SqlError, offset: int) -> None:
        self.kind = kind
        self.error = error
        self.offset = offset

    def uncaught(self, text: str) -> SqlError:
        name = self.kind if isinstance(self.kind, str) else self.kind.name
        line = text.count("\n", 0, self.offset) + 1
        position = self.offset - text.rfind("\n", 0, self.offset) - 1
        message = f"Uncaught exception of type '{name}' on line {line} at position {position}"
        detail = f" : {self.error.message}" if self.error.message else ""
        return SqlError(message + detail, self.error.errno, self.error.sqlstate, self.offset)


class Guard(NamedTuple):
    """The handlers of a block that is under way."""

    handlers: tuple[Handler, ...]
    scope: Scope

    def handler_for(self, raised: Raised) -> Handler | None:
        for handler in self.handlers:
            for name in handler.names:
                if name in ("OTHER", raised.kind) or self.scope.find(name) is raised.kind:
                    return handler
        return None


class Returned(Exception):
    def __init__(self, value: Typed | Result) -> None:
        self.value = value


class Jumped(Exception):
    def __init__(self, jump: Jump) -> None:
        self.jump = jump


class Caught(Exception):
    """An EXIT handler matches: unwind to its block, and run it there."""

    def __init__(self, guard: Guard, handler: Handler, raised: Raised) -> None:
        self.guard = guard
        self.handler = handler
        self.raised = raised
