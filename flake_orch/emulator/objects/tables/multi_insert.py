"""INSERT ALL and INSERT FIRST.

The source is read once (S-CONSUME-5), and every row is made and checked before any table is written.
"""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core.result import Result, StatementType, counts
from flake_orch.emulator.objects.tables.dml import append, new_row, replace_rows, target
from flake_orch.emulator.query import Planner
from flake_orch.emulator.query.coercion import condition
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import only
from flake_orch.emulator.query.values import Query, listed
from flake_orch.emulator.sessions.dispatch import Prepared
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Table


def prepare(session: Session, tree: exp.Expr, overwrite: bool) -> tuple[Prepared, bool]:
    only(tree, "kind", "expressions", "source")
    planner = Planner(session)
    scope = Scope.of(planner)
    query = scope.query(tree.args["source"])
    source = planner.finish(query)
    scope.source, scope.columns = "staged", query.columns
    branches = _branches(scope, tree)
    rows = planner.finish(Query(_all_rows(scope, branches), []))
    streams = list(dict.fromkeys(source.streams + rows.streams))

    def run(session: Session) -> Result:
        storage, numbers = session.storage, {}
        with session.writing(streams, list(branches) if overwrite else []) as read:
            made = f"WITH staged AS MATERIALIZED ({source.unnamed(read)}) {rows.unnamed(read)}"
            storage.run(f"CREATE OR REPLACE TABLE inserted AS {made}")
            for number, table in enumerate(branches):
                columns = ", ".join(f"t{number}_{each.stored}" for each in table.columns)
                own = f"SELECT {columns} FROM inserted WHERE target = {number}"
                count = (replace_rows if overwrite else append)(read, table, own)
                key = f"rows inserted into {table.name.name}"
                numbers[key if key not in numbers else f"rows inserted into {table.name}"] = count
            storage.run("DROP TABLE inserted")
        return counts(StatementType.MULTI_TABLE_INSERT, numbers)

    return run, planner.cacheable


def _branches(scope: Scope, tree: exp.Expr) -> dict[Table, list[tuple[str, str]]]:
    """For each table, the values and the condition of each INTO."""
    found: dict[Table, list[tuple[str, str]]] = {}
    test, taken = "true", "false"
    for clause in tree.expressions:
        if clause.expression:
            own = f"coalesce({condition(scope, clause.expression)}, false)"
            test = f"{own} AND NOT ({taken})" if tree.text("kind").upper() == "FIRST" else own
            taken += f" OR {own}"
        elif clause.args.get("else_"):
            test = f"NOT ({taken})"
        table, names = target(scope.planner.session, clause.this.this)
        given = clause.this.expression
        values = new_row(scope, table, names, given.expressions[0].expressions if given else None)
        found.setdefault(table, []).append((listed(values), test))
    return found


def _all_rows(scope: Scope, branches: dict[Table, list[tuple[str, str]]]) -> str:
    parts = []
    for number, (table, clauses) in enumerate(branches.items()):
        checked = ", ".join(
            f"{each.checked(each.stored)} AS t{number}_{each.stored}" for each in table.columns
        )
        rows = " UNION ALL ".join(
            f"SELECT {values}{scope.from_clause()} WHERE {test}" for values, test in clauses
        )
        parts.append(f"SELECT {number} AS target, {checked} FROM ({rows}) q({table.stored})")
    return " UNION ALL BY NAME ".join(parts)
