"""Changes that left a stream and never arrived, read from the ledger. A deliberate filter is no loss."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from flake_orch.harness.finding import LOST_CHANGES, Finding
from flake_orch.harness.findings.discards import discarded
from flake_orch.harness.findings.work_tables import never_stored
from flake_orch.harness.play.matching import fingerprint, is_flush
from flake_orch.harness.trace import SKIPPED, Consumption, Trace, Write
from flake_orch.model import Name, Project
from flake_orch.model.condition import RETURN_VALUE
from flake_orch.sql.references import Resolver, StatementUse
from flake_orch.sql.syntax.tokens import Cursor

_PAIR_AWARE = re.compile(r"ISUPDATE|\bQUALIFY\b|ROW_NUMBER|GROUP\s+BY", re.IGNORECASE)
_PROBES = frozenset({"COUNT", "COUNT_IF", "MIN", "MAX", "EXISTS", "LIMIT", "TOP"})
_CHOOSES = frozenset({"WHERE", "HAVING", "JOIN", "CASE", "IFF", "DECODE"})
_BY_ACTION = re.compile(r"\bWHEN MATCHED AND (?:\( )?METADATA\$ACTION = 'DELETE' (?:\) )?THEN DELETE\b")
_ONE_TRANSACTION = "read the stream inside one BEGIN TRANSACTION ... COMMIT (S-TXN-1)"
_OWN_STREAM = "give each consumer a stream of its own (S-CONSUME-3)"
_DROP_HALF = "leave out rows where METADATA$ACTION = 'DELETE' AND METADATA$ISUPDATE (S-NET-4)"


def lost_changes(project: Project, trace: Trace, resolver: Resolver) -> Iterator[Finding]:
    taken = [each for each in trace.consumptions() if each.task]
    yield from _read_twice(trace, taken, resolver)
    yield from _queried_late(project, trace, taken)
    yield from _shared(project, trace, taken, resolver)
    yield from _half_updates(trace, taken, resolver)
    yield from never_stored(project, trace, taken, resolver)
    yield from discarded(project, trace, resolver)


def _short(text: str) -> str:
    words = " ".join(text.split())
    return f"`{words[:60]}{'...' * (len(words) > 60)}`"


def _targets(write: Write, resolver: Resolver) -> tuple[Name, ...]:
    return resolver.sql(write.filled, write.context).writes


def _filters(text: str) -> list[tuple[str, ...]]:
    cursor, found = Cursor(text), []
    while not cursor.done:
        if cursor.next().key == "WHERE":
            found.append(fingerprint(cursor.until()))
    return found


def _differs(earlier: Write, later: Write | StatementUse, resolver: Resolver) -> bool:
    """The same statement again, in a loop or in a twin task, only takes over where the other stopped.

    One text is another statement if it fills another table, or if other values are bound in its filter.
    """
    if is_flush(later.text):
        return False
    if fingerprint(earlier.text) != fingerprint(later.text):
        return True
    if isinstance(later, StatementUse):  # it has not run, so its binds are unknown
        return bool(later.writes) and later.writes != _targets(earlier, resolver)
    if (earlier.filled, earlier.context) == (later.filled, later.context):
        return False
    ours, theirs = ((_targets(each, resolver), _filters(each.filled)) for each in (earlier, later))
    return ours != theirs


def _read_twice(trace: Trace, taken: list[Consumption], resolver: Resolver) -> Iterator[Finding]:
    first = {(each.batch.stream, each.write.execution): each for each in reversed(taken)}
    for write in trace.writes:
        for batch in write.batches if write.execution and write.committed is not None else ():
            own = first.get((batch.stream, write.execution))
            after = own and own.write.transaction < write.transaction
            if own and own.task and after and _differs(own.write, write, resolver):
                message = (
                    f"{own} with {_short(own.write.filled)}, so its later {_short(write.filled)} missed them"
                )
                yield Finding(LOST_CHANGES, message, (own.task, batch.stream), _ONE_TRANSACTION)


def _queried_late(project: Project, trace: Trace, taken: list[Consumption]) -> Iterator[Finding]:
    """A query wants the rows that its own run has consumed. Asking whether any are left is fine."""
    looks = [look for look in trace.looks if _PROBES.isdisjoint(fingerprint(look.text))]
    if not looks:
        return
    run_of, places = trace.run_finder(), {write: place for place, write in enumerate(trace.writes)}
    first = {(id(run_of(each.write.execution)), each.batch.stream): each for each in reversed(taken)}
    # Only the first time round: a loop may look again for more.
    for look in {(each.execution, each.text, each.stream): each for each in reversed(looks)}.values():
        run, task = run_of(look.execution), look.execution.task
        earlier = first.get((id(run), look.stream)) if run else None
        if not earlier or earlier.write.transaction == look.transaction:
            continue
        own = earlier.write.execution is look.execution
        above = earlier.task in project.graph(task).ancestors(task) and _rivals(project, earlier, task)
        if (own or above) and places[earlier.write] < look.writes_before:
            message = f"{earlier}, so the later {_short(look.text)} of {task} missed them"
            objects = (*sorted({task, earlier.task or task}), look.stream)
            yield Finding(LOST_CHANGES, message, objects, _ONE_TRANSACTION if own else _OWN_STREAM)


def _shared(
    project: Project, trace: Trace, taken: list[Consumption], resolver: Resolver
) -> Iterator[Finding]:
    firsts: dict[Name, dict[object, Consumption]] = defaultdict(dict)  # of each statement, on each stream
    for each in taken:
        firsts[each.batch.stream].setdefault((each.task, fingerprint(each.write.text)), each)
    for task, stream, reader, until in _readers(project, trace, resolver):
        for earlier in firsts[stream].values():
            rivals = earlier.at <= until and _rivals(project, earlier, task)
            if rivals and _differs(earlier.write, reader, resolver):
                message = f"{earlier}, so {task}, which reads the same stream, never got them"
                yield Finding(
                    LOST_CHANGES, message, (*sorted({task, earlier.task or task}), stream), _OWN_STREAM
                )


def _readers(
    project: Project, trace: Trace, resolver: Resolver
) -> list[tuple[Name, Name, Write | StatementUse, float]]:
    """Each task's statements on each stream, and when they last ran or found their WHEN false."""
    last: dict[tuple[Name, Name, str], tuple[Write | StatementUse, float]] = {}
    for write in trace.writes:
        if write.execution and write.committed is not None:
            for batch in write.batches:
                last[write.execution.task, batch.stream, write.text] = (write, write.committed)
    skips = {run.task: run.start for graph in trace.graph_runs for run in graph.runs if run.state == SKIPPED}
    for name, at in skips.items():
        task = project.task(name)
        for step in resolver.task(task).steps:
            for stream in set(step.streams) & set(task.when_streams) if step.consumes else ():
                reader, ran = last.get((name, stream, step.text), (step, 0))
                last[name, stream, step.text] = (reader, max(at, ran))
    return [(task, stream, *seen) for (task, stream, _), seen in last.items()]


