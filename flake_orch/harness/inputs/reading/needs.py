"""What rows need if each statement is to write: the joins to meet and the conditions to pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Flag, auto
from itertools import pairwise, product
from typing import NamedTuple

from sqlglot import exp

from flake_orch.emulator.core.types import NUMERIC, TEMPORAL
from flake_orch.emulator.objects.stages.stage import Pipe
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Table
from flake_orch.harness.inputs.reading.checks import Check, Inliner, Opaque
from flake_orch.harness.inputs.reading.lineage import Lineage
from flake_orch.harness.inputs.reading.statements import Said, Statement
from flake_orch.harness.inputs.reading.terms import (
    Bound,
    Owner,
    Relation,
    Scope,
    Slot,
    Term,
    own_nodes,
    places,
)
from flake_orch.harness.inputs.reading.uses import Uses
from flake_orch.harness.inputs.values import format_of
from flake_orch.model import Name
from flake_orch.sql.references.tree import parse

MAX_WAYS = 4  # followed for a statement that rows can reach in several
_CUTTING = (exp.RegexpReplace, exp.RegexpExtract, exp.SplitPart, exp.Substring, exp.Left, exp.Right)
_SCRAMBLING = (exp.MD5, exp.MD5Digest, exp.SHA, exp.SHA2, exp.DPipe, exp.Concat, exp.ConcatWs)
_RISING: dict[type, bool] = {exp.GT: True, exp.GTE: True, exp.LT: False, exp.LTE: False}


class Role(Flag):
    """How a table is read."""

    DRIVING = auto()  # its rows become a statement's
    JOINED = auto()
    SINGLE = auto()  # as one value
    ASIDE = auto()
    ABSENT = auto()  # only rows that it lacks get through
    UPDATED = auto()


class Goal(NamedTuple):
    checks: tuple[Check, ...]
    firm: bool  # worth rows of its own, if it conflicts with another


class Needs:
    """`only` limits the goals to some of the statements. Tables in `direct` are fed, whatever fills them.

    Whatever the statements in `asking` count or look for is to be found, since a branch may hang on it.
    """

    def __init__(
        self,
        session: Session,
        said: Iterable[Said],
        direct: Collection[Name],
        only: Collection[Said],
        asking: Collection[Said] = (),
    ) -> None:
        self.lineage = lineage = Lineage(session, direct)
        self.statements = [Statement(lineage, each) for each in dict.fromkeys(said)]
        for before, statement in pairwise(self.statements):
            statement.scans = before.lists
        pipes = session.catalog.each(Pipe)
        self.statements += [Statement(lineage, Said(p.definition, p.name.context), p) for p in pipes]
        for swap in (each for each in self.statements if each.swapped):
            swap.direct({name for each in self.statements for name in each.selected})
        self.uses = Uses()
        self.roles: dict[Owner, Role] = defaultdict(lambda: Role(0))
        self.joins: dict[tuple[Slot, Slot], None] = {}
        self.computed: set[Slot] = set()  # those in joins that the solver has to make meet
        self.goals: list[Goal] = []
        self._checks: dict[tuple[Scope, int], dict[Check, None]] = {}
        self._marked: set[tuple[Scope, Role]] = set()
        self._ways: dict[Scope, int] = {}
        for statement in self.statements:
            self._store(statement)
        asked = [each for s in self.statements if s.said in asking for each in _questions(s)]
        for scope in asked:
            scope.sure = False
            scope.conditions += [*_counted(scope)][:1]
            self._mark(scope, Role.DRIVING)
        self.inliner = Inliner(self._watermarks())
        for stream in session.catalog.each(StreamObject):
            self._mark_source(lineage.relation(stream.name), Role.ASIDE)
        constraints = [*self._constraints(), *self._dated()]
        for scope in lineage.scopes:
            with suppress(RecursionError):
                self.uses.read(scope)
        for statement in self.statements:
            with suppress(RecursionError):
                self._aim(statement, statement.said in only or bool(statement.pipe))
        self.goals += [Goal(own, firm=True) for each in asked if (own := tuple(self._needed(each, 0)))]
        for scope in lineage.scopes:
            self._keys(scope)
            converted = product(self.uses.conversions.get(scope, ()), self._followed(scope))
            checks = (self.check(is_set(node), scope, way) for node, way in converted)
            self.goals += [Goal((check,), firm=False) for check in checks if check]
        checks = (self.check(node, scope) for node, scope in constraints)
        self.goals += [Goal((check,), firm=False) for check in checks if check]

    def _constraints(self) -> Iterator[tuple[exp.Expr, Scope]]:
        """The CHECKs of the tables that rows enter or end up in."""
        for table in self.lineage.session.catalog.each(Table):
            for tree in filter(
                None, (parse(f"SELECT {key.condition}") for key in table.keys if key.condition)
            ):
                scope = self.lineage.scope(table.name.context)
                scope.sources[table.name.name] = self.lineage.relation(table.name)
                yield self.lineage.bind(tree.expressions[0], scope).node, scope

    def _dated(self) -> Iterator[tuple[exp.Expr, Scope]]:
        """A text that is cut out of another and stored as a date has to read as one."""
        for flow in (flow for statement in self.statements for flow in statement.flows()):
            table = self.lineage.find(flow.target)
            for column in table.columns if isinstance(table, Table) else ():
                terms = flow.columns.get(column.name, ()) if column.type.name in TEMPORAL else ()
                for term in (each for each in terms if isinstance(each, Bound) and each.node.find(*_CUTTING)):
                    yield (
                        is_set(exp.cast(term.node.unalias(), column.type.name, dialect="snowflake")),
                        term.scope,
                    )

    def _store(self, statement: Statement) -> None:
        for flow in statement.flows():
            table = self.lineage.find(flow.target)
            columns = {each.name: each for each in table.columns} if isinstance(table, Table) else {}
            for name, terms in flow.columns.items():
                for use in (self.uses[slot] for slot in places(terms)):
                    if name in columns:
                        use.types.append(columns[name].type)
                        use.stored.append((flow.target, columns[name]))
            if not flow.inserts:
                self.roles[flow.target] |= Role.UPDATED
        inserts = any(flow.inserts or len(flow.scope.sources) > 1 for flow in statement.flows())
        if not isinstance(statement.tree, exp.Delete):
            for scope in statement.scopes:
                self._mark(
                    scope, Role.DRIVING if inserts else Role.UPDATED if statement.flows() else Role.ASIDE
                )

    def _mark(self, scope: Scope, role: Role) -> None:
        if (scope, role) in self._marked:
            return
        self._marked.add((scope, role))
        absent = _anti_joins(scope)
        for index, (alias, source) in enumerate(scope.sources.items()):
            own = role if not index or role is Role.ABSENT else Role.ABSENT if alias in absent else Role.ASIDE
            self._mark_source(source, Role.ASIDE if scope.sure and own is Role.SINGLE else own)
        for node, relation in scope.inner:
            several = isinstance(node.parent, exp.In | exp.Exists | exp.Any | exp.All)
            self._mark_source(
                relation, Role.ABSENT if _negated(node) else Role.ASIDE if several else Role.SINGLE
            )

    def _mark_source(self, source: Relation, role: Role) -> None:
        if source.owner:
            self.roles[source.owner] |= role
        for scope in () if source.stored else source.scopes:
            self._mark(scope, role)

    def _watermarks(self) -> set[tuple[Owner, str]]:
        """The columns that one statement sets for others to read."""
        flows = (flow for each in self.statements for flow in each.flows() if len(flow.scope.sources) == 1)
        return {
            (flow.target, name)
            for flow in flows
            if not flow.inserts and self.roles[flow.target] & (Role.SINGLE | Role.ASIDE)
            if Role.DRIVING not in self.roles[flow.target]
            for name in flow.columns
        }

    def _aim(self, statement: Statement, wanted: bool) -> None:
        for scope in dict.fromkeys(statement.scopes):
            for way in self._followed(scope):
                checks = tuple(self._needed(scope, way))
                if wanted and checks and not isinstance(statement.tree, exp.Delete):
                    self.goals.append(Goal(checks, firm=bool(statement.flows())))

    def _followed(self, scope: Scope) -> range:
        return range(min(self._count_ways(scope), MAX_WAYS))

    def _count_ways(self, scope: Scope) -> int:
        if scope not in self._ways:
            self._ways[scope] = 1
            sources = scope.sources.values()
            counts = (max(len(s.scopes), *map(self._count_ways, s.scopes), 1) for s in sources if s.scopes)
            self._ways[scope] = max(counts, default=1)
        return self._ways[scope]

    def _needed(self, scope: Scope, way: int) -> dict[Check, None]:
        """With those of the statements before it."""
        if (scope, way) in self._checks:
            return self._checks[scope, way]
        found = self._checks[scope, way] = dict[Check, None]()
        if scope.sure:
            return found
        absent = _anti_joins(scope)
        sources = [source for alias, source in scope.sources.items() if alias not in absent]
        for source in [*sources, *(relation for node, relation in scope.inner if not _negated(node))]:
            found |= self._needed(source.scopes[way % len(source.scopes)], way) if source.scopes else {}
        for left, right in scope.joins:
            self._join(left, right, way)
        ignored = {id(node) for nodes in absent.values() for node in nodes}
        for node in (each for each in scope.conditions if id(each) not in ignored):
            if not self._joined(node, scope, way) and (check := self.check(node, scope, way)):
                found[check] = None
        return found

    def _joined(self, node: exp.Expr, scope: Scope, way: int) -> bool:
        """Notes a join, and says whether equal values are all that it needs."""
        if isinstance(node, exp.In) and (inner := [r for n, r in scope.inner if n.parent is node]):
            operands = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
            for operand, terms in zip(operands, inner[0].columns.values(), strict=False):
                self._join([Bound(operand, scope)], terms, way)
        if not isinstance(node, exp.EQ | exp.NullSafeEQ | exp.EqualNull):
            return False
        sides = (node.this, node.expression)
        pairs = self._join(
            [Bound(node.this, scope)],
            [Bound(node.expression, scope)],
            way,
            len({e.text("table") for e in sides}) > 1,
        )
        return bool(pairs) and all(isinstance(each, exp.Column) and scope.places(each) for each in sides)

    def _join(
        self, left: list[Term], right: list[Term], way: int, apart: bool = False
    ) -> list[tuple[Slot, Slot]]:
        one, other = self.inliner.formula(left, way), self.inliner.formula(right, way)
        if not (one and other) or self._computes(one, other) or self._computes(other, one):
            return []
        ours, theirs = one.slots, other.slots
        pairs = list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else []
        # A date that is turned into a number, such as 20240131, cannot be given that number's value.
        pairs = [pair for pair in pairs if {*map(self._family, pair)} != {"time", "number"}]
        for first, second in pairs:
            self.uses[first].key = self.uses[second].key = True
            if first.owner != second.owner:
                self.roles[first.owner] |= Role.JOINED
                self.roles[second.owner] |= Role.JOINED
            elif first != second and apart:
                self.uses[max(first, second, key=lambda slot: len(slot.column))].refers = True
                continue
            self.joins[first, second] = None
        return pairs

    def _computes(self, key: Check, formula: Check) -> bool:
        """Notes a join of a column to a formula over another table's, if equal values would not meet."""
        if not isinstance(key.tree, exp.Column) or not formula.slots or isinstance(formula.tree, exp.Column):
            return False
        slots = (*key.slots, *formula.slots)
        if any(each.owner == slots[0].owner for each in formula.slots):
            return False
        own, *used = map(self._family, slots)
        converted = "number" in used if own == "time" else "time" in used
        converted |= own == "time" and any(map(format_of, formula.tree.find_all(exp.Func)))
        if not (converted or formula.tree.find(*_SCRAMBLING)):
            return False
        for slot in slots:
            self.uses[slot].key = True
            self.roles[slot.owner] |= Role.JOINED
        self.computed.update(slots)
        return True

    def _family(self, slot: Slot) -> str | None:
        table = self.lineage.find(slot.owner) if isinstance(slot.owner, Name) else None
        if not isinstance(table, Table):
            return None
        kind = table.column(slot.column).type.name
        return "time" if kind in TEMPORAL else "number" if kind in NUMERIC else None

    def check(self, node: exp.Expr, scope: Scope, way: int = 0) -> Check | None:
        try:
            check = self.inliner.check(node, scope, way)
        except Opaque:
            self._bounded(node, scope, way)
            known = (self.check(each, scope, way) for each in node.flatten()) if type(node) is exp.Or else ()
            return next(filter(None, known), None)
        return check if check.slots else None

    def _bounded(self, node: exp.Expr, scope: Scope, way: int) -> None:
        """Notes the side that a slot has to be on, of something that moves."""
        if isinstance(node, exp.Between | exp.EQ):
            other = node.expression or node.args["low"]
            sides: list[tuple[exp.Expr, exp.Expr, bool | None]] = [
                (node.this, other, None),
                (other, node.this, None),
            ]
        elif (rising := _RISING.get(type(node))) is not None:
            sides = [(node.this, node.expression, rising), (node.expression, node.this, not rising)]
        else:
            return
        for own, other, above in sides:
            try:
                self.inliner.check(other, scope, way)
            except Opaque as opaque:
                for slot in self.inliner.slots([Bound(own, scope)], way) if opaque.moving else ():
                    self.uses[slot].above |= above is not False
                    self.uses[slot].below |= not above

    def _keys(self, scope: Scope) -> None:
        sides = [side for node in scope.keys if isinstance(node, exp.EQ) for side in node.iter_expressions()]
        for node in (node for each in scope.expressions for node in own_nodes(each)):
            if isinstance(node, exp.Window):
                sides += node.args.get("partition_by") or ()
        for node in scope.conditions:  # also those that compare it with the statement's own target
            if isinstance(node, exp.EQ) and all(each.find(exp.Column) for each in node.iter_expressions()):
                sides += node.iter_expressions()
        for node in scope.hierarchy:  # CONNECT BY
            self._join([Bound(node.this, scope)], [Bound(node.expression, scope)], 0, apart=True)
        for side in sides:
            for way in self._followed(scope):
                for slot in self.inliner.slots([Bound(side, scope)], way):
                    self.uses[slot].key = True

    def predicates(self) -> Iterator[Check]:
        """Every test that the SQL makes of a slot, in a filter or not."""
        for node, scope in self.uses.predicates:
            for way in self._followed(scope):
                with suppress(Opaque):
                    yield self.inliner.check(node, scope, way)


