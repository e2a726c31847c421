"""What each statement of a pipeline takes from where, and puts where."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from flake_orch.emulator.objects.stages.loading.copy import Load, read_copy
from flake_orch.emulator.objects.stages.locations import locate, read_location
from flake_orch.emulator.objects.stages.options import all_options
from flake_orch.emulator.objects.stages.stage import Pipe
from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import Source, SqlError
from flake_orch.harness.inputs.reading.drops import Drop
from flake_orch.harness.inputs.reading.lineage import Filler, Flow, Lineage
from flake_orch.harness.inputs.reading.terms import Relation, Scope, Slot, Term, conjuncts
from flake_orch.model import Context, Name
from flake_orch.sql.references.tree import UNKNOWN, name_parts, parse
from flake_orch.sql.syntax.tokens import Cursor


class Said(NamedTuple):
    """A statement that a task runs, or might."""

    text: str
    context: Context
    task: Name | None = None
    source: Source | None = None


class Statement(Filler):
    def __init__(self, lineage: Lineage, said: Said, pipe: Pipe | None = None) -> None:
        self.lineage, self.said, self.pipe = lineage, said, pipe
        self.load: Load | None = None
        self.tree: exp.Expr | None = None
        self.scopes: list[Scope] = []  # the outermost
        self.filled: list[Name] = []
        self.swapped: tuple[Name, ...] = ()  # the two tables of a SWAP WITH
        self.lists: Drop | None = None
        self.scans: Drop | None = None  # what the statement before it lists
        self._flows: list[Flow] | None = None
        with suppress(SqlError):
            self._declare()
        replaces = self.tree and (self.tree.args.get("overwrite") or self.tree.args.get("replace"))
        for name in self.filled:
            if not replaces or {*self.selected} != {name}:  # or it only reworks rows that come from elsewhere
                lineage.fillers[name].append(self)

    def _name(self, node: exp.Expr) -> Name:
        table = node.this if isinstance(node, exp.Schema) else node
        if not isinstance(table, exp.Table):
            raise SqlError("no table")
        return self.said.context.resolve(name_parts(table))

    def _declare(self) -> None:
        if (cursor := Cursor(self.said.text)).accept("COPY"):
            self._declare_copy(cursor)
            return
        if cursor.accept("LIST") or cursor.accept("LS"):
            location, pattern = read_location(cursor), all_options(cursor).get("PATTERN")
            self.lists = self.lineage.drops.listed(location, self.said.context, pattern)
            return
        self.tree = tree = parse(self.said.text)
        if isinstance(tree, exp.Create) and tree.kind in ("TABLE", "VIEW"):
            name, like = self._name(tree.this), tree.find(exp.LikeProperty, exp.Clone)
            if declared := self.lineage.column_names(self._name(like.this)) if like else _names(tree.this):
                self.lineage.declared[name] = declared
            self.filled = [name] if tree.expression or isinstance(like, exp.Clone) else []
        elif isinstance(tree, exp.Insert) or (isinstance(tree, exp.Merge) and tree.find(exp.Insert)):
            self.filled = [self._name(tree.this)]
        elif isinstance(tree, exp.MultitableInserts):
            self.filled = [self._name(each.this.this) for each in tree.expressions]
        elif isinstance(tree, exp.Alter) and (swap := tree.find(exp.SwapTable)):
            self.swapped = self._name(tree.this), self._name(swap.this)

    def direct(self, used: Collection[Name]) -> None:
        """Read a SWAP as a copy: out of the table that tasks fill, or else into the one that they use."""
        sources = [name for name in self.swapped if self.lineage.fillers.get(name)]
        sources = sources or [name for name in self.swapped if name not in used]
        if len(sources) == 1 and (targets := [name for name in self.swapped if name not in sources]):
            self.tree, self.filled = parse(f"INSERT INTO {targets[0]} SELECT * FROM {sources[0]}"), targets
            self.lineage.fillers[targets[0]].append(self)

    @property
    def selected(self) -> Iterator[Name]:
        """The tables in its queries."""
        for query in self.tree.find_all(exp.From, exp.Join, exp.Merge) if self.tree else ():
            with suppress(SqlError):
                yield self._name(query.args["using"] if isinstance(query, exp.Merge) else query.this)

    def _declare_copy(self, cursor: Cursor) -> None:
        load, drops, context = read_copy(cursor), self.lineage.drops, self.said.context
        if not isinstance(load, Load):
            drops.unloaded.append(locate(self.lineage.session, load.location, context))
            return
        options = load.options
        self.drop = drop = drops.at(
            load.location, context, options.get("FILE_FORMAT"), options.get("PATTERN")
        )
        # The table behind a pipe that we have no files for is fed instead.
        if not self.pipe or drop in drops.unsupplied():
            self.load, self.filled = load, [context.resolve(load.table)]
            names = options.get("FILES") or ()
            drop.files += tuple(n for n in ([names] if isinstance(names, str) else names) if UNKNOWN not in n)
        if self.load and self.pipe:
            drop.loads += self.filled
            drop.piped = True
            if not self.pipe.options.get("AUTO_INGEST"):
                drop.refreshes.append(f"ALTER PIPE {self.pipe.name} REFRESH")

    def flows(self) -> list[Flow]:
        if self._flows is None:
            self._flows, filling = [], self.lineage.filling
            filling += self.filled
            self.lineage.lists.append(self.scans)
            with suppress(SqlError, RecursionError):
                self._flows = list(self._read())
            self.lineage.lists.pop()
            del filling[len(filling) - len(self.filled) :]
            self.scopes += [flow.scope for flow in self._flows]
        return self._flows

    def _read(self) -> Iterable[Flow]:
        tree, lineage, context = self.tree, self.lineage, self.said.context
        if self.load:
            return [self._copy(self.load)]
        if isinstance(tree, exp.Insert | exp.Create) and self.filled:
            scope, clone = lineage.scope(context), tree.args.get("clone")
            if clone:
                lineage.add_source(clone.this, scope)
            else:
                scope.sources[""] = lineage.query(tree.expression, context)
            (source,) = scope.sources.values()
            own = list(source.columns) if isinstance(tree, exp.Create) else []
            if own:
                lineage.declared.setdefault(self.filled[0], own)
            return [self._flow(scope, self.filled[0], _names(tree.this) or own, source.columns.values())]
        if isinstance(tree, exp.MultitableInserts):
            source = lineage.query(tree.args["source"], context)
            return [self._branch(each, source) for each in tree.expressions]
        if isinstance(tree, exp.Merge):
            return [*self._merge(tree)]
        if isinstance(tree, exp.Update | exp.Delete):
            return [*self._change(tree)]
        if isinstance(tree, exp.Query):
            self.scopes += lineage.query(tree, context).scopes
        return []

    def _flow(self, scope: Scope, target: Name, names: Sequence[str], values: Iterable[list[Term]]) -> Flow:
        names = names or self.lineage.column_names(target)
        return Flow(target, scope, dict(zip(names, values, strict=False)))

    def _bound(self, nodes: Iterable[exp.Expr], scope: Scope) -> list[list[Term]]:
        return [[self.lineage.bind(node, scope)] for node in nodes]

    def _branch(self, branch: exp.Expr, source: Relation) -> Flow:
        scope, insert = self.lineage.scope(self.said.context), branch.this
        scope.sources[""] = source
        self.lineage.require(branch.expression, scope)
        given = self._bound(insert.expression.expressions[0].expressions, scope) if insert.expression else []
        return self._flow(
            scope, self._name(insert.this), _names(insert.this), given or source.columns.values()
        )

    def _assigned(self, scope: Scope, target: Name, update: exp.Expr) -> Flow:
        pairs = [each for each in update.expressions if isinstance(each, exp.EQ)]
        values = self._bound((each.expression for each in pairs), scope)
        return Flow(target, scope, dict(zip((each.this.name for each in pairs), values, strict=True)), False)

    def _merge(self, tree: exp.Merge) -> Iterable[Flow]:
        lineage, target = self.lineage, self._name(tree.this)
        scope = lineage.scope(self.said.context)
        lineage.add_source(tree.args["using"], scope)
        lineage.add_source(tree.this, scope)
        scope.keys += [lineage.bind(each, scope).node for each in conjuncts(tree.args.get("on"))]
        if not self.filled:  # a MERGE that inserts needs no match
            scope.conditions += scope.keys
        self.scopes.append(scope)
        whens = sorted(tree.args["whens"].expressions, key=lambda when: bool(when.args["matched"]))
        first = next((when for when in whens if isinstance(when.args["then"], exp.Insert | exp.Update)), None)
        for when in whens:
            condition, then = when.args.get("condition"), when.args["then"]
            if when is first:
                lineage.require(condition, scope)
            elif condition:
                lineage.bind(condition, scope)
            if isinstance(then, exp.Update):
                yield self._assigned(scope, target, then)
            elif isinstance(then, exp.Insert) and then.expression:
                names = [each.name for each in then.this.expressions] if then.this else []
                yield self._flow(scope, target, names, self._bound(then.expression.expressions, scope))
            elif isinstance(then, exp.Insert):  # ALL BY NAME
                yield Flow(target, scope, next(iter(scope.sources.values())).columns)

    def _change(self, tree: exp.Expr) -> Iterable[Flow]:
        scope, clause = self.lineage.scope(self.said.context), tree.args.get("from_")
        for source in [*([clause.this] if clause else tree.args.get("using") or ()), tree.this]:
            self.lineage.add_source(source, scope)
        self.lineage.require(tree.args.get("where"), scope)
        self.scopes.append(scope)
        if isinstance(tree, exp.Update):
            yield self._assigned(scope, self._name(tree.this), tree)

    def _copy(self, load: Load) -> Flow:
        lineage, drop, (target,) = self.lineage, self.drop, self.filled
        scope, table = lineage.scope(self.said.context), lineage.find(target)
        stored = [each.name for each in table.columns] if isinstance(table, Table) else []
        names = load.columns or lineage.declared.get(target) or stored
        scope.sources["FILES"] = files = Relation(owner=drop)
        if select := load.query and parse(load.query):
            scope.sources = {select.args["from_"].this.alias: files}
            return self._flow(scope, target, names, lineage.select(select, scope).columns.values())
        if str(load.options.get("MATCH_BY_COLUMN_NAME", "NONE")).upper() == "NONE":
            return self._flow(
                scope, target, names, [files.column(f"${n + 1}") or [] for n in range(len(names))]
            )
        names = [name for name in names if name not in load.options.get("INCLUDE_METADATA", ())]
        slots = (Slot(drop, n) if drop.format["TYPE"] == "CSV" else Slot(drop, "$1", (n,)) for n in names)
        return self._flow(scope, target, names, ([slot] for slot in slots))


def _names(target: exp.Expr) -> list[str]:
    columns = target.expressions if isinstance(target, exp.Schema) else ()
    return [each.name for each in columns if isinstance(each, exp.Identifier | exp.ColumnDef)]
