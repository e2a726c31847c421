"""What an expression says about the types of the columns in it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from sqlglot import exp

from flake_orch.emulator.query.library.conversions import TRUTH
from flake_orch.harness.inputs.stand_ins.columns.calls import FunctionCall
from flake_orch.harness.inputs.stand_ins.columns.shapes import (
    BOOLEAN,
    INTEGER,
    MOMENT,
    NUMBER,
    TEXT,
    VARIANT,
    Evidence,
    Slot,
    declared,
    family,
)


def _kinds(names: str) -> tuple[type, ...]:
    """sqlglot's releases differ in which they have."""
    return tuple(getattr(exp, name) for name in names.split() if hasattr(exp, name))


_SAME = _kinds(
    """Alias Paren Ordered Distinct Coalesce Max Min AnyValue Greatest Least Nullif Lag Lead FirstValue
    LastValue IgnoreNulls RespectNulls Window ArgMax ArgMin"""
)
_COMPARING = _kinds("EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ EqualNull Between In")
# The kinds of node, the type of their operands and how sure that is, and the type of their result.
_RULES: tuple[tuple[tuple[type, ...], tuple[Evidence, str], str], ...] = (
    (
        _kinds("And Or Not Where Having Qualify CountIf LogicalOr LogicalAnd"),
        (Evidence.OPERATION, BOOLEAN),
        BOOLEAN,
    ),
    (
        _kinds("Sum Avg Mul Div Mod Neg Round Abs Floor Ceil Pow Sqrt Ln Stddev Variance Median SafeDivide"),
        (Evidence.OPERATION, NUMBER),
        NUMBER,
    ),
    (_kinds("Add Sub"), (Evidence.CAST, NUMBER), ""),
    (_kinds("JSONExtract Bracket Explode GetExtract"), (Evidence.REQUIRED, VARIANT), VARIANT),
    (_kinds("ArraySize"), (Evidence.REQUIRED, VARIANT), INTEGER),
    (_kinds("ParseJSON"), (Evidence.CAST, TEXT), VARIANT),
    (_kinds("StrToTime"), (Evidence.CAST, TEXT), MOMENT),
    (
        _kinds("DateAdd TimeAdd TimestampAdd DateTrunc TimestampTrunc LastDay"),
        (Evidence.OPERATION, MOMENT),
        MOMENT,
    ),
    (
        _kinds("DateDiff TimestampDiff Year Quarter Month Week Day DayOfWeek Hour Minute Second Extract")
        + _kinds("DayOfMonth DayOfYear DayOfWeekIso WeekOfYear YearOfWeek YearOfWeekIso"),
        (Evidence.OPERATION, MOMENT),
        INTEGER,
    ),
    (_kinds("TsOrDsToDate Date"), (Evidence.CAST, MOMENT), "DATE"),
    (_kinds("Upper Lower Trim Initcap Substring SplitPart Left Right Replace"), (Evidence.CAST, TEXT), TEXT),
    (_kinds("Like ILike RegexpLike StartsWith Contains"), (Evidence.CAST, TEXT), BOOLEAN),
)
_RESULTS = (
    (_kinds("CurrentTimestamp"), MOMENT),
    (_kinds("CurrentDate"), "DATE"),
    (_kinds("Count RowNumber Rank DenseRank Length"), INTEGER),
    (_kinds("Boolean Is Exists"), BOOLEAN),
    (_kinds("DPipe Concat ConcatWs MD5 ToChar Uuid"), TEXT),
    (_kinds("Struct StarMap Array ArrayAgg"), VARIANT),
)


