"""Changes that were parked in a work table, which was gone or emptied before it was read."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from flake_orch.harness.finding import LOST_CHANGES, Finding
from flake_orch.harness.scenario import span
from flake_orch.harness.trace import FAILED, Consumption, Trace, Write
from flake_orch.model import Name, Project
from flake_orch.sql.references import Resolver

_STORE_FIRST = "consume and store in one transaction, or empty the work table only after it has been read"


def never_stored(
    project: Project, trace: Trace, taken: list[Consumption], resolver: Resolver
) -> Iterator[Finding]:
    """A run that went well and left its own work table unread chose to, which is no loss."""
    forwarders: dict[Name, set[Name]] = defaultdict(set)  # the graphs that copy from each table
    for graph in project.graphs:
        for step in (step for task in graph.tasks for step in resolver.task(task).steps if step.writes):
            for table in set(step.reads) - set(step.writes):
                forwarders[table].add(graph.root.name)
    run_of = trace.run_finder()
    readers = Counter((write.transaction, batch.stream) for write in trace.writes for batch in write.batches)

    def failed(write: Write) -> bool:
        run = run_of(write.execution)
        return bool(write.execution and write.execution.stumble) or bool(run and run.state == FAILED)

    def overtaken(each: Consumption, table: Name, emptier: Write) -> bool:
        """Another run emptied the table, while its reader was in another graph or yet to come in this run."""
        run, other = run_of(each.write.execution), run_of(emptier.execution)
        if not (run and other and other is not run and other.root in {run.root, *forwarders[table]}):
            return False
        # With the source at hand, the statement may be a rebuild, which the next one makes good.
        sources = set(resolver.sources([each.batch.stream]))
        rebuild = sources.intersection(references(each.write.text, each.write.context).reads)
        only_copy = readers[each.write.transaction, each.batch.stream] == 1 and not rebuild
        return only_copy and (run.root not in forwarders[table] or run.end > (emptier.committed or 0))

    references, parking = cache(resolver.sql), {}
    for each in taken:
        targets = references(each.write.text, each.write.context).writes
        if targets and set(targets) <= forwarders.keys():
            parking[each.write] = each
    committed = (write for write in trace.writes if parking and write.committed is not None)
    parked: dict[Name, list[Consumption]] = defaultdict(list)

    def take(table: Name, write: Write) -> list[Consumption]:
        """A slow statement neither reads nor removes what was parked while it ran."""
        waiting = parked[table]
        parked[table] = [each for each in waiting if not write.saw(each.write)]
        return [each for each in waiting if write.saw(each.write)]

    for write in sorted(committed, key=lambda write: write.commit):
        found = references(write.text, write.context)
        for table in found.reads:
            take(table, write)
        for table in found.writes if write.empties else ():
            fate = f"that table was emptied at {span(write.committed or 0)}"
            for each in take(table, write):
                if failed(each.write):
                    yield _unstored(each, table, f"something failed, and {fate}")
                elif write.execution and overtaken(each, table, write):
                    yield _unstored(each, table, f"{fate} by {write.execution.task}")
        if write in parking:
            parked[found.writes[0]].append(parking[write])
    for table, waiting in parked.items():
        for each in waiting:
            if each.write.tables.get(table) and failed(each.write):
                yield _unstored(each, table, "something failed, and that table went with its session")


def _unstored(taken: Consumption, table: Name, fate: str) -> Finding:
    message = f"{taken} into {table}; then {fate} before they were stored"
    return Finding(
        LOST_CHANGES, message, (*filter(None, [taken.task]), taken.batch.stream, table), _STORE_FIRST
    )
