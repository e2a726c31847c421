"""Changes that a body threw away unread, by replacing their stream or emptying the table under it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from flake_orch.harness.finding import LOST_CHANGES, Finding
from flake_orch.harness.play.matching import fingerprint, is_flush
from flake_orch.harness.scenario import span
from flake_orch.harness.trace import Trace
from flake_orch.model import Name, Project, Task
from flake_orch.sql.references import Resolver, StatementUse

_KEEPS_CHANGES = frozenset({"AT", "BEFORE", "CLONE", "SHOW_INITIAL_ROWS"})
_APPEND_ONLY = "make the stream APPEND_ONLY, or delete only the rows that have been stored (S-NET-3)"
_KEEP_STREAM = "leave the stream in place: the DML that reads it already clears it (S-DDL-2)"


def discarded(project: Project, trace: Trace, resolver: Resolver) -> Iterator[Finding]:
    steps = _steps(project.tasks, resolver)
    for task, batch, at, emptied in (each for each in trace.discards if each.batch.size):
        stream = batch.stream
        readers = [
            step for step in steps if stream in step.streams and step.consumes and not is_flush(step.text)
        ]
        if not readers:  # the stream is only a signal
            continue
        if emptied and batch.inserts and not _is_snapshot(emptied, steps, readers, resolver):
            unread = batch._replace(updates=0, deletes=0)
            message = f"{task} emptied {emptied} at {span(at)}, which cancelled {unread} pending in {stream}"
            yield Finding(LOST_CHANGES, message, (task, stream, emptied), _APPEND_ONLY)
        elif not emptied and _starts_afresh(stream, steps) and not _reloads(project, task, stream, resolver):
            message = (
                f"{task} replaced {stream} at {span(at)}, and with it went {batch} that nothing had read"
            )
            yield Finding(LOST_CHANGES, message, (task, stream), _KEEP_STREAM)


def _steps(tasks: Iterable[Task], resolver: Resolver) -> list[StatementUse]:
    return [step for task in tasks for step in resolver.task(task).steps]


def _is_snapshot(
    table: Name, steps: list[StatementUse], readers: list[StatementUse], resolver: Resolver
) -> bool:
    """Only the last state counts of a table whose deletes are passed on, or whose rows can come again."""
    fillers = (s for s in steps if table in s.writes and s.header.verb not in ("TRUNCATE", "DELETE"))
    refilled = any(not s.streams or {table, *resolver.sources(s.streams)} & set(s.reads) for s in fillers)
    return refilled or any("DELETE" in fingerprint(step.text) for step in readers)


def _starts_afresh(stream: Name, steps: list[StatementUse]) -> bool:
    creates = (step for step in steps if step.header[:2] == ("CREATE", "STREAM") and stream in step.writes)
    return any(_KEEPS_CHANGES.isdisjoint(fingerprint(step.text)) for step in creates)


def _reloads(project: Project, task: Name, stream: Name, resolver: Resolver) -> bool:
    """A full refresh copies the source itself, and then has no use for the changes."""
    sources = set(resolver.sources([stream]))
    copies = (step for step in _steps(project.graph(task).tasks, resolver) if step.consumes)
    return any(stream not in step.streams and sources.intersection(step.reads) for step in copies)
