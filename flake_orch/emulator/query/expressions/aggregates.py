"""Aggregate and window functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.types import ARRAY, BOOLEAN, FLOAT, INTEGER, OBJECT, VARCHAR, VARIANT, SqlType
from flake_orch.emulator.query import bridge, coercion
from flake_orch.emulator.query.coercion import cast, sortable
from flake_orch.emulator.query.expressions import calls, ordering
from flake_orch.emulator.query.expressions.calls import Special
from flake_orch.emulator.query.expressions.lambdas import json_array
from flake_orch.emulator.query.expressions.natives import COUNT
from flake_orch.emulator.query.library import arrays, numbers, objects
from flake_orch.emulator.query.scope import Scope, compiles
from flake_orch.emulator.query.syntax import AGGREGATES, describe, only
from flake_orch.emulator.query.values import NULL, Value, listed, native
from flake_orch.errors import Unsupported

F = TypeVar("F", bound=Callable[..., Value])
_FUNCTIONS: dict[str, Special] = {}
_RANKING = ("ROW_NUMBER", "RANK", "DENSE_RANK", "NTILE", "PERCENT_RANK", "CUME_DIST", "LAG", "LEAD")
_PICKING = ("FIRST_VALUE", "LAST_VALUE", "NTH_VALUE")
_ORDERED = ("LISTAGG", "ARRAY_AGG", "ARRAYAGG", "PERCENTILE_CONT", "PERCENTILE_DISC")


@dataclass
class AggregateClauses:
    """What was written around a function's arguments."""

    scope: Scope
    name: str = ""
    distinct: bool = False
    order: Sequence[exp.Expr] = ()  # WITHIN GROUP
    nulls: str = ""
    window: str = ""
    filters: list[str] = field(default_factory=list)

    def sql(self, function: str, *arguments: Value, order: str = "", given: Sequence[Value] = ()) -> str:
        """A call in DuckDB, over the rows in which all of `given` are not NULL."""
        tests = " AND ".join([*self.filters, *(f"{each.sql} IS NOT NULL" for each in given)])
        inside = f"{'DISTINCT ' * self.distinct}{listed(arguments)}{order}{self.nulls}"
        return f"{function}({inside}){f' FILTER ({tests})' if tests else ''}{self.window}"

    def collect(self, value: Value, kind: SqlType) -> str:
        """SQL for the list of the values that are not NULL, in order, as `kind`."""
        items = self.sql("list", value, order=ordering.order_by(self.scope, self.order), given=[value])
        item = self.scope.planner.name("item")
        return (
            f"list_transform({items}, lambda {item}: {cast(self.scope, Value(item, value.type), kind).sql})"
        )

    def number(self, value: Value) -> Value:
        if value.type.name == "VARCHAR":
            return cast(self.scope, value, FLOAT)
        return calls.converted(self.scope, self.name, ["Number"], [value])[0]


def is_aggregate(node: exp.Expr) -> bool:
    """Whether it calls an aggregate or window function."""
    return calls.read_call(node)[0] in _FUNCTIONS


