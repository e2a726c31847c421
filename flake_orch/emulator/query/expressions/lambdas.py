"""FILTER and TRANSFORM."""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core import types
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.core.types import VARIANT
from flake_orch.emulator.core.variant import UNDEFINED
from flake_orch.emulator.query import bridge, values
from flake_orch.emulator.query.coercion import cast, condition
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.expressions.calls import converted
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Value, Visible
from flake_orch.errors import Unsupported


def _elements(items: list[object] | None) -> list[tuple[object]]:
    return [(each,) for each in items or ()]


def json_array(items: str) -> Value:
    """An ARRAY from a DuckDB list of variants."""
    elements = (
        f"list_transform({items}, lambda e: coalesce(CAST(e AS VARCHAR), {values.string(UNDEFINED).sql}))"
    )
    return Value(f"CAST('[' || coalesce(array_to_string({elements}, ','), '') || ']' AS JSON)", types.ARRAY)


def _map_array(scope: Scope, node: exp.Expr) -> Value:
    name, nodes = calls.read_call(node)
    calls.check_count(name, len(nodes), 2, 2)
    function = nodes[1]
    if not isinstance(function, exp.Lambda) or len(function.expressions) != 1:
        raise Unsupported(f"{name} without a lambda of one argument")
    (array,) = converted(scope, name, ["Array"], [scope.value(nodes[0])])
    items, item = bridge.rows(scope, _elements, [array], [Field("", VARIANT)]), scope.planner.name("item")
    inner = scope.inner()
    inner.columns = [Visible(function.expressions[0].name, Value(f"{item}.f0", VARIANT))]
    if name == "FILTER":
        items, result = (
            f"list_filter({items}, lambda {item}: {condition(inner, function.this)})",
            f"{item}.f0",
        )
    else:
        result = cast(inner, inner.value(function.this), VARIANT).sql
    mapped = json_array(f"list_transform({items}, lambda {item}: {result})")
    return Value(f"CASE WHEN {array.sql} IS NOT NULL THEN {mapped.sql} END", types.ARRAY)


calls.SYNTAX.update(FILTER=_map_array, TRANSFORM=_map_array)
