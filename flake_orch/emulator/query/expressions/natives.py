"""Functions that DuckDB computes as Snowflake does, and those that depend on their arguments' types."""

from __future__ import annotations

from collections.abc import Callable

from flake_orch.emulator.core import types
from flake_orch.emulator.core.types import BINARY, BOOLEAN, MAX_LENGTH, VARCHAR, SqlType
from flake_orch.emulator.query import values
from flake_orch.emulator.query.coercion import cast, text
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.expressions.calls import converted, invoke, special
from flake_orch.emulator.query.library import FUNCTIONS, dates
from flake_orch.emulator.query.library.registry import describe
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Value, native

COUNT = SqlType("NUMBER", 18, 0)


def _template(names: str, kinds: str, sql: str, returns: SqlType, last: str | None = None) -> None:
    """`last` is the default of the last argument."""
    wanted = kinds.split()

    @special(names, len(wanted) - (last is not None), len(wanted))
    def build(scope: Scope, *arguments: Value) -> Value:
        given = converted(
            scope, names.split()[0], wanted, [*arguments, values.string(last or "")][: len(wanted)]
        )
        return native(sql.format(*(each.typed for each in given)), returns)


# DuckDB maps one character to one. These are the common letters whose capitals are two.
_template("UPPER", "str", "upper(replace(replace(replace({}, 'ß', 'SS'), 'ﬁ', 'FI'), 'ﬂ', 'FL'))", VARCHAR)
_template("LOWER", "str", "lower({})", VARCHAR)
_template("TRIM", "str str", "trim({}, {})", VARCHAR, last=" ")
_template("LTRIM", "str str", "ltrim({}, {})", VARCHAR, last=" ")
_template("RTRIM", "str str", "rtrim({}, {})", VARCHAR, last=" ")
_template("REPLACE", "str str str", "replace({}, {}, {})", VARCHAR, last="")
_template("CONTAINS", "str str", "contains({}, {})", BOOLEAN)
_template("STARTSWITH", "str str", "starts_with({}, {})", BOOLEAN)
_template("ENDSWITH", "str str", "ends_with({}, {})", BOOLEAN)
_template(
    "JAROWINKLER_SIMILARITY", "str str", "floor(100 * jaro_winkler_similarity(lower({}), lower({})))", COUNT
)
_template("BOOLAND", "bool bool", "{} AND {}", BOOLEAN)
_template("BOOLOR", "bool bool", "{} OR {}", BOOLEAN)
_template("BOOLXOR", "bool bool", "{} <> {}", BOOLEAN)
_template("BOOLNOT", "bool", "NOT {}", BOOLEAN)
_template("SIGN", "Number", "sign({})", SqlType("NUMBER", 2, 0))


@special("ABS", 1)
def _abs(scope: Scope, value: Value) -> Value:
    (value,) = converted(scope, "ABS", ["Number"], [value])
    return native(f"abs({value.typed})", value.type)


@special("LENGTH LEN", 1)
def _length(scope: Scope, value: Value) -> Value:
    if value.type.name == "BINARY":
        return native(f"octet_length({value.sql})", COUNT)
    return native(f"length({text(scope, value).typed})", COUNT)


@special("CONCAT", 1, None)
def _concat(scope: Scope, *arguments: Value) -> Value:
    if all(each.type.name == "BINARY" for each in arguments):
        return native(" || ".join(each.sql for each in arguments), BINARY)
    texts = converted(scope, "CONCAT", ["str"] * len(arguments), arguments)
    kind = SqlType("VARCHAR", min(MAX_LENGTH, sum(each.type.precision or MAX_LENGTH for each in texts)))
    if all(isinstance(each.constant, str) for each in texts):
        return values.known("".join(each.constant for each in texts), kind)
    return native(" || ".join(each.sql for each in texts), kind)


@special("CONCAT_WS", 2, None)
def _concat_ws(scope: Scope, separator: Value, *arguments: Value) -> Value:
    return _concat(scope, *[each for argument in arguments for each in (separator, argument)][1:])


@special("GET", 2)
def _get(scope: Scope, value: Value, step: Value) -> Value:
    return calls.element(scope, value, [step])


@special("SYSTEM$TYPEOF", 1)
def _typeof(scope: Scope, value: Value) -> Value:
    kind, digits = value.type, value.type.precision or 0
    width = 16
    if kind.name == "NUMBER":  # the bytes that its largest value needs
        largest = abs(int((value.constant or 0) * 10 ** (kind.scale or 0))) if value.known else 10**digits - 1
        width = next((each for each in (1, 2, 4, 8) if largest.bit_length() < 8 * each), 16)
    stored = {"FLOAT": "DOUBLE", "BOOLEAN": "SB1", "DATE": "SB4", "TIME": "SB8"}.get(kind.name, "LOB")
    return values.string(f"{kind}[{f'SB{width}' if kind.name in types.TIMESTAMPS | {'NUMBER'} else stored}]")


@special("TRUNC TRUNCATE", 1, 2)
def _truncate(scope: Scope, value: Value, *rest: Value) -> Value:
    if value.type.name in types.TEMPORAL:
        return calls.apply(scope, "DATE_TRUNC", [*rest, value])
    return invoke(scope, "TRUNC", FUNCTIONS["TRUNC"], [value, *rest])


def _offer_part(name: str) -> None:
    special(name, 1)(lambda scope, value: calls.apply(scope, "DATE_PART", [values.string(name), value]))


for _name in ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND", "WEEK", "WEEKISO", "WEEKOFYEAR"):
    _offer_part(_name)
for _name in ("DAYOFMONTH", "DAYOFWEEK", "DAYOFWEEKISO", "DAYOFYEAR", "YEAROFWEEK", "YEAROFWEEKISO"):
    _offer_part(_name)


@special("CONVERT_TIMEZONE", 2, 3)
def _convert_timezone(scope: Scope, *arguments: Value) -> Value:
    if len(arguments) == 3:
        return invoke(scope, "CONVERT_TIMEZONE", describe(dates.between_zones), arguments)
    zone, moment = arguments
    moment = cast(scope, moment, types.TIMESTAMP_TZ)
    return invoke(scope, "CONVERT_TIMEZONE", FUNCTIONS["CONVERT_TIMEZONE"], [zone, moment])


@special("TIMESTAMP_FROM_PARTS TIMESTAMPFROMPARTS TIMESTAMP_NTZ_FROM_PARTS", 2, 8)
def _from_parts(scope: Scope, *arguments: Value) -> Value:
    by_count: dict[int, Callable[..., object]] = {2: dates.from_date_and_time, 8: dates.zoned_from_parts}
    function = by_count.get(len(arguments), dates.from_parts)
    returns = types.TIMESTAMP_TZ if len(arguments) == 8 else None
    return invoke(scope, "TIMESTAMP_FROM_PARTS", describe(function, returns), arguments)
