"""What names mean at one place in a query."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.query.planner import Planner
from flake_orch.emulator.query.syntax import describe
from flake_orch.emulator.query.values import Query, Value, Visible
from flake_orch.errors import Unsupported
from flake_orch.model import Context
from flake_orch.model.names import quote

F = TypeVar("F", bound=Callable[..., Value])
MAX_TRANSLATION = 100_000_000
_COMPILERS: dict[type[exp.Expr], Callable[[Scope, Any], Value]] = {}
_QUERIES: list[Callable[[exp.Expr, Scope], Query]] = []


def compiles(*kinds: type[exp.Expr]) -> Callable[[F], F]:
    """Say how to translate a kind of node. Any other kind is unsupported."""

    def register(compiler: F) -> F:
        _COMPILERS.update(dict.fromkeys(kinds, compiler))
        return compiler

    return register


def compiles_queries(compiler: Callable[[exp.Expr, Scope], Query]) -> Callable[[exp.Expr, Scope], Query]:
    """Queries hold expressions and expressions hold queries, so each finds the other through its scope."""
    _QUERIES[:] = [compiler]
    return compiler


@dataclass
class Scope:
    planner: Planner
    context: Context
    parent: Scope | None = None
    ctes: dict[str, Query] = field(default_factory=dict)
    columns: list[Visible] = field(default_factory=list)
    source: str = ""  # the FROM clause
    open_ended: set[str] = field(
        default_factory=set
    )  # first columns of sources where `$n` may be past the end
    aliases: dict[str, tuple[Value, bool]] = field(default_factory=dict)  # True if it aggregates
    drawn: set[str] = field(default_factory=set)  # aliases whose SQL would draw from a sequence again
    prefers: Callable[[bool], bool] | None = None  # whether an alias, aggregate or not, hides a column
    aggregates: int = 0  # how many aggregates and windows have been met
    aggregating: bool = False  # inside an aggregate's arguments
    grouped: Callable[[], bool] = bool  # whether the present expression is computed per group
    caller: Scope | None = None  # of the function whose body this is
    summaries: list[str] = field(default_factory=list)  # the SQL of its aggregates
    hoisted: list[str] = field(default_factory=list)  # windows that are computed first, for others to use
    row: str = ""  # the column that numbers the source's rows, if one is needed

    @classmethod
    def of(cls, planner: Planner) -> Scope:
        """The outermost scope of a statement."""
        if planner.settings.quoted_identifiers_ignore_case:
            raise Unsupported("QUOTED_IDENTIFIERS_IGNORE_CASE")
        return cls(planner, planner.session.context)

    def query(self, node: exp.Expr) -> Query:
        """A query nested in this scope."""
        return _QUERIES[0](node, self)

    def value(self, node: exp.Expr) -> Value:
        if compiler := _COMPILERS.get(type(node)):
            if len((value := compiler(self, node)).sql) > MAX_TRANSLATION:  # some repeat their operands
                raise Unsupported(
                    f"an expression that expands past the limit of {MAX_TRANSLATION:,} characters"
                )
            return value
        raise Unsupported(f"the expression {describe(node)}")

    def inner(self) -> Scope:
        return Scope(self.planner, self.context, self, self.ctes)

    def find(self, name: str, *table: str) -> Value | None:
        found = [each.value for each in self.columns if each.name == name and each.under(table)]
        if alias := None if table else self.aliases.get(name):
            value, aggregates = alias
            if not found or (self.prefers and not self.aggregating and self.prefers(aggregates)):
                if name in self.drawn:
                    raise Unsupported(f"reusing {quote(name)}, the alias of a NEXTVAL, in the same SELECT")
                self.aggregates += aggregates
                return value
        if len(found) > 1:
            raise errors.compilation(f"ambiguous column name '{name}'", 2028, "42601")
        return found[0] if found else self.parent.find(name, *table) if self.parent else None

    def column(self, name: str, *table: str) -> Value:
        if found := self.find(name, *table):
            return found
        raise errors.invalid_identifier(".".join(map(quote, (*table, name))))

    def row_number(self) -> str:
        """SQL that differs from row to row, and is the same however often a row's value is computed."""
        if not self.source:
            outer = self.parent or self.caller
            return outer.row_number() if outer else "1"
        self.row = self.row or self.planner.name("row")
        return f"min({self.row})" if not self.aggregating and self.grouped() else self.row

    def from_clause(self) -> str:
        """Ask for it last: any expression may need the rows numbered."""
        if self.row:
            return f" FROM (SELECT *, row_number() OVER () AS {self.row} FROM {self.source})"
        return f" FROM {self.source}" if self.source else ""

    def select(self, columns: list[Visible], rest: str = "", distinct: str = "") -> Query:
        names = [self.planner.name(each.name) for each in columns]
        items = ", ".join(f"{c.value.typed} AS {name}" for c, name in zip(columns, names, strict=True))
        result = [Visible(c.name, Value(name, c.value.type)) for c, name in zip(columns, names, strict=True)]
        return Query(f"SELECT {distinct}{items}{self.from_clause()}{rest}", result)

    def over(self, query: Query) -> Scope:
        """A scope in which to select from `query`."""
        scope = self.inner()
        scope.source, scope.columns = f"({query.sql})", query.columns
        return scope