def _rivals(project: Project, earlier: Consumption, task: Name) -> bool:
    """Tasks that choose by another's state or return value are alternatives, such as a dead-letter branch."""
    conditions = [project.task(name).when for name in (task, earlier.task) if name]
    chosen = any(each and (each.branches or each.calls(RETURN_VALUE)) for each in conditions)
    return earlier.task != task and not chosen


def _half_updates(trace: Trace, taken: list[Consumption], resolver: Resolver) -> Iterator[Finding]:
    """A MERGE takes an update's DELETE half for a delete, and nothing stores its INSERT half."""
    of_execution = defaultdict(list)
    for write in trace.writes:
        of_execution[write.execution].append(write)
    for each in taken:
        writes = of_execution[each.write.execution]
        if each.task and _deletes_updated(each, resolver):
            later = (write for write in writes[writes.index(each.write) + 1 :] if write.committed is not None)
            inserting = (write for write in later if "INSERT" in fingerprint(write.text))
            if all(_targets(write, resolver) != _targets(each.write, resolver) for write in inserting):
                message = f"{each}, and its MERGE deleted the updated row instead of storing its new values"
                yield Finding(LOST_CHANGES, message, (each.task, each.batch.stream), _DROP_HALF)


def _deletes_updated(taken: Consumption, resolver: Resolver) -> bool:
    batch, write = taken.batch, taken.write
    words = fingerprint(write.text)
    if not (batch.updates and words[:1] == ("MERGE",) and "'DELETE'" in write.text):
        return False
    counts = Counter({name.rpartition(" ")[2]: count for name, count in write.counts.items()})
    if counts["deleted"] <= batch.deletes or counts["inserted"] + counts["updated"] > batch.inserts:
        return False
    if not _PAIR_AWARE.search(write.text):
        return True
    # It picks one half of each pair, and may mean to drop the row, unless nothing in it looks at the values.
    views = resolver.views.keys() & resolver.sql(write.text, write.context).reads
    return not (batch.deletes or views or _CHOOSES & set(words)) and bool(_BY_ACTION.search(" ".join(words)))
