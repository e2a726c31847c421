"""START WITH and CONNECT BY, as a recursive query over the FROM clause."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from flake_orch.emulator.core.types import INTEGER, VARCHAR
from flake_orch.emulator.query.coercion import condition, text
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.expressions.basic import deferred
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import only
from flake_orch.emulator.query.values import Value, Visible
from flake_orch.emulator.storage.duck import raising
from flake_orch.errors import Unsupported

MAX_RECURSION = 100_000
ENDLESS = raising(100189, "22000", f"'Recursion exceeded max iteration count ({MAX_RECURSION}).'")


class Recursion:
    """Rows that form a cycle would keep a query busy for hours, so a simulation sets tighter limits."""

    limited = False
    LEVELS, ROWS = 500, 20_000

    def next_level(self, previous: str, level: str, first: int, joined: bool = True) -> str:
        """SQL for the number of the level after the rows in `previous`."""
        arms = f"WHEN max({level}) >= {MAX_RECURSION + first} THEN {ENDLESS}"
        if self.limited and joined:  # one that reads no other rows only counts, as a calendar does
            message = (
                f"'unsupported: a recursion of over {self.LEVELS} levels, or {self.ROWS:,} rows in a level "
                "past the first, in a simulation. Do the rows form a cycle?'"
            )
            wide = f"max({level}) > {first} AND count(*) > {self.ROWS}"
            arms += (
                f" WHEN max({level}) >= {self.LEVELS + first} OR {wide} THEN {raising(0, '0A000', message)}"
            )
        return f"(SELECT CASE {arms} ELSE max({level}) + 1 END FROM {previous})"


def connect(scope: Scope, select: exp.Select) -> None:
    """Put the hierarchy in the place of the scope's source.

    What a row inherits travels in extra columns, which take the place of their expressions in `select`.
    """
    clause, name = select.args["connect"], scope.planner.name
    only(clause, "start", "connect")
    if select.args.get("where") and any(not j.args.get("on") for j in select.args.get("joins") or ()):
        raise Unsupported("CONNECT BY with tables that WHERE may join; use JOIN ... ON")
    level, parent, tree = name("LEVEL"), name("parent"), name("tree")
    source = name("rows")
    deepest = f"(SELECT least(count(*), {MAX_RECURSION}) FROM {source})"  # a longer path has a cycle
    following = scope.planner.session.service(Recursion).next_level(tree, level, 1)
    carried = {level: ("1", f"if({parent}.{level} > {deepest}, {ENDLESS}, {following})")}
    rows = replace(scope, aliases={})
    same: dict[tuple[str, str], str] = {}  # so that GROUP BY finds one column for one call

    for node in list(select.walk(prune=lambda each: each is not select and isinstance(each, exp.Query))):
        if isinstance(node, exp.Prior | exp.ConnectByRoot):
            own = rows.value(node.this)
            column = same.setdefault((node.key, own.sql), name(node.key))
            inherited = f"{parent}.{column}"
            carried[column] = (own.typed, own.typed if isinstance(node, exp.Prior) else inherited)
            if isinstance(node, exp.Prior) and node.find_ancestor(exp.Connect) is not clause:
                raise Unsupported("PRIOR outside CONNECT BY")
            _stand_in(node, Value(inherited if isinstance(node, exp.Prior) else column, own.type))
        elif (call := calls.read_call(node))[0] == "SYS_CONNECT_BY_PATH":
            calls.check_count(call[0], len(call[1]), 2, 2)
            piece, separator = (text(rows, rows.value(each)).typed for each in call[1])
            column = same.setdefault((piece, separator), name("path"))
            carried[column] = (f"{separator} || {piece}", f"{parent}.{column} || {separator} || {piece}")
            _stand_in(node, Value(column, VARCHAR))

    first, later = (", ".join(f"{pair[n]} AS {key}" for key, pair in carried.items()) for n in (0, 1))
    start, link = (condition(rows, clause.args.get(key) or exp.true()) for key in ("start", "connect"))
    scope.source = (
        f"(WITH RECURSIVE {source} AS (SELECT * FROM {scope.source}), {tree} AS ("
        f"SELECT *, {first} FROM {source} WHERE {start} UNION ALL SELECT {source}.*, {later} "
        f"FROM {source} JOIN (SELECT {', '.join(carried)} FROM {tree}) {parent} ON {link}) FROM {tree})"
    )
    depth = Value(f"CAST({level} AS {INTEGER.storage})", INTEGER)
    scope.columns = [*scope.columns, Visible("LEVEL", depth, starred=False)]


def _stand_in(node: exp.Expr, value: Value) -> None:
    node.replace(deferred(lambda *_: value)).meta.update(node.meta)
