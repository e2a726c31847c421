"""The changes of a view: the difference of its output, where a row is known by its inputs (S-VIEW-2).

The view's query is rewritten to carry each row's identity, and is then run once for each table that
changed, with that table cut down to its changed versions. So the cost follows the change.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

from sqlglot import exp

from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.objects.streams.feeds import Feed
from flake_orch.emulator.query import Plan, Planner, parse, plan_query
from flake_orch.emulator.query.expressions.aggregates import aggregates
from flake_orch.emulator.query.relations import Relation, supplied
from flake_orch.emulator.query.syntax import name_parts
from flake_orch.emulator.sessions.session import Read, Session
from flake_orch.emulator.storage.duck import identifier
from flake_orch.emulator.storage.snapshot import Snapshot
from flake_orch.emulator.storage.tables import CHANGE_FIELDS, ROW, Table, View, metadata, net
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context

_REFUSED = {"group": "GROUP BY", "distinct": "DISTINCT", "qualify": "QUALIFY", "limit": "LIMIT"}
Scope = Mapping[str, tuple[exp.Expr, list[str], "Scope"]]  # CTEs: the query, its columns, what it can see


class Untrackable(SqlError):
    """S-VIEW-1."""

    def __init__(self, what: str) -> None:
        super().__init__(f"Change tracking is not supported on queries with {what}.", 91912, "42601")


@dataclass(eq=False)
class Input:
    """One reference to a table."""

    table: Table
    identity: str  # the name under which the query sees its rows' identities
    rivals: set[Input] = field(default_factory=set)  # those in other branches of a UNION ALL
    rows: str = ""  # what it stands for in the run that is being written

    def relation(self) -> Relation:
        row = identifier(ROW)
        columns = f"* EXCLUDE ({row}), {self.table.row_id(row)} AS {identifier(self.identity)}"
        fields = [*self.table.fields, Field(self.identity)]
        return Relation(fields, lambda _: f"SELECT {columns} FROM ({self.rows})")


class Traced:
    """A query with its views inlined, and with each row's identity as a first column.

    Outer joins and windows keep identities too, but only if the query is always run on `whole` tables.
    """

    def __init__(self, session: Session, query: str, context: Context, whole: bool = False) -> None:
        self._session, self._whole = session, whole
        self._names = 0
        self.inputs: list[Input] = []
        self.views: list[View] = []
        self.tree = self._query(parse(query), context, {}, self._name())

    def _name(self) -> str:
        self._names += 1
        return f"$ID{self._names}"

    def _query(self, query: exp.Expr, context: Context, scope: Scope, name: str, tag: str = "") -> exp.Expr:
        while isinstance(query, exp.Subquery | exp.Paren):
            query = query.this
        for key, words in _REFUSED.items():
            if query.args.get(key) and not (self._whole and key == "qualify"):
                raise Untrackable("UNION" if isinstance(query, exp.Union) and key == "distinct" else words)
        if ctes := query.args.pop("with_", None):
            if ctes.args.get("recursive"):
                raise Untrackable("recursion")
            for cte in ctes.expressions:
                scope = {**scope, cte.alias: (cte.this, cte.alias_column_names, scope)}
        query.set("order", None)
        if isinstance(query, exp.Select):
            return self._select(query, context, scope, name, tag)
        if not isinstance(query, exp.Union):
            raise Untrackable(query.key.upper())
        first = len(self.inputs)
        query.set("this", self._query(query.this, context, scope, name, tag + "0"))
        middle = len(self.inputs)
        query.set("expression", self._query(query.expression, context, scope, name, tag + "1"))
        for one, other in product(self.inputs[first:middle], self.inputs[middle:]):
            one.rivals.add(other)
            other.rivals.add(one)
        return query

    def _select(self, query: exp.Select, context: Context, scope: Scope, name: str, tag: str) -> exp.Expr:
        joins = query.args.get("joins") or []
        if any(join.side for join in joins) and not self._whole:
            raise Untrackable("outer joins")
        if not query.args.get("from_") or query.args.get("laterals") or query.args.get("connect"):
            raise Untrackable("no table, or table functions")
        sources = [query.args["from_"].this, *(join.this for join in joins)]
        if any(map(aggregates, query.expressions)):
            raise Untrackable("aggregate functions")
        for node in query.walk(prune=lambda node: any(node is source for source in sources)):
            if isinstance(node, exp.Window) and not self._whole:
                raise Untrackable("window functions")
            if isinstance(node, exp.Select) and node is not query:
                raise Untrackable("subqueries outside the FROM clause")
        columns = [self._source(source, context, scope) for source in sources]
        for projection in query.expressions:
            star = projection.this if isinstance(projection, exp.Column) else projection
            for column in columns if isinstance(star, exp.Star) else ():
                if projection is star or projection.table == column.table:
                    star.append("except_", exp.column(column.name, quoted=True))
        parts = [f"COALESCE({column.sql('snowflake')}, '-')" for column in columns]
        identity = parts[0] if len(parts) == 1 else f"SHA1({' || '.join(parts)})"
        # S-META-2: the branch of a UNION ALL makes the id longer.
        first = exp.alias_(parse(f"{identity} || '{tag}'"), name, quoted=True)
        query.set("expressions", [first, *query.expressions])
        return query

    def _source(self, node: exp.Expr, context: Context, scope: Scope) -> exp.Column:
        """Rewrite one thing after FROM or JOIN, and give the column that holds its rows' identities."""
        name, columns = self._name(), node.alias_column_names
        if any(node.args.get(key) for key in ("when", "changes", "pivots", "sample")):
            raise Untrackable("time travel, pivots or samples")
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
            alias, inner = node.alias or name + "$", self._query(node.this, context, scope, name)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            alias = node.alias_or_name
            inner, declared = self._table(node, context, scope, name)
            columns = columns or declared
        else:
            raise Unsupported(
                "change tracking through table functions, VALUES, MATCH_RECOGNIZE or bracketed joins"
            )
        names = [exp.to_identifier(each, quoted=True) for each in [name, *columns]] if columns else None
        named = exp.TableAlias(this=exp.to_identifier(alias, quoted=True), columns=names)
        node.replace(exp.Subquery(this=inner, alias=named))
        return exp.column(name, alias, quoted=True)

    def _table(
        self, node: exp.Table, context: Context, scope: Scope, name: str
    ) -> tuple[exp.Expr, list[str]]:
        if not node.db and node.name in scope:
            query, columns, outer = scope[node.name]
            return self._query(query.copy(), context, outer, name), columns
        found = self._session.get(Object, context.resolve(name_parts(node)))
        if isinstance(found, View) and found.kind == View.kind:
            self.views.append(found)
            return self._query(parse(found.query), found.name.context, {}, name), list(found.column_names)
        if not isinstance(found, Table) or found.kind == "EXTERNAL TABLE":
            raise Untrackable(f"{found.kind.lower()}s")
        self.inputs.append(source := Input(found, name))
        rows = supplied(name + "$ROWS", source.relation)
        hidden = exp.column(name, quoted=True)
        return exp.Select(expressions=[hidden, exp.Star(except_=[hidden.copy()])]).from_(rows), []


