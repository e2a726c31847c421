"""Learn the columns of missing tables from every statement that uses them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp

from flake_orch.emulator.objects.stages.loading.copy import Unload, read_copy
from flake_orch.emulator.query.expressions.udfs import rows_of
from flake_orch.errors import SqlError
from flake_orch.harness.inputs.stand_ins.columns.calls import FunctionCall, settle
from flake_orch.harness.inputs.stand_ins.columns.expressions import learn
from flake_orch.harness.inputs.stand_ins.columns.shapes import (
    BOOLEAN,
    INTEGER,
    TEXT,
    VARIANT,
    Evidence,
    Shape,
    Slot,
    declared,
    family,
    match_all,
)
from flake_orch.model import Context, Name
from flake_orch.sql.references import tree
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.syntax.datatypes import read_type
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor

Text = tuple[str, Context]
Columns = list[tuple[str, str]]  # names and types
CHANGE_COLUMNS = {"METADATA$ACTION": "VARCHAR", "METADATA$ISUPDATE": BOOLEAN, "METADATA$ROW_ID": "VARCHAR"}
_FLATTENED = ("SEQ", "KEY", "PATH", "INDEX", "VALUE", "THIS")
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK")


@dataclass
class _Scope:
    context: Context
    outer: _Scope | None = None
    sources: list[tuple[str, Shape]] = field(default_factory=list)
    aliases: dict[str, Slot] = field(default_factory=dict)

    def chain(self) -> Iterator[_Scope]:
        yield self
        yield from self.outer.chain() if self.outer else ()


class Inference:
    """`known` gives the columns of what exists. `creates` and `sources` tell of what does not, or not yet.

    `variables` has the declared types of the bodies' variables, and `parameters` those of users' functions.
    """

    def __init__(
        self,
        missing: Collection[Name],
        known: Callable[[Name], Columns | None],
        creates: Mapping[Name, Text],
        sources: Mapping[Name, Name],
        variables: Mapping[str, str],
        parameters: Mapping[tuple[str, int], list[str]],
    ) -> None:
        self.shapes = {
            name: Shape({column: declared(kind) for column, kind in known(name) or ()}, missing=name)
            for name in missing
        }
        self._known, self._creates, self._sources = known, creates, sources
        self._variables, self._parameters = variables, parameters
        self._calls: list[FunctionCall] = []
        self._named: set[Slot] = set()
        self._queries: dict[int, Shape] = {}
        self._undecided: list[tuple[Slot, list[Shape]]] = []
        self._matches: list[tuple[Shape, Shape]] = []
        self._result = Shape()  # of the statement that was read last

    def read(self, text: str, context: Context) -> None:
        with suppress(SqlError, RecursionError):
            found = Mentions(Cursor(text))
            name = context.resolve(found.header.name) if found.header.name else None
            if name and self._creates.get(name) == (text, context) and not self.shape(name).missing:
                return
            queries = [each.rest() for each in found.queries]
            if found.header.verb == "INSERT" and not queries:  # VALUES, which may be long
                queries = [text] * any(self.shape(context.resolve(each)).missing for each in found.writes)
            elif (
                found.writes and not queries and (found.header.verb == "COPY" or found.header.kind == "PIPE")
            ):
                target = self.shape(context.resolve(found.writes[0]))
                for column in (*_copied(text), *_included(text)):
                    self._ask([target], column)
            elif found.header.verb == "COPY" and not found.writes:
                queries += _partitioned(text)
            for query in queries:
                if node := tree.parse(query):
                    self._queries = {}
                    shape = self._statement(node, _Scope(context))
                    self._result = shape if found.header.verb == "SELECT" else Shape()
                    if found.writes and (found.header.verb == "COPY" or found.header.kind == "PIPE"):
                        self._fill(self.shape(context.resolve(found.writes[0])), _copied(text), shape)

    def reads_changes(self, name: Name) -> bool:
        """Whether some statement asks it for a stream's columns."""
        shape = self.shape(name)
        return any(each in shape.hidden or shape.columns.get(each) in self._named for each in CHANGE_COLUMNS)

    def holds_documents(self, name: Name) -> None:
        """Once everything has been read: a COPY loads whole documents into it, which takes one VARIANT."""
        if (shape := self.shape(name)).missing and len(shape.columns) < 2:
            for slot in list(shape.columns.values()) or [shape.add("RAW")]:
                slot.hints.append((Evidence.REQUIRED, VARIANT))

    def columns(self, name: Name) -> Columns:
        """Once everything has been read."""
        while self._undecided:
            slot, shapes = self._undecided.pop(0)
            max(shapes, key=lambda each: _affinity(each, slot.name)).add(slot.name).link(slot)
        match_all(self._matches)
        for call in (each for each in self._calls if isinstance(each.node, exp.Anonymous)):
            types = self._parameters.get((call.node.name.upper(), len(call.operands)), [])
            for slot, kind in zip(call.operands, types, strict=False):
                slot.hints += [(Evidence.CAST, kind)] * (family(kind) != TEXT)
        if self._calls:
            missing = (each for each in self.shapes.values() if each.missing)
            settle(self._calls, [slot for each in missing for slot in each.columns.values()])
        self._matches, self._calls = [], []
        shape = self.shapes[name]
        of_files = {column: slot for column, slot in shape.hidden.items() if column not in CHANGE_COLUMNS}
        return [(column, slot.type()) for column, slot in (shape.columns | of_files).items()] or [
            ("ID", "NUMBER")
        ]

    def shape(self, name: Name) -> Shape:
        if name not in self.shapes:
            self.shapes[name] = Shape()  # a view of itself ends here
            self.shapes[name] = self._defined(name)
        return self.shapes[name]

    def _defined(self, name: Name) -> Shape:
        if name in self._sources:
            changes = {column: declared(kind) for column, kind in CHANGE_COLUMNS.items()}
            source = self.shape(self._sources[name])
            return Shape(changes, [(0, source, frozenset())])
        known = self._known(name)
        shape = Shape({column: declared(kind) for column, kind in known or ()})
        if name not in self._creates:
            return shape
        text, context = self._creates[name]
        cursor, found = Cursor(text), Mentions(Cursor(text))
        header = read_header(cursor)
        listed = _listed(cursor) if cursor.at("(") else {}
        if cursor.accept("LIKE") or cursor.accept("CLONE"):
            inner = Shape(stars=[(0, self.shape(context.resolve(cursor.name())), frozenset())])
        elif found.queries and (node := tree.parse(found.queries[-1].rest())):
            inner = self._query(node, _Scope(context if header.kind == "TABLE" else name.context))
        else:
            return shape if known else Shape(listed)
        if listed:
            self._matches.append((Shape(listed), inner))
        return shape if known else Shape(listed) if listed else inner

    def _statement(self, node: exp.Expr, scope: _Scope) -> Shape:
        if isinstance(node, exp.Insert):
            self._insert(node, self._query(node.expression, scope), scope.context)
        elif isinstance(node, exp.MultitableInserts):
            scope.sources.append(("", rows := self._query(node.args["source"], scope)))
            for branch in node.expressions:
                self._learn(branch.expression, scope)
                values = branch.this.expression
                self._insert(branch.this, self._query(values, scope) if values else rows, scope.context)
        elif isinstance(node, exp.Merge | exp.Update | exp.Delete):
            self._change(node, scope)
        else:
            return self._query(node, scope)
        return Shape()

    def _insert(self, node: exp.Insert, rows: Shape, context: Context) -> None:
        table = node.this.this if isinstance(node.this, exp.Schema) else node.this
        target = self.shape(context.resolve(tree.name_parts(table)))
        self._fill(target, [each.name for each in node.this.expressions], rows)

    def _fill(self, target: Shape, names: list[str], rows: Shape) -> None:
        chosen = Shape({name: self._ask([target], name) or Slot() for name in names})
        self._matches.append((chosen if names else target, rows))

    def _change(self, node: exp.Expr, scope: _Scope) -> None:
        target = self._source(node.this, scope)
        for each in node.iter_expressions():
            if each.arg_key == "using" or isinstance(each, exp.From):
                self._source(each.this if isinstance(each, exp.From) else each, scope)
        self._learn(node.args.get("on") or node.args.get("where"), scope)
        whens = list(node.find_all(exp.When)) if isinstance(node, exp.Merge) else []
        for when in whens:
            self._learn(when.args.get("condition"), scope).hints.append((Evidence.OPERATION, BOOLEAN))
        for action in [node, *(when.args["then"] for when in whens)]:
            if isinstance(action, exp.Update):
                for pair in (each for each in action.expressions if isinstance(each, exp.EQ)):
                    (self._ask([target], pair.this.name) or Slot()).link(self._learn(pair.expression, scope))
            elif isinstance(action, exp.Insert) and not action.expression:  # ALL BY NAME
                self._matches.append((target, scope.sources[-1][1]))
            elif isinstance(action, exp.Insert):
                rows = self._row(
                    action.expression.expressions, _Scope(scope.context, None, scope.sources[1:])
                )
                self._fill(
                    target, [each.name for each in action.this.expressions] if action.this else [], rows
                )

    def _query(self, node: exp.Expr, outer: _Scope) -> Shape:
        while isinstance(node, exp.Subquery | exp.Paren):
            node = node.this
        if id(node) not in self._queries:
            self._queries[id(node)] = Shape()
            if isinstance(node, exp.SetOperation):
                self._queries[id(node)] = first = self._query(node.this, outer)
                self._matches.append((first, self._query(node.expression, outer)))
            elif isinstance(node, exp.Values):
                self._queries[id(node)] = self._row(node.expressions[0].expressions, outer)
            elif isinstance(node, exp.Select):
                self._queries[id(node)] = self._select(node, _Scope(outer.context, outer))
        return self._queries[id(node)]

    def _row(self, items: list[exp.Expr], scope: _Scope) -> Shape:
        shape = Shape()
        for item in items:
            _append(shape, item, self._learn(item, scope))
        return shape

    def _select(self, node: exp.Select, scope: _Scope) -> Shape:
        scope.aliases |= {"LEVEL": declared(INTEGER)} if node.args.get("connect") else {}
        clauses = [each for each in node.iter_expressions() if each.arg_key != "expressions"]
        for each in clauses:
            if isinstance(each, exp.From):
                self._source(each.this, scope)
        for each in clauses:
            if isinstance(each, exp.Join | exp.Lateral):
                self._join(each, scope)
        shape = Shape()
        for item in node.expressions:
            if star := item if isinstance(item, exp.Star) else item.this if item.is_star else None:
                out = frozenset(each.name for each in star.iter_expressions() if isinstance(each, exp.Column))
                for each in star.args.get("replace") or ():
                    self._learn(each, scope).link(self._column(exp.column(each.alias), scope))
                for each in star.args.get("rename") or ():
                    shape.hidden[each.alias] = self._learn(each.this, scope)
                chosen = [each for alias, each in scope.sources if item.text("table") in ("", alias)]
                shape.stars += [(len(shape.columns), each, out) for each in chosen]
                for name in out:
                    self._ask(chosen, name)
            else:
                _append(shape, item, slot := self._learn(item, scope))
                scope.aliases |= {item.alias: slot} if isinstance(item, exp.Alias) else {}
        for each in clauses:
            if not isinstance(each, exp.From | exp.Join | exp.Lateral | exp.With):
                self._learn(each, scope)
        return shape

    def _recognized(self, node: exp.Expr, outer: _Scope) -> Shape:
        """What a MATCH_RECOGNIZE gives. Each of its symbols stands for the source."""
        source, defined = self._source(node.this, _Scope(outer.context)), node.args.get("define") or []
        symbols = {column.table for column in node.find_all(exp.Column)} | {""}
        scope = _Scope(outer.context, None, [(symbol, source) for symbol in sorted(symbols)])
        for each in [node.args.get("order"), *defined]:
            self._learn(each, scope)
        keys = self._row(node.args.get("partition_by") or [], scope)
        measures = self._row([each.this for each in node.args.get("measures") or ()], scope)
        rows = source if node.text("rows").startswith("ALL") else keys
        return Shape(measures.columns, [(0, rows, frozenset())])

    def _join(self, node: exp.Expr, scope: _Scope) -> None:
        before = [shape for _, shape in scope.sources]
        joined = self._source(node.this if isinstance(node, exp.Join) else node, scope)
        for column in node.args.get("using") or ():
            (self._ask(before, column.name) or Slot()).link(self._ask([joined], column.name) or Slot())
        for key in ("on", "match_condition"):
            self._learn(node.args.get(key), scope).hints.append((Evidence.OPERATION, BOOLEAN))

    def _source(self, node: exp.Expr, scope: _Scope) -> Shape:
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if common := tree.common_table(node):
                shape = self._renamed(self._query(common.this, _Scope(scope.context)), common)
            else:
                shape = self.shape(scope.context.resolve(tree.name_parts(node)))
        elif isinstance(node, exp.MatchRecognize):
            shape = self._recognized(node, scope)
        elif isinstance(node, exp.Subquery | exp.Values) or isinstance(node.this, exp.Subquery):
            shape = self._renamed(self._query(node if node.key != "lateral" else node.this, scope), node)
        elif (called := tree.table_function(node)) and rows_of(called, scope.context) in self.shapes:
            self._learn(node.this, scope)
            shape = self._renamed(self.shapes[rows_of(called, scope.context)], node)
        elif called == ("RESULT_SCAN",):
            shape = self._result
        else:  # a table function or a stage
            self._learn(node.this, scope)
            flattens = node.find(exp.Explode, exp.SplitToTable, exp.StrtokSplitToTable)
            shape = Shape({name: Slot((Evidence.CAST, VARIANT)) for name in _FLATTENED if flattens})
        for pivot in node.args.get("pivots") or ():
            if not pivot.args.get("unpivot"):
                for each in [*pivot.expressions, *pivot.args["fields"]]:
                    self._learn(each, _Scope(scope.context, None, [(node.name, shape)]))
                continue
            choices, value = pivot.args["fields"][0], pivot.expressions[0]
            cell, names = Slot(name=value.name), [each.unalias().name for each in choices.expressions]
            for name in names:
                (self._ask([shape], name) or Slot()).link(cell)
            added = {choices.this.name: declared("VARCHAR"), value.name: cell}
            shape = Shape(added, [(0, shape, frozenset(names))])
        scope.sources.append((node.alias_or_name, shape))
        for each in node.args.get("joins") or ():
            self._join(each, scope)
        return shape

    def _renamed(self, shape: Shape, node: exp.Expr) -> Shape:
        if not (names := node.alias_column_names):
            return shape
        self._matches.append((renamed := Shape({name: Slot() for name in names}), shape))
        return renamed

    def _learn(self, node: exp.Expr | None, scope: _Scope) -> Slot:
        def leaf(inner: exp.Expr) -> Slot:
            if isinstance(inner, exp.Query):
                return next(iter(self._query(inner, scope).columns.values()), Slot())
            if isinstance(inner, exp.Placeholder) and (kind := self._variables.get(inner.name.upper())):
                return Slot(hints=[(Evidence.CAST, kind)])
            return (
                self._column(inner, scope) if isinstance(inner.this, exp.Identifier) else Slot(untyped=True)
            )

        return learn(node, leaf, self._calls) if isinstance(node, exp.Expr) else Slot()

    def _column(self, node: exp.Expr, scope: _Scope) -> Slot:
        name, table = node.name, node.text("table")
        levels = [[shape for alias, shape in each.sources if table in ("", alias)] for each in scope.chain()]
        if found := next(filter(None, (shape.find(name) for shape in levels[0])), None):
            self._named.add(found)
            return found
        if not table and name in scope.aliases:
            return scope.aliases[name]
        return next(filter(None, (self._ask(shapes, name) for shapes in levels)), Slot(untyped=True))

    def _ask(self, shapes: list[Shape], name: str) -> Slot | None:
        """The column of that name, which a missing table gains if no other has it."""
        if found := next(filter(None, (shape.find(name) for shape in shapes)), None):
            return found
        ends = list(dict.fromkeys(end for shape in shapes for end in shape.open_ends()))
        if len(ends) < 2:
            return ends[0].add(name) if ends else None
        self._undecided.append((slot := Slot(name=name), ends))
        return slot


