"""Follow statements back through views, streams, CTEs and earlier tasks, to the tables and files we feed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp, parse_one

from flake_orch.emulator.objects.dynamic_tables.table import DynamicTable
from flake_orch.emulator.objects.stages import directory, listing
from flake_orch.emulator.objects.stages.external_table import ExternalTable
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.query.expressions.udfs import rows_of
from flake_orch.emulator.query.user_functions import FunctionObject
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Columnar, Table, View
from flake_orch.errors import SqlError
from flake_orch.harness.inputs.reading.drops import Drop, Drops
from flake_orch.harness.inputs.reading.terms import (
    FILE_NAME,
    Bound,
    Owner,
    Relation,
    Scope,
    Slot,
    Term,
    column_name,
    conjuncts,
    own_nodes,
    path_of,
)
from flake_orch.model import Context, Name
from flake_orch.sql.references.tree import common_table, name_parts, parse, table_function
from flake_orch.sql.syntax.tokens import string_literal

_AN_INSERT = {"METADATA$ACTION": exp.Literal.string("INSERT"), "METADATA$ISUPDATE": exp.false()}


@dataclass(eq=False)
class Flow:
    """One way for a statement to put rows in a table."""

    target: Name
    scope: Scope
    columns: dict[str, list[Term]] = field(default_factory=dict)
    inserts: bool = True


_PICKING = (exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.Min, exp.Max)


class Lineage:
    """Tables in `direct` are fed although tasks fill them."""

    def __init__(self, session: Session, direct: Collection[Name] = ()) -> None:
        self.session, self.direct, self.drops = session, direct, Drops(session)
        self.scopes: list[Scope] = []
        self.declared: dict[Name, list[str]] = {}  # the columns of tables that bodies create
        self.fillers: dict[Name, list[Filler]] = defaultdict(list)
        self._relations: dict[Name, Relation] = {}
        self._common: dict[tuple[int, Context], Relation] = {}
        self._calling: set[Name] = set()
        self.filling: list[Name] = []  # the targets of the statements being read
        self.lists: list[Drop | None] = [None]  # for each of those, what a LIST just before it listed

    def find(self, name: Name) -> object:
        return self.session.catalog.find("RELATION", name)

    def is_fed(self, name: Owner) -> bool:
        """Whether its rows come from outside the pipeline."""
        return (
            isinstance(name, Drop)
            or not self.fillers.get(name)
            or (name in self.direct and bool(self.find(name)))
        )

    def column_names(self, name: Name) -> list[str]:
        found = self.find(name)
        own = [each.name for each in found.all_columns] if isinstance(found, Columnar) else []
        return self.declared.get(name) or own

    def scope(self, context: Context, outer: Scope | None = None) -> Scope:
        self.scopes.append(scope := Scope(context, outer))
        return scope

    def relation(self, name: Name) -> Relation:
        unknown = Relation({column: [] for column in self.column_names(name)}, stored=True, name=name)
        if name in self.filling and not self.is_fed(name):
            return unknown
        if name not in self._relations:
            self._relations[name] = unknown
            with suppress(SqlError):
                self._relations[name] = self._stored(name) or unknown
        return self._relations[name]

    def _stored(self, name: Name) -> Relation | None:
        found = self.find(name)
        if not self.is_fed(name):
            flows = [f for each in self.fillers[name] for f in each.flows() if f.target == name and f.inserts]
            names = dict.fromkeys([*self.column_names(name), *(c for flow in flows for c in flow.columns)])
            columns = {c: [term for flow in flows for term in flow.columns.get(c, ())] for c in names}
            return Relation(columns, [flow.scope for flow in flows], stored=True, name=name)
        if isinstance(found, StreamObject):
            scope, watched = Scope(name.context), found.source.name
            staged = found.source.kind == "STAGE"
            source = self._directory(f"@{watched}", name.context) if staged else self.relation(watched)
            added: dict[str, list[Term]] = {key: [Bound(node, scope)] for key, node in _AN_INSERT.items()}
            columns = source.columns | added | {"METADATA$ROW_ID": []}
            return Relation(columns, source.scopes, source.owner, source.stored, source.name, streamed=True)
        if isinstance(found, View | DynamicTable) and (tree := parse(found.query)):
            return renamed(self.query(tree, name.context), self.column_names(name))
        if isinstance(found, ExternalTable):
            return self._external(found)
        if isinstance(found, Table):
            relation = Relation(
                {each.name: [Slot(name, each.name)] for each in found.columns}, owner=name, name=name
            )
            return self._with_virtual(relation, found)
        return None

    def _directory(self, stage: str, context: Context) -> Relation:
        drop = self.drops.listed(stage, context)
        path = f"SUBSTR({FILE_NAME}, {len(drop.folder) + 1})" if drop.folder else FILE_NAME
        return self._listing(drop, [each.name for each in directory.FIELDS], path)

    def _listing(self, drop: Drop, columns: Sequence[str], first: str) -> Relation:
        """Only the first column, which names the file, is ours to choose."""
        scope = self.scope(drop.name.context)
        scope.sources[""] = Relation(owner=drop)
        name = self.bind(parse_one(first, dialect="snowflake"), scope)
        return Relation({each: [] for each in columns} | {columns[0]: [name]}, owner=drop)

    def _scanned(self) -> Relation:
        """The result of the statement before, if that is a LIST."""
        if not (drop := self.lists[-1]):
            return Relation()
        name = f"{string_literal(drop.location.listed(''))} || {FILE_NAME}"
        return self._listing(drop, [each.name for each in listing.COLUMNS], name)

    def _external(self, table: ExternalTable) -> Relation:
        drop = self.drops.at(table.location, table.context, table.format, table.pattern)
        drop.loads.append(table.name)
        drop.numbered = drop.format["TYPE"] == "CSV"
        drop.refreshes += [] if table.auto_refresh else [f"ALTER EXTERNAL TABLE {table.name} REFRESH"]
        return self._with_virtual(Relation({"VALUE": [Slot(drop, "$1")]}, owner=drop), table)

    def _with_virtual(self, relation: Relation, table: Table) -> Relation:
        scope = self.scope(table.name.context)
        scope.sources[table.name.name] = relation
        for column in table.virtual:
            if tree := parse(f"SELECT {column.expression}"):
                relation.columns[column.name] = [self.bind(tree.expressions[0], scope)]
        return relation

    def query(self, node: exp.Expr, context: Context, outer: Scope | None = None) -> Relation:
        if isinstance(node, exp.Subquery | exp.Paren):
            return self.query(node.this, context, outer)
        if isinstance(node, exp.SetOperation):
            left, right = (self.query(each, context, outer) for each in (node.this, node.expression))
            if not isinstance(node, exp.Union):
                return left
            more = dict(zip(left.columns, right.columns.values(), strict=False))
            columns = {name: terms + more.get(name, []) for name, terms in left.columns.items()}
            return Relation(columns, left.scopes + right.scopes)
        scope = self.scope(context, outer)
        if isinstance(node, exp.Values):
            scope.sure = True
            row = node.expressions[0].expressions
            return Relation({f"COLUMN{n}": [self.bind(e, scope)] for n, e in enumerate(row, 1)}, [scope])
        return self.select(node, scope) if isinstance(node, exp.Select) else Relation()

    def select(self, node: exp.Expr, scope: Scope) -> Relation:
        if (clause := node.args.get("from_") or node.args.get("from")) and not scope.sources:
            self.add_source(clause.this, scope)
        for join in [*(node.args.get("joins") or ()), *(node.args.get("laterals") or ())]:
            self._join(join, scope)
        columns: dict[str, list[Term]] = {}
        for item in node.expressions:
            for name, terms in self._selected(item, scope):
                columns[f"{name} {len(columns)}" if name in columns else name] = terms
        for key in ("where", "having", "qualify"):
            self.require(node.args.get(key), scope)
        if connect := node.args.get("connect"):
            self.require(connect.args.get("start"), scope)
            scope.hierarchy += [
                each for each in conjuncts(connect.args["connect"]) if isinstance(each, exp.EQ)
            ]
        aggregated = any(
            isinstance(each, exp.AggFunc) and not isinstance(each.parent, exp.Window | exp.IgnoreNulls)
            for item in node.expressions
            for each in own_nodes(item)
        )
        grouped = node.args.get("group") or node.args.get("having")
        if (limit := node.args.get("limit")) and limit.text("expression") == "0":
            scope.conditions.append(exp.false())
        scope.sure = (aggregated and not grouped) or not (scope.sources or scope.conditions)
        return Relation(columns, [scope])

    def _selected(self, item: exp.Expr, scope: Scope) -> Iterator[tuple[str, list[Term]]]:
        star = item.this if isinstance(item, exp.Column) else item
        if isinstance(star, exp.Star):
            excluded = {each.name for each in star.args.get("except_") or ()}
            names = {each.this.name: each.alias for each in star.args.get("rename") or ()}
            replaced = {each.alias: self.bind(each, scope) for each in star.args.get("replace") or ()}
            for alias, source in scope.sources.items():
                for name, own in source.columns.items() if item.text("table") in ("", alias) else ():
                    if name not in excluded:
                        yield names.get(name, name), [replaced[name]] if name in replaced else own
            return
        terms: list[Term] = [self.bind(item, scope)]
        if isinstance(item, exp.Alias):
            scope.aliases.setdefault(item.alias, terms)
        yield column_name(item) if isinstance(item, exp.Column | exp.Parameter) else item.alias, terms

    def bind(self, node: exp.Expr, scope: Scope) -> Bound:
        scope.expressions.append(node)
        for each in own_nodes(node):
            if isinstance(each, exp.Query):
                scope.inner.append((each, self.query(each, scope.context, scope)))
        return Bound(node, scope)

    def require(self, condition: exp.Expr | None, scope: Scope) -> list[exp.Expr]:
        found = [self.bind(each, scope).node for each in conjuncts(condition)]
        scope.conditions += found
        return found

    def _join(self, join: exp.Expr, scope: Scope) -> None:
        before = list(scope.sources.values())
        alias = self.add_source(join.this if isinstance(join, exp.Join) else join, scope)
        conditions, source = self.require(join.args.get("on"), scope), scope.sources[alias]
        if join.text("side") == "LEFT":
            scope.optional[alias] = conditions
        shared = list(source.columns) if join.text("method") == "NATURAL" else []
        for name in shared or [each.name for each in join.args.get("using") or ()]:
            scope.joins += [(each.column(name) or [], source.column(name) or []) for each in before]

    def add_source(self, node: exp.Expr, scope: Scope) -> str:
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table):
            return self.add_source(node.this, scope)
        alias = node.alias or node.name or f" {len(scope.sources)}"
        try:
            scope.sources[alias] = self._source(node, scope)
        except SqlError:
            scope.sources[alias] = Relation()
        for join in node.args.get("joins") or ():
            self._join(join, scope)
        return alias

    def _source(self, node: exp.Expr, scope: Scope) -> Relation:
        if isinstance(node, exp.MatchRecognize):
            return self._recognized(node, self.scope(scope.context))
        if isinstance(call := node.this, exp.Explode):
            return self._flattened(call, node.alias, scope)
        if isinstance(call, exp.SplitToTable | exp.StrtokSplitToTable):  # an undivided text is its only part
            return Relation({"SEQ": [], "INDEX": [], "VALUE": [self.bind(call.this, scope)]})
        if isinstance(node, exp.Subquery | exp.Values) or isinstance(call, exp.Subquery):
            query = call if isinstance(node, exp.Lateral) else node
            outer = scope if isinstance(node, exp.Lateral) else scope.outer
            return renamed(self.query(query, scope.context, outer), node.alias_column_names)
        if not isinstance(node, exp.Table):
            called = table_function(node)
            if called == ("RESULT_SCAN",):
                return self._scanned()
            table = rows_of(called, scope.context) if called else None
            if table and self.find(table):
                return self.relation(table)
            return self._called(scope.context.resolve(called), node, scope) if called else Relation()
        if isinstance(call, exp.DirectoryStage):
            return self._directory(call.name, scope.context)
        if node.name.startswith("@"):
            given, pattern = node.args.get("format"), node.text("pattern") or None
            name = given and (given.name if isinstance(given, exp.Literal) else given.sql("snowflake"))
            return Relation(owner=self.drops.at(node.name, scope.context, name, pattern))
        if not isinstance(call, exp.Identifier):
            return Relation()
        if not (common := common_table(node)):
            return self.relation(scope.context.resolve(name_parts(node)))
        if (key := (id(common), scope.context)) not in self._common:
            self._common[key] = Relation()  # it may be recursive
            if isinstance(body := common.this, exp.Union) and any(
                common_table(each) is common for each in body.expression.find_all(exp.Table)
            ):  # its join to the first rows shows which column refers to which, so that they form no cycle
                self._common[key] = renamed(self.query(body.this, scope.context), common.alias_column_names)
            self._common[key] = renamed(self.query(common.this, scope.context), common.alias_column_names)
        return self._common[key]

    def _recognized(self, match: exp.Expr, scope: Scope) -> Relation:
        """Rows are to be of the first symbol. A measure stands for the column that it picks, if any."""
        source = scope.sources[self.add_source(match.this, scope)]
        columns = dict(source.columns)
        for item in (each.this for each in match.args.get("measures") or ()):
            picked = item.unalias().this if isinstance(item.unalias(), _PICKING) else item.unalias()
            columns[item.alias] = (source.column(picked.name) or []) if isinstance(picked, exp.Column) else []
        for first in (match.args.get("define") or [])[:1]:
            self.require(first.this, scope)
        return Relation(columns, [scope])

    def _called(self, name: Name, node: exp.Expr, scope: Scope) -> Relation:
        """A table function in SQL is a view whose parameters stand for the arguments."""
        function, call = self.session.catalog.find("FUNCTION", name), node.find(exp.Anonymous)
        if not (isinstance(function, FunctionObject) and call) or name in self._calling:
            return Relation()
        for each, _ in function.overloads.values():
            fits = each.language == "SQL" and len(each.parameters) >= len(call.expressions)
            if fits and not isinstance(each.returns, str) and (body := parse(each.body or "")):
                given = Scope(name.context)
                for parameter, value in zip(each.parameters, call.expressions, strict=False):
                    key = value.this.name.upper() if type(value) is exp.Kwarg else parameter.name
                    value = value.expression if type(value) is exp.Kwarg else value
                    given.aliases[key] = [self.bind(value, scope)]
                self._calling.add(name)
                rows = self.query(body, name.context, given)
                self._calling.remove(name)
                return renamed(rows, [column.name for column in each.returns])
        return Relation()

    def _flattened(self, call: exp.Expr, alias: str, scope: Scope) -> Relation:
        given = {
            each.this.name.upper(): each.expression
            for each in call.iter_expressions()
            if type(each) is exp.Kwarg
        }
        source = self.bind(given.get("INPUT", call.this), scope).node
        within = (
            parse(f"SELECT GET_PATH(v, {string_literal(given['PATH'].name)})") if "PATH" in given else None
        )
        path = path_of(within.expressions[0]) if within else ()
        element = Bound(source, scope, (*path, _member(call, alias)))
        scope.flattened.append(element := Bound(source.this, scope) if type(source) is exp.Split else element)
        return Relation({"SEQ": [], "KEY": [], "PATH": [], "INDEX": [], "VALUE": [element], "THIS": []})


class Filler:
    """A statement that puts rows in a table. It is read when it is first needed."""

    def flows(self) -> list[Flow]:
        raise NotImplementedError


def _member(flatten: exp.Expr, alias: str) -> str | int:
    """An array's first element, or a key if the query reads this FLATTEN's: one it asks for, if any."""
    columns = (flatten.parent_select or flatten).find_all(exp.Column)
    users = [each.parent for each in columns if each.name == "KEY" and each.table in ("", alias)]
    tests = (each for each in users if isinstance(each, exp.EQ | exp.In) and type(each.parent) is not exp.Not)
    asked = (each.name for test in tests for each in test.iter_expressions() if each.is_string)
    casts = (each for each in users if isinstance(each, exp.Cast))
    dated = any(each.to.is_type(*exp.DataType.TEMPORAL_TYPES) for each in casts)
    dated |= any(isinstance(each, exp.TsOrDsToDate | exp.Date) for each in users)
    return next(asked, "2027-02-28" if dated else "key") if users else 0


def renamed(relation: Relation, names: Sequence[str]) -> Relation:
    if len(names) != len(relation.columns):
        return relation
    return Relation(dict(zip(names, relation.columns.values(), strict=True)), relation.scopes)