class ViewFeed(Feed):
    def __init__(self, session: Session, view: View) -> None:
        self._session, self._view = session, view
        self._traced = traced = Traced(session, view.query, view.name.context)
        super().__init__(view, list(dict.fromkeys(each.table for each in traced.inputs)))
        self.parts += traced.views
        self._plan: tuple[int, Plan] | None = None
        for table in self.tables:
            table.check_trackable()

    @property
    def fields(self) -> list[Field]:
        """S-META-1: the row id comes first of the three."""
        action, is_update, row_id = CHANGE_FIELDS
        return [*self._view.fields, row_id, action, is_update]

    def track(self, session: Session) -> None:
        super().track(session)
        for view in (self._view, *self._traced.views):
            view.tracked = True

    def changes(self, since: Snapshot, until: Snapshot, append_only: bool, session: Session | None) -> str:
        def versions(table: Table, sign: int) -> str:
            delta = table.delta(since, until, append_only)
            return f"SELECT {table.named}, _id AS {identifier(ROW)} FROM ({delta}) WHERE _n = {sign}"

        def whole(table: Table, sign: int) -> str:
            if append_only:
                return f"{table.rows(since, identity=True)} UNION ALL {versions(table, 1)}"
            return table.rows(until if sign > 0 else since, identity=True)

        inputs, runs = self._traced.inputs, []
        changed = [each for each in inputs if each.table.changed > since.commits or each.table.writers]
        for chosen, sign in product(changed or inputs[:1], (1,) if append_only else (1, -1)):
            for each in inputs:
                rows = (versions if each is chosen else whole)(each.table, sign)
                each.rows = f"SELECT * FROM ({rows}) WHERE false" if each in chosen.rivals else rows
            runs.append(f"SELECT *, {sign} AS _n FROM {self._run(session)}")
        signed = " UNION ALL ".join(runs)  # netting also merges a row that several runs found
        return self._labelled(f"({net(signed, self._stored)})", "_n", "_update")

    def initial_rows(self, at: Snapshot, session: Session | None) -> str:
        for each in self._traced.inputs:
            each.rows = each.table.rows(at, identity=True)
        return self._labelled(self._run(session), "1", "false")

    @property
    def _stored(self) -> str:
        return ", ".join(f"c{index}" for index in range(len(self._view.columns)))

    def _run(self, session: Session | None) -> str:
        session = session or self._session
        version = session.catalog.version
        if not self._plan or self._plan[0] != version:
            with session.within(self._view.name):
                self._plan = (version, plan_query(Planner(session), self._traced.tree.copy()))
        return f"({self._plan[1].sql(Read(session, session.snapshot()))}) v(_id, {self._stored})"

    def _labelled(self, rows: str, sign: str, is_update: str) -> str:
        named = ", ".join(f"c{i} AS {identifier(name)}" for i, name in enumerate(self._view.column_names))
        order = ", ".join(identifier(each.name) for each in self.fields)
        return f"SELECT {order} FROM (SELECT {named}, {metadata(sign, is_update, '_id')} FROM {rows})"