def learn(node: exp.Expr, leaf: Callable[[exp.Expr], Slot], calls: list[FunctionCall]) -> Slot:
    """The expression's own slot. `leaf` gives that of a column, variable or subquery.

    Calls whose types no rule settles are added to `calls`.
    """
    if isinstance(node, exp.Column | exp.Query | exp.Placeholder):
        return leaf(node)
    if isinstance(node, exp.Literal):
        word = node.name.lower() not in ("", *TRUTH) and not any(map(str.isdigit, node.name))
        return Slot((Evidence.CONSTANT, _type_of(node)), word=word)
    if isinstance(node, exp.And | exp.Or):  # a long chain would overflow the stack
        parts = [("this", learn(each, leaf, calls)) for each in node.flatten()]
    else:
        parts = [(each.arg_key or "", learn(each, leaf, calls)) for each in node.iter_expressions()]
    own, first = Slot(), [slot for key, slot in parts if key == "this"]
    if isinstance(node, exp.Cast):
        written = node.to.sql("snowflake")
        if isinstance(node, exp.TryCast):
            first[0].hints.append((Evidence.REQUIRED, TEXT))
        elif family(written) not in ("VARCHAR", "VARIANT"):
            first[0].hints.append((Evidence.CAST, written))
        return declared(written)
    if isinstance(node, _COMPARING):
        for _, slot in parts[1:]:
            parts[0][1].link(slot)
        return Slot((Evidence.CAST, BOOLEAN))
    if isinstance(node, exp.If | exp.Case):
        if isinstance(node, exp.If) and not (isinstance(node.parent, exp.Case) and node.parent.this):
            first[0].hints.append((Evidence.OPERATION, BOOLEAN))
        if isinstance(node, exp.Case) and first:
            for each in node.args["ifs"]:
                first[0].link(learn(each.this, leaf, calls))
        return _joined(own, [slot for key, slot in parts if key != "this"])
    if isinstance(node, exp.Window) and (frame := node.args.get("spec")) and frame.find(exp.Interval):
        for each in (node.args.get("order") or exp.Order()).expressions:
            learn(each, leaf, calls).hints.append((Evidence.REQUIRED, MOMENT))
    if isinstance(node, _SAME):
        listed = isinstance(node, _kinds("Distinct Coalesce Greatest Least Nullif"))
        return _joined(own, [slot for key, slot in parts if key == "this" or listed])
    call = FunctionCall(node, [slot for _, slot in parts], own)
    if isinstance(node, exp.Add | exp.Sub):  # of numbers, or of dates
        calls.append(call)
    for kinds, operand, result in _RULES:
        if isinstance(node, kinds):
            both = isinstance(node, (exp.Binary, exp.Extract, *_kinds("DateDiff TimestampDiff")))
            for key, slot in parts:
                if key == "this" or (key == "expression" and both and operand[1] != VARIANT):
                    tried = node.args.get("safe") and not isinstance(node, exp.Binary)
                    slot.hints.append((Evidence.REQUIRED, TEXT) if tried else operand)
            return Slot((Evidence.OPERATION, result)) if result else _joined(own, first)
    if node.args.get("safe") and isinstance(node, exp.Func) and not isinstance(node, exp.Concat) and first:
        first[0].hints.append((Evidence.REQUIRED, TEXT))  # TRY_TO_NUMBER and its like
    if isinstance(node, exp.Kwarg) and node.this.name.upper() == "INPUT":  # of FLATTEN
        parts[-1][1].hints.append((Evidence.REQUIRED, VARIANT))
    if result := next((kind for kinds, kind in _RESULTS if isinstance(node, kinds)), ""):
        return Slot((Evidence.OPERATION, result))
    own.untyped = not isinstance(node, exp.Null)
    calls += [call] if isinstance(node, exp.Func) else []
    return own


def _joined(own: Slot, slots: list[Slot]) -> Slot:
    for slot in slots:
        own.link(slot)
    return own


def _type_of(constant: exp.Literal) -> str:
    if not constant.is_string:
        return INTEGER if constant.name.isdecimal() else NUMBER
    with suppress(ValueError):
        if "-" in constant.name and datetime.fromisoformat(constant.name):
            return MOMENT
    return TEXT
