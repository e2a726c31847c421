"""The experiment in which two rows of one group come in one batch, and in two."""

from __future__ import annotations

from collections.abc import Iterator

from flake_orch.harness.finding import DOUBLED_CHANGES, LOST_CHANGES
from flake_orch.harness.findings import cures
from flake_orch.harness.findings.flow import Flow
from flake_orch.harness.findings.judging import Cause, Fault, Harm
from flake_orch.harness.findings.keys import column_sum
from flake_orch.harness.findings.lab import Change, Lab, rows
from flake_orch.harness.findings.statements import Statement


def _deletes(statement: Statement) -> bool:
    return statement.verb == "DELETE" and bool(statement.use.streams)


def _guards(statement: Statement) -> bool:
    """Whether it stores from a stream only what its table lacks."""
    looks = statement.verb == "MERGE" or (
        statement.verb == "INSERT" and statement.fills[0] in statement.use.reads
    )
    return looks and bool(statement.use.streams) and not (statement.matches or statement.sums)


def _replaces_sums(flow: Flow, statement: Statement) -> bool:
    upstream = flow.upstream(statement.use.writes[0])
    return (
        (_deletes(statement) or bool(statement.updated_columns and not statement.running_totals))
        and not upstream.isdisjoint(flow.lineage.resolver.streams)
        and any(each.adds_up for name in upstream for each in flow.writers(name))
    )


def one_group(lab: Lab, earlier: Change, later: Change, distinct: bool) -> Iterator[Fault]:
    """The two add up in one batch, but in two only one of them counts.

    Rows that are not summed may be versions of one row, unless a declared key makes them `distinct`.
    """
    flow, first = lab.flow, lab.arrivals[0]
    fed = [s for s in flow.statements if s.use.writes and later.source in flow.upstream(s.use.writes[0])]
    summing = [each for each in fed if _replaces_sums(flow, each)]
    choosing = [each for each in fed if _deletes(each) or _guards(each)]
    if not (summing or (distinct and choosing)):
        return
    apart, together = lab.rounds(first, [later]), lab.rounds([*first, later], ())
    plays = [lab.play(each) for each in (lab.rounds(first, ()), apart, together)]
    if not all(each.complete and not any(e.errno for e in each.executions) for each in plays):
        return
    for statement in choosing:
        table = statement.use.writes[0]
        one, last, both = (rows(each, table).total() for each in plays)
        if not (one and last and one + last == both):
            continue
        if _deletes(statement):  # either a fault, or a sign that a batch always holds whole groups
            how = "for good, because a later batch of its group deletes it"
            lost = Fault(
                Harm(LOST_CHANGES, table, earlier.shown), Cause("always", how, statement, cures.NARROW), apart
            )
            yield from [lost] * distinct
            summing = []
        elif distinct:
            cause = Cause("always", "if a new key comes twice in one batch", statement, cures.FIRST_OF_EACH)
            yield Fault(Harm(DOUBLED_CHANGES, table, later.shown), cause, together)
    for statement in summing:
        table = statement.use.writes[0]
        sizes = {rows(each, table).total() for each in plays}
        for n, name in enumerate(plays[0].tables[table].columns if len(sizes) == 1 and any(sizes) else ()):
            old, new, whole = (column_sum(each, table, n) for each in plays)
            if old and new and old + new == whole:
                how = f"for good, because a later batch of its group overwrites {name}"
                cause = Cause("always", how, statement, cures.ADD_UP)
                yield Fault(Harm(LOST_CHANGES, table, earlier.shown), cause, apart)
                break