@compiles(exp.Window, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
def aggregate(scope: Scope, node: exp.Expr, filters: Sequence[str] = ()) -> Value:
    call, window = AggregateClauses(scope, filters=list(filters)), None
    while not is_aggregate(node):
        if isinstance(node, exp.Window):
            window = node
        elif isinstance(node, exp.WithinGroup):
            call.order = node.expression.expressions
        elif isinstance(node, exp.IgnoreNulls | exp.RespectNulls):
            call.nulls = " IGNORE NULLS" * isinstance(node, exp.IgnoreNulls)
        else:
            raise Unsupported(f"{describe(node)} as an aggregate or window function")
        node = node.this
    call.name, nodes = calls.read_call(node)
    nodes = _unwrapped(call, nodes)
    if (call.order and call.name not in _ORDERED) or node.args.get("from_first") is False:
        raise Unsupported(f"this form of {call.name}")
    if window:
        call.window = _window(call, window)
    elif call.name in (*_RANKING, *_PICKING, "RATIO_TO_REPORT"):
        raise errors.compilation(f"Missing window specification for function [{call.name}].", 2062, "42601")
    scope.aggregates += 1
    outer, scope.aggregating = scope.aggregating, scope.aggregating or not window
    try:
        if call.name == "COUNT" and len(nodes) == 1 and isinstance(nodes[0], exp.Star) and not call.distinct:
            return native(call.sql("count"), COUNT)
        arguments = [value for each in nodes for value in calls.read_argument(scope, each)]
        build, least, most = _FUNCTIONS[call.name]
        calls.check_count(call.name, len(arguments), least, most)
        return build(call, *arguments)
    finally:
        scope.aggregating = outer


def _unwrapped(call: AggregateClauses, nodes: list[exp.Expr]) -> list[exp.Expr]:
    """The arguments, without what sqlglot wraps the first in."""
    first = nodes[0] if nodes else None
    if isinstance(first, exp.Order):
        call.order = first.expressions
    elif isinstance(first, exp.IgnoreNulls | exp.RespectNulls):
        call.nulls = " IGNORE NULLS" * isinstance(first, exp.IgnoreNulls)
    elif isinstance(first, exp.Distinct):
        call.distinct = True
        return [*first.expressions, *nodes[1:]]
    else:
        return nodes
    return _unwrapped(call, [first.this, *nodes[1:]])


def _window(call: AggregateClauses, node: exp.Window) -> str:
    only(node, "this", "partition_by", "order", "spec", "over")
    scope, order, spec = call.scope, node.args.get("order"), node.args.get("spec")
    if not order and call.name in _RANKING + _PICKING:
        detail = f"Window function type [{call.name}] requires ORDER BY in window specification."
        raise errors.compilation(detail, 2061, "42601")
    keys = [sortable(scope, scope.value(each)) for each in node.args.get("partition_by") or ()]
    sql = (f"PARTITION BY {listed(keys)}" if keys else "") + ordering.order_by(
        scope, order.expressions if order else ()
    )
    if spec:
        only(spec, "kind", "start", "start_side", "end", "end_side")
        sql += f" {spec.args['kind']} BETWEEN {_bound(scope, spec, 'start')} AND {_bound(scope, spec, 'end')}"
    elif call.name in _PICKING:  # unlike the standard's, their default frame is the whole partition
        sql += " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    return f" OVER ({sql})"


def _bound(scope: Scope, spec: exp.Expr, key: str) -> str:
    bound, side = spec.args.get(key) or "CURRENT ROW", spec.args.get(f"{key}_side") or ""
    if isinstance(bound, exp.Interval) and bound.name.isdigit() and bound.text("unit").isalpha():
        return f"INTERVAL {bound.name} {bound.text('unit')} {side}"
    return f"{bound if isinstance(bound, str) else scope.value(bound).sql} {side}"


def _offer(names: str, least: int = 1, most: int | None = 0) -> Callable[[F], F]:
    def register(build: F) -> F:
        _FUNCTIONS.update(dict.fromkeys(names.split(), Special(build, least, least if most == 0 else most)))
        AGGREGATES.update(names.split())
        calls.SYNTAX.update(dict.fromkeys(names.split(), aggregate))
        return build

    return register


def _plain(names: str, function: str, kinds: str, returns: SqlType) -> None:
    @_offer(names, len(kinds.split()))
    def build(call: AggregateClauses, *arguments: Value) -> Value:
        given = calls.converted(call.scope, call.name, kinds.split(), arguments)
        return native(call.sql(function, *given), returns)


for _name in ("ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST"):
    _plain(_name, _name, "", FLOAT if _name in ("PERCENT_RANK", "CUME_DIST") else COUNT)
for _name in ("CORR", "COVAR_POP", "COVAR_SAMP", "REGR_SLOPE", "REGR_INTERCEPT", "REGR_R2"):
    _plain(_name, _name, "float float", FLOAT)
for _name in ("REGR_AVGX", "REGR_AVGY", "REGR_SXX", "REGR_SXY", "REGR_SYY", "REGR_COUNT"):
    _plain(_name, _name, "float float", COUNT if _name == "REGR_COUNT" else FLOAT)
_plain("STDDEV STDDEV_SAMP", "stddev_samp", "float", FLOAT)
_plain("STDDEV_POP", "stddev_pop", "float", FLOAT)
_plain("SKEW", "skewness", "float", FLOAT)
_plain("KURTOSIS", "kurtosis", "float", FLOAT)
_plain("APPROX_PERCENTILE", "quantile_cont", "float float", FLOAT)
_plain("BOOLAND_AGG", "bool_and", "bool", BOOLEAN)
_plain("BOOLOR_AGG", "bool_or", "bool", BOOLEAN)


def _index(call: AggregateClauses, value: Value) -> Value:
    return Value(f"CAST({cast(call.scope, value, INTEGER).sql} AS BIGINT)", INTEGER)


_offer("NTILE")(lambda call, buckets: native(call.sql("ntile", _index(call, buckets)), COUNT))
_offer("FIRST_VALUE LAST_VALUE ANY_VALUE MODE")(
    lambda call, value: native(call.sql(call.name, value), value.type)
)
_offer("NTH_VALUE", 2)(
    lambda call, value, n: native(call.sql("nth_value", value, _index(call, n)), value.type)
)
_offer("GROUPING GROUPING_ID", 1, None)(lambda call, *keys: native(call.sql("grouping", *keys), COUNT))


@_offer("LAG LEAD", 1, 3)
def _neighbour(
    call: AggregateClauses, value: Value, offset: Value | None = None, default: Value = NULL
) -> Value:
    value, default = coercion.unify(call.scope, [value, default])
    return native(
        call.sql(call.name, value, _index(call, offset) if offset else Value("1", INTEGER), default),
        value.type,
    )


@_offer("COUNT APPROX_COUNT_DISTINCT HLL", 1, None)
def _count(call: AggregateClauses, *arguments: Value) -> Value:
    call.distinct |= call.name != "COUNT"
    keys = [sortable(call.scope, each) for each in arguments] if call.distinct else arguments
    if len(keys) == 1:
        return native(call.sql("count", *keys), COUNT)
    return native(call.sql("count", Value(f"row({listed(keys)})", VARIANT), given=arguments), COUNT)


@_offer("SUM")
def _sum(call: AggregateClauses, value: Value) -> Value:
    value = call.number(value)
    kind = (
        value.type
        if value.type == FLOAT
        else value.type._replace(precision=min(38, (value.type.precision or 38) + 12))
    )
    return native(call.sql("sum", value), kind)


@_offer("COUNT_IF")
def _count_if(call: AggregateClauses, test: Value) -> Value:
    one = native(f"if({cast(call.scope, test, BOOLEAN).sql}, 1, 0)", SqlType("NUMBER", 1, 0))
    return _sum(call, one)


@_offer("BOOLXOR_AGG")
def _exactly_one(call: AggregateClauses, test: Value) -> Value:
    return native(
        f"{call.sql('sum', cast(call.scope, cast(call.scope, test, BOOLEAN), INTEGER))} = 1", BOOLEAN
    )


@_offer("AVG")
def _average(call: AggregateClauses, value: Value) -> Value:
    value = call.number(value)
    if value.type == FLOAT:
        return native(call.sql("avg", value), FLOAT)
    total = _sum(call, value)
    kind = numbers.quotient_type([total.type, COUNT])
    if call.window:  # there it gains only three decimals
        kind = SqlType("NUMBER", 38, min((value.type.scale or 0) + 3, kind.scale or 0))
    return bridge.call(call.scope, numbers.divide, [total, native(call.sql("count", value), COUNT)], kind)


@_offer("RATIO_TO_REPORT")
def _ratio(call: AggregateClauses, value: Value) -> Value:
    operands = [call.number(value), _sum(call, value)]
    return bridge.call(
        call.scope, numbers.divide, operands, numbers.quotient_type([v.type for v in operands])
    )


@_offer("VARIANCE VARIANCE_SAMP VAR_SAMP VARIANCE_POP VAR_POP")
def _variance(call: AggregateClauses, value: Value) -> Value:
    value = call.number(value)
    kind = FLOAT if value.type == FLOAT else SqlType("NUMBER", 38, min(2 * (value.type.scale or 0) + 6, 12))
    return native(call.sql("var_pop" if call.name.endswith("POP") else "var_samp", value), kind)


@_offer("MIN MAX")
def _extreme(call: AggregateClauses, value: Value) -> Value:
    if (key := sortable(call.scope, value)) is value:
        return native(call.sql(call.name, value), value.type)
    return native(call.sql(f"arg_{call.name}", value, key), value.type)


@_offer("MIN_BY MAX_BY", 2, 3)
def _extreme_by(call: AggregateClauses, value: Value, key: Value, count: Value | None = None) -> Value:
    function, key = f"arg_{call.name[:3]}", sortable(call.scope, key)
    if count:
        return json_array(call.sql(function, cast(call.scope, value, VARIANT), key, _index(call, count)))
    return native(call.sql(f"{function}_null", value, key), value.type)


def _interpolated(call: AggregateClauses, value: Value, share: str) -> Value:
    value = call.number(value)
    if value.type != FLOAT:
        value = cast(call.scope, value, SqlType("NUMBER", 38, min((value.type.scale or 0) + 3, 37)))
    return native(call.sql("quantile_cont", value, Value(share, FLOAT)), value.type)


_offer("MEDIAN")(lambda call, value: _interpolated(call, value, "0.5"))


@_offer("PERCENTILE_CONT PERCENTILE_DISC")
def _percentile(call: AggregateClauses, share: Value) -> Value:
    if len(call.order) != 1 or not share.known:
        raise errors.compilation(f"{call.name} needs a constant, and WITHIN GROUP (ORDER BY one expression).")
    value, descending = call.scope.value(call.order[0].this), call.order[0].args.get("desc")
    if call.name == "PERCENTILE_CONT":
        return _interpolated(call, value, f"1 - {share.sql}" if descending else share.sql)
    return native(
        call.sql("quantile_disc", value, Value(f"{'-' if descending else ''}{share.sql}", FLOAT)), value.type
    )


@_offer("LISTAGG", 1, 2)
def _listagg(call: AggregateClauses, value: Value, separator: Value | None = None) -> Value:
    if separator and not separator.known:
        raise errors.not_constant(call.name)
    between = coercion.text(call.scope, separator).sql if separator else "''"
    return native(f"coalesce(array_to_string({call.collect(value, VARCHAR)}, {between}), '')", VARCHAR)


@_offer("ARRAY_AGG ARRAYAGG ARRAY_UNIQUE_AGG")
def _array_agg(call: AggregateClauses, value: Value) -> Value:
    call.distinct |= call.name == "ARRAY_UNIQUE_AGG"
    return json_array(call.collect(value, VARIANT))


@_offer("ARRAY_UNION_AGG")
def _array_union(call: AggregateClauses, value: Value) -> Value:
    (value,) = calls.converted(call.scope, call.name, ["Array"], [value])
    return bridge.call(call.scope, arrays.union, [_array_agg(call, value)], ARRAY)


@_offer("OBJECT_AGG OBJECTAGG", 2)
def _object_agg(call: AggregateClauses, key: Value, value: Value) -> Value:
    pair = calls.apply(call.scope, "ARRAY_CONSTRUCT", [coercion.text(call.scope, key), value])
    return bridge.call(call.scope, objects.from_pairs, [_array_agg(call, pair)], OBJECT)


@_offer("HASH_AGG", 1, None)
def _hash_agg(call: AggregateClauses, *arguments: Value) -> Value:
    return calls.apply(call.scope, "HASH", [_sum(call, calls.apply(call.scope, "HASH", arguments))])


def _offer_bits(operation: str) -> None:
    @_offer(f"BIT{operation}_AGG BIT_{operation}_AGG")
    def build(call: AggregateClauses, value: Value) -> Value:
        return native(call.sql(f"bit_{operation}", _index(call, value)), INTEGER)


for _name in ("AND", "OR", "XOR"):
    _offer_bits(_name)
