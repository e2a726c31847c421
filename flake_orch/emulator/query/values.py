"""A translated expression: DuckDB SQL with its Snowflake type."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.datatypes.moments import nanosecond, storable
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.core.types import FLOAT, SEMI_STRUCTURED, UNTYPED, SqlType
from flake_orch.emulator.query.plan import MARK
from flake_orch.emulator.storage.duck import literal, raising, text_literal
from flake_orch.errors import Unsupported

VARIES: Any = object()
_COLUMN = re.compile(r"\w+(\.f\d)?")


class Value(NamedTuple):
    sql: str  # safe as an operand, and of the type's storage unless it is a constant
    type: SqlType
    constant: Any = VARIES  # as the library would see it
    collates: bool = False  # its collation is from COLLATE, and so goes before a column's

    @property
    def known(self) -> bool:
        return self.constant is not VARIES

    @property
    def typed(self) -> str:
        return f"CAST({self.sql} AS {self.type.storage})" if self.known else self.sql


NULL = Value("NULL", UNTYPED, None)


def known(value: Any, kind: SqlType) -> Value:
    if value is None:
        sql = literal(None, kind)
    elif kind.name == "NUMBER":
        sql = f"{Decimal(value):f}" if value >= 0 else f"({Decimal(value):f})"
    elif kind.name == "VARCHAR":
        sql = text_literal(value)
    elif kind.name in SEMI_STRUCTURED:
        sql = f"CAST({text_literal(variant.dumps(value))} AS JSON)"
    elif nanosecond(value):
        try:
            sql = literal(storable(value), kind)
        except Unsupported as error:  # only if DuckDB comes to need it
            sql = (
                f"CAST({raising(error.errno, error.sqlstate, text_literal(error.message))} AS {kind.storage})"
            )
    else:
        sql = str(value) if kind.name == "BOOLEAN" else literal(value, kind)
    return Value(sql, kind, value)


def string(text: str) -> Value:
    return known(text, SqlType("VARCHAR", len(text) or 1))


def number(text: str) -> Value:
    """A numeric literal has just the precision and scale that it needs."""
    if len(text) <= 38 and text.isdigit():
        return Value(str(int(text)), SqlType("NUMBER", len(text.lstrip("0")) or 1, 0), int(text))
    found = Decimal(text)
    whole, _, fraction = (
        f"{found.copy_abs():f}".partition(".") if abs(found.adjusted()) < 99 else ("9" * 99, "", "")
    )
    scale = len(fraction.rstrip("0"))
    if len(whole) + scale > 38:
        return known(float(text), FLOAT)
    exact = Decimal(f"{'-' * (found < 0)}{whole}.{fraction[:scale]}")
    return known(exact if scale else int(exact), SqlType("NUMBER", len(whole) + scale, scale))


def native(sql: str, kind: SqlType) -> Value:
    """What DuckDB computes, whatever numeric type it picks."""
    return Value(
        f"CAST({sql} AS {kind.storage})" if kind.name == "NUMBER" or kind.units else f"({sql})", kind
    )


def listed(values: Sequence[Value]) -> str:
    return ", ".join(each.typed for each in values)


def once(arguments: Sequence[Value], build: Callable[..., str | None]) -> str | None:
    """The SQL that `build` makes of the arguments. Each is computed once, however often it is named."""
    marked = [v if v.known else Value(f"{MARK}{n}{MARK}", v.type) for n, v in enumerate(arguments)]
    if not (sql := build(*marked)):
        return None
    pieces = sql.split(MARK)
    named = [int(each) for each in pieces[1::2]]
    if all(named.count(n) == 1 or _COLUMN.fullmatch(arguments[n].sql) for n in named):
        pieces[1::2] = [arguments[n].sql for n in named]
        return f"({''.join(pieces)})"
    pieces[1::2], used = [f"a{n}" for n in named], sorted({*named})
    parameters, given = ", ".join(f"a{n}" for n in used), ", ".join(arguments[n].sql for n in used)
    return f"invoke(lambda {parameters}: {''.join(pieces)}, {given})"


class Visible(NamedTuple):
    """A column that names can refer to."""

    name: str
    value: Value
    table: tuple[str, ...] = ()  # its table's alias, or else full name
    bare: bool = True  # USING takes the place of the columns that it joins
    starred: bool = True

    def under(self, qualifier: tuple[str, ...]) -> bool:
        return self.table[-len(qualifier) :] == qualifier if qualifier else self.bare


class Query(NamedTuple):
    """Its columns' names in DuckDB are unique in the whole statement, so they need no qualifier."""

    sql: str
    columns: list[Visible]

    @property
    def fields(self) -> list[Field]:
        return [Field(each.name, each.value.type) for each in self.columns]
