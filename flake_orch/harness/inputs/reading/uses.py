"""How the SQL uses each slot: as which type, as a key, or beside a watermark."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp

from flake_orch.emulator.core.types import BOOLEAN, DATE, FLOAT, INTEGER, TIMESTAMP_NTZ, SqlType, read_type
from flake_orch.emulator.storage.columns import Column
from flake_orch.errors import SqlError
from flake_orch.harness.inputs.reading.terms import Scope, Slot, own_nodes, path_of, places
from flake_orch.harness.inputs.values import SPECIMENS, format_of
from flake_orch.model import Name
from flake_orch.sql.syntax.tokens import Cursor

_NUMERIC = (exp.Mul, exp.Div, exp.Mod, exp.Sum, exp.Avg, exp.Round, exp.Abs, exp.ToNumber, exp.UnixToTime)
_DATED = (
    exp.Year, exp.Month, exp.Day, exp.Hour, exp.DateAdd, exp.DateDiff, exp.TimeAdd, exp.TimestampTrunc,
    exp.DateTrunc, exp.Extract, exp.ConvertTimezone, exp.TimeToStr, exp.DayOfWeek, exp.Quarter, exp.Week,
)  # fmt: skip
_CONVERSIONS = (exp.TsOrDsToDate, exp.StrToTime, exp.StrToDate, exp.TsOrDsToTime, exp.Date, exp.ToNumber)


@dataclass
class Use:
    types: list[SqlType] = field(default_factory=list)  # that it is cast to, or stored as
    stored: list[tuple[Name, Column]] = field(default_factory=list)  # where it ends up
    key: bool = False
    above: bool = False  # it has to be past something that moves
    below: bool = False
    refers: bool = False  # to another row of its own table


class Uses(defaultdict[Slot, Use]):
    def __init__(self) -> None:
        super().__init__(Use)
        self.conversions: dict[Scope, list[exp.Expr]] = defaultdict(
            list
        )  # that a plain value may not survive
        self.predicates: list[tuple[exp.Expr, Scope]] = []  # wherever they stand

    def read(self, scope: Scope) -> None:
        for slot in places(scope.flattened):
            self[slot]
        for node in (node for each in scope.expressions for node in own_nodes(each)):
            if isinstance(node, exp.Column | exp.Parameter) or path_of(node):
                for slot in scope.places(node):
                    self[slot]
            elif isinstance(node, exp.Predicate):
                self.predicates.append((node, scope))
            else:
                self._converted(node, scope)

    def _converted(self, node: exp.Expr, scope: Scope) -> None:
        if _may_fail(node):
            self.conversions[scope].append(node)
        wanted, operands = _wanted(node)
        slots = [slot for operand in operands for slot in scope.places(operand)]
        formatted = node.args.get("format") or (isinstance(node, exp.Anonymous) and node.expressions[1:])
        converts = isinstance(node, (exp.Cast, exp.Anonymous, *_CONVERSIONS))
        if wanted and converts and wanted.name != "VARCHAR" and (formatted or not slots):
            self.conversions[scope] += [*_pieces(node), node]
        elif wanted:
            for slot in slots:
                self[slot].types.append(wanted)


def _pieces(node: exp.Expr) -> Iterator[exp.Expr]:
    """For `TO_TIMESTAMP(day || ' ' || hour, format)`, a conversion of each piece by its own format."""
    joined, model = next(node.iter_expressions()).unnest(), format_of(node)
    parts = list(joined.flatten() if isinstance(joined, exp.DPipe) else joined.expressions)
    pieces, between = parts[::2], {each.name for each in parts[1::2] if each.is_string}
    if model and isinstance(joined, exp.DPipe | exp.Concat) and len(between) == 1 and "" not in between:
        for piece, own in zip(pieces, model.split(between.pop(), len(pieces) - 1), strict=False):
            yield exp.Anonymous(this="TO_TIMESTAMP_NTZ", expressions=[piece.copy(), exp.Literal.string(own)])


def _may_fail(node: exp.Expr) -> bool:
    """On plain values, although they are of the right type."""
    if isinstance(node, exp.Div | exp.Mod):
        return not isinstance(node.expression.unnest(), exp.Literal | exp.Column | exp.Nullif)
    if isinstance(node, exp.ConvertTimezone):
        zones = filter(None, map(node.args.get, ("source_tz", "target_tz")))
        return any(each.find(exp.Column, exp.Parameter) for each in zones)
    return type(node) in SPECIMENS


def _wanted(node: exp.Expr) -> tuple[SqlType | None, list[exp.Expr]]:
    """The type that a node takes its operands for."""
    if isinstance(node, exp.Cast):
        with suppress(SqlError):
            return read_type(Cursor(node.to.sql("snowflake"))), [node.this]
    if isinstance(node, exp.Anonymous) and node.expressions:  # TO_TIMESTAMP_NTZ and its like
        with suppress(SqlError):
            name = node.name.upper().removeprefix("TRY_")
            if name.startswith("TO_"):
                return read_type(Cursor(name[3:])), node.expressions[:1]
    operands = list(node.iter_expressions())
    if isinstance(node, exp.ToDouble):
        return FLOAT, operands
    if isinstance(node, exp.ToBoolean):
        return BOOLEAN, operands
    if isinstance(node, _NUMERIC):
        return INTEGER, operands
    if isinstance(node, exp.DateAdd | exp.TimeAdd):
        return TIMESTAMP_NTZ, [node.this]
    if isinstance(node, exp.ConvertTimezone):
        return TIMESTAMP_NTZ, [node.args["timestamp"]]
    if isinstance(node, _DATED):
        return TIMESTAMP_NTZ, operands
    return (DATE if isinstance(node, _CONVERSIONS) else None), operands[:1]
