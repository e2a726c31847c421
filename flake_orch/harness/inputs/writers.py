"""The statements that can put rows in a table, and what may have stopped those that put none."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp
from sqlglot.optimizer.simplify import simplify

from flake_orch.harness.inputs.reading.drops import Drop
from flake_orch.harness.inputs.reading.statements import Statement
from flake_orch.harness.inputs.reading.terms import Scope
from flake_orch.harness.inputs.sources import Inputs
from flake_orch.model import Name
from flake_orch.sql.redaction import redact

SHOWN = 90  # characters of SQL


def short(sql: str) -> str:
    text = " ".join(redact(sql).split())
    return f"`{text if len(text) <= SHOWN else text[: SHOWN - 3] + '...'}`"


@dataclass
class Writer:
    statement: Statement
    inputs: Inputs

    @cached_property
    def targets(self) -> set[Name]:
        return {flow.target for flow in self.statement.flows()}

    @cached_property
    def scopes(self) -> list[Scope]:
        """Its own, with those of its views and subqueries."""
        found = dict.fromkeys(pending := list(self.statement.scopes))
        for scope in pending:
            inner = [each for source in scope.sources.values() if not source.stored for each in source.scopes]
            pending += [each for each in inner if each not in found]
            found |= dict.fromkeys(inner)
        return list(found)

    @property
    def flushes(self) -> bool:
        """Whether it is written to give no row, as with WHERE 0 = 1, to empty a stream or to copy a shape."""
        useful = isinstance(self.statement.tree, exp.Create) or any(
            source.streamed for scope in self.scopes for source in scope.sources.values()
        )
        return useful and all(map(_is_empty, self.statement.scopes))

    @property
    def moves_rows(self) -> bool:
        """Not a log line, a count or a watermark, which get written whatever arrives."""
        flows = self.statement.flows()
        return any(_reads_rows(each.scope) for each in flows if each.inserts or len(each.scope.sources) > 1)

    @property
    def reads(self) -> set[Name]:
        sources = (source for scope in self.scopes for source in scope.sources.values())
        return {source.name for source in sources if source.name} - set(self.statement.filled)

    def obstacle(self, filled: Collection[Name]) -> str:
        """`filled` has the tables that got rows, or had some."""
        needs, fed = self.inputs.needs, {getattr(feed, "drop", feed.name) for feed in self.inputs.feeds}
        for source in (next(iter(scope.sources.values()), None) for scope in self.scopes):
            if source and isinstance(source.owner, Drop) and source.owner not in fed:
                return f"{source.owner.location.text} gave it no file"
            if source and source.name and source.name not in {*filled, *fed, *self.targets}:
                return f"{source.name} had no rows for it"
        conditions = [(node, needs.check(node, scope)) for scope in self.scopes for node in scope.conditions]
        stubborn = [node for node, check in conditions if check in self.inputs.solver.hopeless]
        if suspects := stubborn or [n for n, check in conditions if not check] or [n for n, _ in conditions]:
            return f"no row passed {' AND '.join(short(each.sql('snowflake')) for each in suspects[:3])}"
        return "what it reads gave no rows"


def writers(inputs: Inputs) -> Iterator[Writer]:
    for statement in inputs.needs.statements:
        tree = statement.tree  # a SWAP, a clone and a view write no row
        whole = statement.swapped or (tree and (tree.args.get("clone") or tree.args.get("kind") == "VIEW"))
        writes = statement.said.task and statement.flows() and not whole
        if writes and not (writer := Writer(statement, inputs)).flushes:
            yield writer


def _is_empty(scope: Scope) -> bool:
    constant = (each for each in scope.conditions if not each.find(exp.Column, exp.Query, exp.Placeholder))
    if any(simplify(each.copy()) == exp.false() for each in constant):
        return not scope.sure
    first = next(iter(scope.sources.values()), None)
    return bool(first and not first.stored and first.scopes and all(map(_is_empty, first.scopes)))


def _reads_rows(scope: Scope) -> bool:
    first = next(iter(scope.sources.values()), None)
    return bool(
        first and not scope.sure and (first.owner or first.stored or any(map(_reads_rows, first.scopes)))
    )
