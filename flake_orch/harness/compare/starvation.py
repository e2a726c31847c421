"""Generated scenarios vouch only for what they made happen. This finds what they did not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from flake_orch.harness.compare.coverage import succeeded
from flake_orch.harness.finding import LOST_CHANGES
from flake_orch.harness.inputs.sources import Inputs
from flake_orch.harness.inputs.writers import Writer, short, writers
from flake_orch.harness.play.events.points import KEPT_STEPS
from flake_orch.harness.verdict import NATIVE, SNOWPARK_TEMP, Outcome
from flake_orch.model import Name, Project, Task
from flake_orch.runtime.decisions import reachable
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.tree import UNKNOWN

_WRITING = ("INSERT", "MERGE", "UPDATE")


class Starvation:
    def __init__(
        self,
        project: Project,
        resolver: Resolver,
        inputs: Inputs,
        outcomes: Sequence[Outcome],
        experiments: Sequence[Outcome] = (),
    ) -> None:
        found = (f for each in (*outcomes, *experiments) for f in each.findings if not f.accepted)
        self.lost = {
            f.evidence.table for f in found if f.evidence and (f.kind, f.needs) == (LOST_CHANGES, "always")
        }
        self.project, self.resolver, self.inputs = project, resolver, inputs
        self.natives, self.ran = [each.traces[NATIVE] for each in outcomes], succeeded(outcomes)
        self.wrote: dict[Name, set[Name]] = defaultdict(set)
        for task, table in (key for trace in self.natives for key in +trace.written):
            self.wrote[task].add(table)
        self.writers: dict[Name | None, list[Writer]] = defaultdict(list)
        for writer in writers(inputs):
            self.writers[writer.statement.said.task].append(writer)

    def starved(self, task: Task) -> list[Writer]:
        """Its statements that move rows, if none did. A log line or a scratch table is not enough."""
        own, wrote = self.writers[task.name], self.wrote[task.name]
        moving = [each for each in own if each.moves_rows] or own
        scratch = {name for each in moving for name in each.reads if not self.inputs.seeds.table(name)}
        main = [each for each in moving if not each.targets <= scratch] or moving
        targets = {name for each in main for name in each.targets}
        computed = any(UNKNOWN in str(name) for name in targets)
        unnamed = wrote.difference(*(each.targets for each in own))
        return [] if targets & wrote or (computed and unnamed) else main

    def reasons(self) -> Iterator[tuple[Name, str]]:
        """Each with the root of the graph that it leaves in doubt."""
        fed = {taken.batch.stream for native in self.natives for taken in native.consumptions()}
        streams: dict[Name, dict[Name, None]] = defaultdict(dict)  # some are named only as a body runs
        for write in (write for native in self.natives for write in native.writes):
            if write.execution:
                streams[write.execution.task] |= dict.fromkeys(batch.stream for batch in write.batches)
        for graph in self.project.graphs:
            running = {task.name for task in reachable(graph)}
            for task in graph.tasks:
                if task.name not in running:
                    found = [f"{task.name} can write rows, but is suspended or follows a task that is"]
                    found *= bool(self.writers[task.name])
                elif task.name not in self.ran:
                    found = [f"{task.name} never succeeded in the generated scenarios"]
                else:
                    consumed = dict.fromkeys([*self.resolver.task(task).consumed, *streams[task.name]])
                    found = [
                        f"{s} delivered no rows in the generated scenarios" for s in consumed if s not in fed
                    ]
                    found = [each + self._caught(task) for each in found or self._unwritten(task)]
                yield from ((graph.root.name, reason) for reason in found)

    def notes(self) -> Iterator[str]:
        """The statements that wrote nothing, in tasks that did."""
        for task in (task for task in self.project.tasks if self.wrote[task.name] and not self.starved(task)):
            for writer in self.writers[task.name]:
                known = not any(each in str(writer.targets) for each in (UNKNOWN, SNOWPARK_TEMP))
                if known and writer.moves_rows and not writer.targets & self.wrote[task.name]:
                    yield f"{task.name} wrote no row to {min(writer.targets)}: {self._explained(writer)}"

    def _unwritten(self, task: Task) -> list[str]:
        lead = f"{task.name} wrote no row in the generated scenarios"
        if starved := self.starved(task):
            # A finding that its stream is always taken first is the answer: no other input would help.
            answered = any(each.targets & self.lost and self._emptied(each) for each in starved)
            return [] if answered else [f"{lead}: {self._explained(starved[0])}"]
        steps = () if self.wrote[task.name] else self.resolver.task(task).steps
        read = {each.said.text for each in self.inputs.needs.statements if each.flows()}
        unread = (step for step in steps if step.header.verb in _WRITING and step.text not in read)
        for step in unread:
            return [f"{lead}: {short(step.text)}{' was never reached' * self._missed(task, step.writes)}"]
        return []

    def _missed(self, task: Task, targets: Collection[Name]) -> bool:
        """For SQL that is put together as it runs: whether no statement that ran aimed at these tables."""
        runs = [each for trace in self.natives for each in trace.executions if each.task == task.name]
        if UNKNOWN in str(targets) or any(len(each.steps) >= KEPT_STEPS for each in runs):
            return False
        ran = {(step.filled, step.context) for each in runs for step in each.steps}
        return not any(name in targets for each in ran for name in self.resolver.sql(*each).writes)

    def _explained(self, writer: Writer) -> str:
        said = writer.statement.said
        place = f"{short(said.text)}{f' ({said.source})' if said.source else ''}"
        steps = (step for t in self.natives for e in t.executions if e.task == said.task for step in e.steps)
        task = self.project.task(said.task or "")
        ran = any(step.text.split() == said.text.split() for step in steps)
        if not ran and (not self.resolver.task(task).unseen or self._missed(task, writer.targets)):
            return f"{place} was never reached"
        if emptied := self._emptied(writer):
            return f"{place} {emptied}"
        filled = {name for tables in self.wrote.values() for name in tables}
        filled |= {
            name for native in self.natives for name, rows in native.tables.items() if rows.rows != "[]"
        }
        return f"in {place}, {writer.obstacle(filled)}"

    def _emptied(self, writer: Writer) -> str | None:
        said = writer.statement.said
        own = self.resolver.task(self.project.task(said.task or "")).steps
        for index, step in ((n, each) for n, each in enumerate(own) if each.text == said.text):
            for first in (each for each in own[:index] if each.consumes and not each.excludes(step)):
                apart = first.transaction is None or first.transaction != step.transaction
                if apart and (emptied := set(first.streams) & set(step.streams)):
                    return f"found {min(emptied)} empty, as {short(first.text)} had consumed it"
        return None

    def _caught(self, task: Task) -> str:
        executions = (each for native in self.natives for each in native.executions if each.task == task.name)
        error = next((each.stumble for each in executions if each.stumble and not each.errno), None)
        return f"; {task.name} caught an error: {' '.join(error.split())}" if error else ""