def _questions(statement: Statement) -> Iterator[Scope]:
    """The queries in it that count rows, and all those of a statement that only reads."""
    found = dict.fromkeys(pending := list(statement.scopes))
    for scope in pending:
        relations = [*scope.sources.values(), *(relation for _, relation in scope.inner)]
        inner = [each for r in relations if not r.stored for each in r.scopes if each not in found]
        pending += inner
        found |= dict.fromkeys(inner)
    for scope in (each for each in found if each.sources):
        nodes = (node for each in scope.expressions for node in own_nodes(each))
        if not statement.flows() or any(isinstance(node, exp.Count | exp.CountIf) for node in nodes):
            yield scope


def _counted(scope: Scope) -> Iterator[exp.Expr]:
    """The conditions of its COUNT_IF and SUM(CASE ...)."""
    for node in (node for each in scope.expressions for node in own_nodes(each)):
        if isinstance(node, exp.CountIf) or (isinstance(node, exp.If) and node.find_ancestor(exp.AggFunc)):
            yield node.this


def is_set(node: exp.Expr) -> exp.Expr:
    return exp.Not(this=exp.Is(this=node.copy(), expression=exp.Null()))


def _negated(subquery: exp.Expr) -> bool:
    test = subquery.parent
    if isinstance(test, exp.All):
        return isinstance(test.parent, exp.NEQ)
    above = test.parent if isinstance(test, exp.In | exp.Exists) else None
    return isinstance(above.parent if isinstance(above, exp.Paren) else above, exp.Not)


def _anti_joins(scope: Scope) -> dict[str, list[exp.Expr]]:
    """The left joins that must find nothing, each with the conditions that say so."""
    found = {}
    for node in scope.conditions if scope.optional else ():
        for test in node.flatten() if isinstance(node, exp.Or) else [node]:
            if isinstance(test, exp.Is) and isinstance(column := test.this, exp.Column):
                owners = (alias for alias, each in scope.sources.items() if column.name in each.columns)
                if (alias := column.table or next(owners, "")) in scope.optional:
                    found[alias] = [node, *scope.optional[alias]]
    return found
