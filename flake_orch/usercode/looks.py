"""Notice when the user's code looks into text that holds a mark, and so would go by the mark, not its value.

Any f-string turns a stand-in into a plain `str`, which notices nothing. So their code is compiled with a hook
around each operand of a comparison, and each call and subscript that can look into text.
"""

from __future__ import annotations

import ast
import builtins
import math
import re
from collections.abc import Callable
from functools import lru_cache, partial
from types import BuiltinMethodType, CodeType
from typing import Any

from flake_orch.usercode.marks import MARK, Mark, is_marked, mended, readable
from flake_orch.usercode.sandbox import notice

FOUND = "the result of its SQL"  # the label of what is only known once a statement has run
_ASKING = ("is", "startswith", "endswith", "find", "rfind", "index", "rindex", "count")
_KEEPING = ("format", "join", "strip", "lstrip", "rstrip", "replace")  # leave a value as a task has it
_SEARCHING = ("get", "match", "fullmatch", "search", "findall", "finditer")
_CALLS = frozenset({*dir(str), *_SEARCHING, "int", "float", "len", "type", "isclose", "min", "max"})
_METHODS = {ast.Eq: "__eq__", ast.NotEq: "__eq__", ast.In: "__hash__", ast.NotIn: "__hash__"}
steered: dict[str, None] = {}  # what the code has looked into outside any step


class Watched:
    """A stand-in that has its own answer to what Python would not ask it."""

    _what: str  # that it stands for

    def _identical(self, constant: bool | None) -> bool:
        return False

    def _converted(self, kind: Any) -> Any:
        """By `int`, `float` or `len`."""
        return kind(self)


def steer(need: str) -> None:
    if not notice(need):
        steered[need] = None


def _marks(value: object) -> list[Mark] | None:
    """None unless it is text that a mark may decide. A run date among other words is taken not to."""
    if not issubclass(type(value), str) or not is_marked(text := str.__str__(value)):
        return None
    marks = [Mark.read(each) for each in MARK.findall(mended(text))]
    dates = all(each.sql and each.label != FOUND for each in marks)
    return None if marks and dates and not _is_bare(text) else marks


def _is_bare(text: Any) -> bool:
    return not any(map(str.isalpha, MARK.sub("", mended(str.__str__(text)))))


def _asked(value: object) -> None:
    if (marks := _marks(value)) is not None:
        unknown = (each.label for each in marks if not each.sql or each.label == FOUND)
        steer(readable(next(unknown, "to compare or edit a value that is only known when it runs")))


def _edited(text: object) -> None:
    """A mark with no SQL is noticed wherever it ends up."""
    if any(each.sql for each in _marks(text) or ()) and _is_bare(text):
        _asked(text)


def _operand(value: Any, method: str) -> Any:
    if issubclass(type(value), str) and getattr(type(value), method) is getattr(str, method):
        (_edited if method == "__getitem__" else _asked)(value)
        if method == "__getitem__" and any(each.label == FOUND for each in _marks(value) or ()):
            # A slice may hold the whole mark and still have cut its value. That only matters in SQL.
            return MARK.sub(str(Mark("to cut text that holds a result or an error")), mended(value))
    return value


def _identity(value: Any, constant: bool | None) -> Any:
    return constant if issubclass(type(value), Watched) and value._identical(constant) else value


def callee(function: Any) -> Any:
    if function is int or function is float or function is len:
        return partial(_convert, function)
    if function is type or function is math.isclose:
        return partial(_inspect, function)
    if function is min or function is max:
        return partial(_search, function)
    owner = function.__self__ if type(function) is BuiltinMethodType else None
    if issubclass(type(owner), str):
        if function.__name__.startswith(_ASKING):
            _asked(owner)
        elif function.__name__ not in _KEEPING:
            _edited(owner)
    searches = type(owner) in (dict, re.Pattern) or any(function is vars(re).get(n) for n in _SEARCHING[1:])
    return partial(_search, function) if searches and function.__name__ in _SEARCHING else function


def _convert(kind: Any, *arguments: Any, **options: Any) -> Any:
    for value in arguments if len(arguments) == 1 else ():
        if issubclass(type(value), Watched):
            return value._converted(kind)
        _edited(value)
    return kind(*arguments, **options)


def _inspect(function: Any, *arguments: Any, **options: Any) -> Any:
    for each in arguments:
        if issubclass(type(each), Watched) and not issubclass(type(each), str):
            steer(each._what)
    return function(*arguments, **options)


def _search(function: Any, *arguments: Any, **options: Any) -> Any:
    for each in arguments[:1] if function.__name__ == "get" else arguments:  # not a default
        _asked(each)
    return function(*arguments, **options)


def _hooked(hook: Callable[..., Any], node: ast.expr, *constants: Any) -> ast.expr:
    if isinstance(node, ast.Constant):
        return node
    call = ast.Call(ast.Name(f"_{hook.__name__}__", ast.Load()), [node, *map(ast.Constant, constants)], [])
    return ast.copy_location(call, node)


def _makes_class(call: ast.Call) -> bool:
    """Which takes its module from the frame that calls."""
    return getattr(call.func, "id", None) == "type" and len(call.args) != 1


class _Hooks(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        """An annotation may be kept as its text."""
        kept: dict[str, Any] = {
            name: vars(node).pop(name) for name in ("annotation", "returns") if name in vars(node)
        }
        vars(super().generic_visit(node)).update(kept)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        for at, (operator, right) in enumerate(zip(node.ops, node.comparators, strict=True)):
            if not isinstance(operator, ast.Is | ast.IsNot):
                method = _METHODS.get(type(operator), "__lt__")
                operands[at] = _hooked(_operand, operands[at], method)
                operands[at + 1] = _hooked(
                    _operand, right, "__contains__" if method == "__hash__" else method
                )
            elif isinstance(right, ast.Constant) and isinstance(right.value, bool | None):
                operands[at] = _hooked(_identity, operands[at], right.value)
        node.left, *node.comparators = operands
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", None)) in _CALLS and not _makes_class(node):
            node.func = _hooked(callee, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = _hooked(_operand, node.value, "__getitem__")
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        node.subject = _hooked(_operand, node.subject, "__eq__")
        for pattern in (each for case in node.cases for each in ast.walk(case.pattern)):
            if isinstance(pattern, ast.MatchSingleton):
                node.subject = _hooked(_identity, node.subject, pattern.value)
        return node


@lru_cache(maxsize=1024)
def compiled(source: str | bytes, file: str) -> CodeType:
    vars(builtins).update({f"_{each.__name__}__": each for each in (_operand, _identity, callee)})
    tree = ast.fix_missing_locations(_Hooks().visit(ast.parse(source, file)))
    return compile(tree, file, "exec", dont_inherit=True)
