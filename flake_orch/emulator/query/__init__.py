"""Snowflake queries as DuckDB queries.

Every name is resolved and every expression typed here, so DuckDB sees none of the user's text but string
constants. A node that no module has said how to translate is unsupported.
"""

from sqlglot import exp

from flake_orch.emulator.query.aggregates import sketches, statistics  # noqa: F401
from flake_orch.emulator.query.clauses import queries
from flake_orch.emulator.query.evaluation import evaluate
from flake_orch.emulator.query.expressions import arithmetic, texts, to_functions  # noqa: F401  (they register themselves)
from flake_orch.emulator.query.plan import Plan
from flake_orch.emulator.query.planner import Planner
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import parse

__all__ = ["Plan", "Planner", "Scope", "evaluate", "parse", "plan_query"]


def plan_query(planner: Planner, query: exp.Expr) -> Plan:
    return planner.finish(queries.query(query, Scope.of(planner)))
