"""Functions that DuckDB computes as Snowflake does, and those that depend on their arguments' types."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from flake_orch.emulator.core import errors, types
from flake_orch.emulator.core.datatypes.intervals import SIZES
from flake_orch.emulator.core.types import BINARY, BOOLEAN, MAX_LENGTH, VARCHAR, SqlType
from flake_orch.emulator.query import values
from flake_orch.emulator.query.coercion import cast, text
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.expressions.calls import converted, invoke, special
from flake_orch.emulator.query.library import FUNCTIONS, dates
from flake_orch.emulator.query.library.registry import describe
from flake_orch.emulator.query.plan import MARK
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Query, Value, Visible, native
from flake_orch.emulator.storage.duck import raising
from flake_orch.errors import Unsupported

COUNT = SqlType("NUMBER", 18, 0)
_SEVERAL_CAPITALS = (
    "[\u0149\u01f0\u0390\u03b0\u0587\u1e96-\u1e9a\u1f50\u1f52\u1f54\u1f56"
    "\u1f80-\u1faf\u1fb2-\u1fb4\u1fb6-\u1fb7\u1fbc\u1fc2-\u1fc4\u1fc6-\u1fc7\u1fcc\u1fd2-\u1fd3\u1fd6-\u1fd7\u1fe2-\u1fe4"
    "\u1fe6-\u1fe7\u1ff2-\u1ff4\u1ff6-\u1ff7\u1ffc\ufb00\ufb03-\ufb06\ufb13-\ufb17]"
)


def _template(names: str, kinds: str, sql: str, returns: SqlType, last: str | None = None) -> None:
    """`last` is the default of the last argument."""
    wanted = kinds.split()

    @special(names, len(wanted) - (last is not None), len(wanted))
    def build(scope: Scope, *arguments: Value) -> Value:
        given = converted(
            scope, names.split()[0], wanted, [*arguments, values.string(last or "")][: len(wanted)]
        )
        return native(sql.format(*(each.typed for each in given)), returns)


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


@special("UPPER", 1)
def _upper(scope: Scope, value: Value) -> Value:
    """DuckDB maps one character to one, though the capitals of some are two or three."""
    (value,) = converted(scope, "UPPER", ["str"], [value])
    if isinstance(value.constant, str):
        return values.known(value.constant.upper(), VARCHAR)
    refusal = raising(
        Unsupported.ERRNO, "0A000", "'unsupported: UPPER of a rare letter whose capital is several'"
    )
    capitals = f"upper(replace(replace(replace({value.typed}, 'ß', 'SS'), 'ﬁ', 'FI'), 'ﬂ', 'FL'))"
    return native(f"if(regexp_matches({value.typed}, '{_SEVERAL_CAPITALS}'), {refusal}, {capitals})", VARCHAR)


@special("ABS", 1)
def _abs(scope: Scope, value: Value) -> Value:
    (value,) = [value] if value.type.units else converted(scope, "ABS", ["Number"], [value])
    return native(f"abs({value.typed})", value.type)


@special("LENGTH LEN CHAR_LENGTH CHARACTER_LENGTH", 1)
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


def _offer_map(name: str, count: int, returns: Callable[[SqlType], SqlType]) -> None:
    """It is a function on objects, whose keys are text."""

    @special(f"MAP_{name}", count, None)
    def build(scope: Scope, *arguments: Value) -> Value:
        if not (kind := arguments[name == "CONTAINS_KEY"].type).is_map:
            raise errors.argument_types(f"MAP_{name}", [each.type for each in arguments])
        keys = range(len(arguments)) if name != "INSERT" else [1]
        given = [
            text(scope, v) if n in keys and v.type.name == "NUMBER" else v for n, v in enumerate(arguments)
        ]
        function = FUNCTIONS.get(f"MAP_{name}") or FUNCTIONS[f"OBJECT_{name}"]
        return cast(scope, invoke(scope, f"MAP_{name}", function, given), returns(kind))


for _name in ("CAT", "INSERT", "DELETE", "PICK"):
    _offer_map(_name, 2, lambda kind: kind)
_offer_map("KEYS", 1, lambda kind: SqlType("ARRAY", members=kind.members[:1]))
_offer_map("ENTRIES", 1, lambda _: types.ARRAY)
_offer_map("SIZE", 1, lambda _: types.INTEGER)
_offer_map("CONTAINS_KEY", 2, lambda _: BOOLEAN)


def _largest(scope: Scope, node: exp.Expr, value: Value) -> int:
    """The digits from which Snowflake chooses a NUMBER's size. For a column, they are those that it holds."""
    kind, source = value.type, node.unnest()
    while isinstance(source, exp.Cast) and scope.value(source.this).type.name == "NUMBER":
        source = source.this.unnest()
    if value.known:
        found = value.constant
    elif isinstance(source, exp.Cast) or (kind.precision or 38) <= 2:
        return int(10 ** (kind.precision or 38) - 1)
    elif isinstance(source, exp.Column) and scope.source.startswith(f"({MARK}"):
        query = Query(f"SELECT max(abs({value.sql})) FROM {scope.source}", [Visible("", value)])
        ((found,),) = scope.planner.peek(query)
    else:
        raise Unsupported("SYSTEM$TYPEOF of a computed NUMBER, whose size comes from Snowflake's statistics")
    return abs(int((found or 0) * 10 ** (kind.scale or 0)))