def _affinity(shape: Shape, column: str) -> tuple[bool, bool, int]:
    """How likely a table is to be the one that has a bare column."""
    table, prefix = (shape.missing or ("",))[-1], column.partition("_")[0]
    kin = sum(each.startswith(f"{prefix}_") for each in shape.columns)
    return bool(shape.find(column)), prefix in table if len(prefix) > 2 else table.startswith(prefix), kin


def _append(shape: Shape, item: exp.Expr, slot: Slot) -> None:
    name = item.alias_or_name if isinstance(item, exp.Alias | exp.Column | exp.Cast) else ""
    shape.columns[name if name and name not in shape.columns else f"COLUMN{len(shape.columns) + 1}"] = slot


def _listed(cursor: Cursor) -> dict[str, Slot]:
    """The columns in brackets after a name."""
    inner, found = Cursor(cursor.parenthesized()), {}
    while not inner.done:
        if inner.peek().key not in _CONSTRAINTS:
            name = inner.identifier()
            typed = not (inner.done or inner.peek().key in (",", "COMMENT", "WITH"))
            found[name] = declared(str(read_type(inner))) if typed else Slot(name=name)
        inner.until(",")
        inner.accept(",")
    return found


def _copied(text: str) -> list[str]:
    """The columns that a COPY names."""
    cursor = Cursor(text)
    cursor.until("INTO")
    return list(_listed(cursor)) if cursor.accept("INTO") and cursor.name() and cursor.at("(") else []


def _partitioned(text: str) -> list[str]:
    """A query for what an unload's PARTITION BY asks of its rows."""
    (cursor := Cursor(text)).next()
    with suppress(SqlError):
        if isinstance(unload := read_copy(cursor), Unload) and unload.partition:
            return [f"SELECT {unload.partition}\nFROM ({unload.query}\n)"]
    return []


def _included(text: str) -> list[str]:
    """The columns that a COPY's INCLUDE_METADATA fills."""
    cursor = Cursor(text)
    cursor.until("INCLUDE_METADATA")
    if not cursor.accept("INCLUDE_METADATA", "="):
        return []
    pairs = Cursor(cursor.parenthesized())
    return [name for name, _ in pairs.several(lambda: (pairs.identifier(), pairs.until(",")))]
