"""INSERT and TRUNCATE."""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result, StatementType, counts, status
from flake_orch.emulator.objects.tables.dml import append, insert_columns, new_row, replace_rows, target
from flake_orch.emulator.objects.tables.multi_insert import prepare
from flake_orch.emulator.query import Planner, parse
from flake_orch.emulator.query.clauses import constant_rows
from flake_orch.emulator.query.clauses.values_clause import cells
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import only
from flake_orch.emulator.query.values import Query, listed
from flake_orch.emulator.sessions.dispatch import Prepared, Request, handles
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Table


@handles("INSERT")
def insert(request: Request) -> Result:
    return request.cached(lambda: _prepare_insert(request))


def _prepare_insert(request: Request) -> tuple[Prepared, bool]:
    overwrite = request.cursor.accept("OVERWRITE")
    planner = Planner(request.session)
    scope = Scope.of(planner)
    source: exp.Expr | Query | list[list[exp.Expr]]
    if constants := constant_rows.read_constant_insert(request.cursor):
        table, names = request.session.get(Table, constants.table), constants.columns
        types = [each.type for each in insert_columns(table, names, None)]
        source = constant_rows.by_column(scope, constants.rows, types) or [
            list(map(constant_rows.node, row)) for row in constants.rows
        ]
    elif isinstance(tree := parse(request.text), exp.MultitableInserts):
        return prepare(request.session, tree, overwrite)
    else:
        only(tree, "this", "expression", "overwrite")
        table, names = target(request.session, tree.this)
        if (given := tree.expression) is None:
            raise errors.compilation("syntax error: INSERT needs VALUES or a query.")
        source = cells(given) if isinstance(given, exp.Values) else given
    planner.names.append(table.name)
    single: list[str] = []  # DuckDB plans a third faster without a query
    if isinstance(source, list):
        rows = [new_row(scope, table, names, row) for row in source]
        if len(rows) == 1 and all(each.known for each in rows[0]):
            single = [each.sql for each in rows[0]]
        sql = "VALUES " + ", ".join(f"({', '.join(each.sql for each in row)})" for row in rows)
    else:
        scope = scope.over(source if isinstance(source, Query) else scope.query(source))
        sql = f"SELECT {listed(new_row(scope, table, names, None))}{scope.from_clause()}"
    plan = planner.finish(Query(sql, []))

    def run(session: Session) -> Result:
        with session.writing(plan.streams, [table] if overwrite else []) as read:
            query = plan.unnamed(read)
            count = replace_rows(read, table, query) if overwrite else append(read, table, single or query)
        return counts(StatementType.INSERT, {"rows inserted": count})

    return run, planner.cacheable


@handles("TRUNCATE")
def truncate(request: Request) -> Result:
    cursor, session = request.cursor, request.session
    cursor.accept("TABLE")
    optional = cursor.accept("IF", "EXISTS")
    name = session.context.resolve(cursor.name())
    cursor.finish()
    if not optional or session.find(Table.namespace, name):
        table = session.get(Table, name)
        with session.writing(locks=[table]) as read:
            replace_rows(read, table, None)
            assert read.transaction
            loaded, table.loaded = table.loaded, {}  # X-COPY-2

            def restore(committed: bool) -> None:
                if not committed:
                    table.loaded = loaded

            read.transaction.on_end.insert(0, restore)  # before what undoes this transaction's earlier loads
    return status()