def _typeof(scope: Scope, node: exp.Expr) -> Value:
    name, nodes = calls.read_call(node)
    calls.check_count(name, len(nodes), 1, 1)
    value, width = scope.value(nodes[0]), 16
    if (kind := value.type).name == "NUMBER":
        bits = _largest(scope, nodes[0], value).bit_length()
        width = next((each for each in (1, 2, 4, 8) if bits < 8 * each), 16)
    stored = {"FLOAT": "DOUBLE", "BOOLEAN": "SB1", "DATE": "SB4", "TIME": "SB8"}.get(kind.name, "LOB")
    sized = kind.name in (*types.TIMESTAMPS, "NUMBER", *types.INTERVALS)
    written = str(kind._replace(collation="")).replace(f"({MAX_LENGTH})", "")
    return values.string(f"{written}[{f'SB{width}' if sized else stored}]")


calls.SYNTAX["SYSTEM$TYPEOF"] = _typeof


@special("TRUNC TRUNCATE", 1, 2)
def _truncate(scope: Scope, value: Value, *rest: Value) -> Value:
    if value.type.name in types.TEMPORAL:
        return calls.apply(scope, "DATE_TRUNC", [*rest, value])
    return invoke(scope, "TRUNC", FUNCTIONS["TRUNC"], [value, *rest])


def _check_moment(name: str, value: Value) -> None:
    """Unlike DATEADD and DATEDIFF, these do not read a string as a timestamp."""
    if value.type.name in ("VARCHAR", "VARIANT"):
        raise errors.compilation(
            f"Function {name} does not support {value.type} argument type", 2016, "22000"
        )


@special("DATE_TRUNC", 2)
def _date_trunc(scope: Scope, part: Value, value: Value) -> Value:
    _check_moment("DATE_TRUNC", value)
    return invoke(scope, "DATE_TRUNC", FUNCTIONS["DATE_TRUNC"], [part, value])


@special("DATE_PART", 2)
def _date_part(scope: Scope, part: Value, value: Value) -> Value:
    _check_moment("EXTRACT", value)
    if not value.type.units:
        return invoke(scope, "DATE_PART", FUNCTIONS["DATE_PART"], [part, value])
    unit, units = converted(scope, "DATE_PART", ["Part"], [part])[0].constant.upper(), value.type.units
    if unit not in units:
        raise errors.argument_types("DATE_PART", [part.type, value.type])
    within = f" % {SIZES[units[units.index(unit) - 1]]}" if unit != units[0] else ""
    return native(f"CAST({value.sql} AS HUGEINT){within} // {SIZES[unit]}", types.INTEGER)


def _part(name: str, scope: Scope, value: Value) -> Value:
    return calls.apply(scope, "DATE_PART", [values.string(name), value])


_PARTS = """YEAR QUARTER MONTH DAY HOUR MINUTE SECOND WEEK WEEKISO WEEK_ISO WEEKOFYEAR DAYOFMONTH DAYOFWEEK
DAYOFWEEKISO DAYOFWEEK_ISO DAYOFYEAR YEAROFWEEK YEAROFWEEKISO"""
for _name in _PARTS.split():
    special(_name, 1)(partial(_part, _name))


@special("CONVERT_TIMEZONE", 2, 3)
def _convert_timezone(scope: Scope, *arguments: Value) -> Value:
    if len(arguments) == 3:
        if arguments[2].type.name == "TIMESTAMP_TZ":
            raise errors.argument_types("CONVERT_TIMEZONE", [each.type for each in arguments])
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
