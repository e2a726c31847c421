"""What Snowpark code asks of tables and stages, put as SQL, from which they can be inferred."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from textwrap import dedent

from flake_orch.errors import SqlError
from flake_orch.model import Statement
from flake_orch.sql.syntax.scripting import read_routine

_TAKING_NAMES = ("select", "groupby", "sort", "orderby", "dropduplicates", "drop", "withcolumnrenamed")
_TAKING_KEYS = ("fill", "fillna", "agg")
_OF_A_COLUMN = ("col", "sum", "avg", "mean", "min", "max", "count", "countdistinct", "upper", "lower", "trim")
_CLOSING = ("select", "groupby", "agg", "collect", "count", "first", "todf")  # no other column gets past
_NAMING = ("alias", "as", "withcolumn")


def asked_columns(create: Statement) -> list[str]:
    """A query for each."""
    frames = _read(create)
    return [f"SELECT {c} FROM {tables}" for c, tables in frames.asked if c not in frames.named]


def upload_locations(create: Statement) -> list[str]:
    """Those that `session.file` puts files in, as far as they are constant."""
    return _read(create).uploads


def _read(create: Statement) -> _Frames:
    frames = _Frames()
    with suppress(SqlError, SyntaxError, ValueError, RecursionError):
        procedure = read_routine(create.text)
        if procedure.language == "PYTHON" and procedure.body:
            frames.visit(ast.parse(dedent(procedure.body)))
    return frames


class _Frames(ast.NodeVisitor):
    def __init__(self) -> None:
        self.asked: dict[tuple[str, str], None] = {}
        self.named: set[str] = set()  # columns that the code makes
        self.uploads: list[str] = []
        self._variables: dict[str, list[str]] = {}

    def visit_Assign(self, node: ast.Assign) -> None:
        self.generic_visit(node)
        tables = self._tables(node.value)
        self._variables |= {each.id: tables for each in node.targets if isinstance(each, ast.Name)}

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self.generic_visit(node)
        self._ask(node.value, node.slice)

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        if not isinstance(node.func, ast.Attribute):
            return
        method, frame = _called(node), node.func.value
        if method in ("put", "putstream") and getattr(frame, "attr", "") == "file":
            for location in node.args[1:2]:
                self.uploads += _texts(
                    location.values[0] if isinstance(location, ast.JoinedStr) else location
                )
        if method in _NAMING and node.args:
            self.named.update(_texts(node.args[0]))
        if method == "withcolumnrenamed":
            self.named.update(name for each in node.args[1:] for name in _texts(each))
        if method == "agg" and isinstance(frame, ast.Call) and _called(frame) == "groupby":
            frame = getattr(frame.func, "value", frame)
        for argument in [*node.args, *(each.value for each in node.keywords)]:
            if method in _TAKING_NAMES or (method in _TAKING_KEYS and isinstance(argument, ast.Dict)):
                self._ask(frame, argument)
            for call in ast.walk(argument):
                if isinstance(call, ast.Call) and _called(call) in _OF_A_COLUMN and call.args:
                    self._ask(node if method == "join" else frame, call.args[0])
        if method == "join":
            for shared in [*node.args[1:2], *(each.value for each in node.keywords if each.arg == "on")]:
                for side in (frame, *node.args[:1]):
                    self._ask(side, shared)

    def _ask(self, frame: ast.expr, names: ast.expr) -> None:
        if tables := self._tables(frame):
            self.asked |= {(name, ", ".join(tables)): None for name in _texts(names)}

    def _tables(self, node: ast.expr) -> list[str]:
        """Those whose columns the frame still has."""
        if isinstance(node, ast.Name):
            return self._variables.get(node.id, [])
        if isinstance(node, ast.Attribute) and node.attr == "na":
            return self._tables(node.value)
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            return []
        if (method := _called(node)) == "table":
            return [name for each in node.args[:1] if isinstance(each, ast.Constant) for name in _texts(each)]
        joined = self._tables(node.args[0]) if method == "join" and node.args else []
        return [] if method in _CLOSING else [*dict.fromkeys([*self._tables(node.func.value), *joined])]


def _called(call: ast.Call) -> str:
    """Snowpark has each method in two spellings."""
    return str(getattr(call.func, "attr", getattr(call.func, "id", ""))).replace("_", "").lower()


def _texts(node: ast.expr) -> Iterator[str]:
    for each in getattr(node, "elts", None) or getattr(node, "keys", [node]):
        if isinstance(each, ast.Constant) and isinstance(each.value, str) and each.value != "*":
            yield each.value if '"' in each.value else each.value.upper()
