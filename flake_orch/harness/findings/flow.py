"""Graphs that hand data to each other. A change can reach no graph outside its flow."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from flake_orch.harness.findings.statements import Statement, Statements
from flake_orch.harness.scenario import DEFAULT_START
from flake_orch.harness.scenarios.rounds import DAY, has_trigger, period
from flake_orch.harness.trace import SUCCEEDED, Trace
from flake_orch.model import Graph, Name, Project
from flake_orch.model.walks import reached
from flake_orch.sql.references import Resolver

MAX_PACE = 7 * DAY  # or streams would go stale
_VARIANTS = 5  # of one text with other values in it


class Lineage:
    """What each task reads and writes: by its text, and by what it ran in the traces."""

    def __init__(self, project: Project, resolver: Resolver, traces: Iterable[Trace]) -> None:
        self.project, self.resolver, self.statements = project, resolver, Statements(project, resolver)
        self.of_task = {task.name: self.statements.written(task.name) for task in project.tasks}
        self.lengths: dict[Name, float] = {}  # of each graph's quickest run
        known = {(task, each.use.text) for task, written in self.of_task.items() for each in written}
        variants: dict[tuple[Name, str], set[str]] = defaultdict(set)
        for trace in traces:
            for run in (run for run in trace.graph_runs if run.state == SUCCEEDED):
                self.lengths[run.root] = min(self.lengths.get(run.root, math.inf), run.end - run.start)
            for task, step in ((each.task, step) for each in trace.executions for step in each.steps):
                seen = variants[task, step.text]
                if (
                    (task, step.filled) not in known
                    and len(seen) < _VARIANTS
                    and len(self.of_task[task]) < 200
                ):
                    known.add((task, step.filled))
                    seen.add(step.filled)
                    self.of_task[task] += filter(None, [self.statements.ran(task, step)])
        # What is kept up without a task: streams, dynamic tables and the tables of pipes.
        self._under: dict[Name, list[Name]] = defaultdict(list)
        self.piped: set[Name] = set()
        for stream in project.streams:
            self._under[stream.name].append(stream.source)
        for each in project.definitions:
            if each.kind in ("DYNAMIC TABLE", "PIPE", "EXTERNAL TABLE") and isinstance(each.name, Name):
                found = resolver.sql(each.create.text, each.create.context)
                self.piped.update(found.writes if each.kind == "PIPE" else ())
                for name in {each.name, *found.writes}:
                    self._under[name] += [*found.reads, *found.stages]

    def behind(self, names: Iterable[Name]) -> set[Name]:
        """The names, and all that they show the rows of."""
        return set(
            reached(names, lambda name: (*self._under.get(name, ()), *self.resolver.through_views([name])))
        )

    def reads(self, statement: Statement) -> set[Name]:
        use = statement.use
        moved = use.writes if statement.verb == "ALTER" and use.writes[1:] else ()  # SWAP WITH, RENAME TO
        return self.behind([*use.reads, *use.stages, *moved])

    def is_read(self, table: Name) -> bool:
        """By a task, a stream or a dynamic table."""
        statements = (each for own in self.of_task.values() for each in own)
        return table in self.behind(n for under in self._under.values() for n in under) or any(
            table in each.use.reads for each in statements
        )

    def flows(self) -> list[Flow]:
        graphs = {graph.root.name: graph for graph in self.project.graphs}
        reads, writes = {}, {}
        for root, graph in graphs.items():
            own = [each for task in graph.tasks for each in self.of_task[task.name]]
            gates = self.behind(stream for task in graph.tasks for stream in task.when_streams)
            reads[root] = gates.union(*map(self.reads, own))
            writes[root] = {name for each in own for name in each.use.writes}
        # A log that nobody reads links no graphs, and nor does a table that nobody writes.
        linking = set().union(*reads.values()) & self.resolver.streams.union(*writes.values())
        users: dict[Name, list[Name]] = defaultdict(list)
        for root in graphs:
            for name in (reads[root] | writes[root]) & linking:
                users[name].append(root)
        found, left = [], dict(graphs)
        while left:
            near = reached(
                [next(iter(left))], lambda r: (u for n in reads[r] | writes[r] for u in users.get(n, ()))
            )
            found.append(Flow(self, [left.pop(root) for root in sorted(near)], reads))
        return found


class Flow:
    def __init__(self, lineage: Lineage, graphs: Sequence[Graph], reads: dict[Name, set[Name]]) -> None:
        self.lineage, self.project = lineage, lineage.project
        own = {g.root.name: [each for task in g.tasks for each in lineage.of_task[task.name]] for g in graphs}
        fills = {root: {name for each in own[root] for name in each.fills} for root in own}
        self.above = {
            root: {other for other in own if other != root and fills[other] & reads[root]} for root in own
        }
        self.names = set().union(*(reads[root] for root in own))

        def place(graph: Graph) -> tuple[bool, int, float]:
            """After those that feed it, and a purge after all."""
            root = graph.root
            ticks = root.schedule.ticks(DEFAULT_START) if root.schedule else iter(())
            upstream = set(reached([root.name], self.above.__getitem__))
            return not fills[root.name], len(upstream), next(ticks, DEFAULT_START).timestamp()

        self.graphs = sorted(graphs, key=place)
        self.statements = [each for graph in self.graphs for each in own[graph.root.name]]
        # A graph with no trigger is executed in each round only if it may be what brings the rows.
        called = {each.use.context.resolve(each.use.header.name) for each in self.statements if each.executes}
        by_hand = {graph.root.name for graph in graphs if not has_trigger(graph)}
        self.by_hand = by_hand if len(by_hand) < len(graphs) else set()
        self.passive = {root for root in by_hand if root in called or (self.by_hand and not fills[root])}
        self._upstream: dict[Name, set[Name]] = {}
        self._writers: dict[Name, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for table in statement.fills:
                self._writers[table].append(statement)
        longest = max(max(len(g.tasks), lineage.lengths.get(g.root.name, 0)) for g in graphs)
        self.slot = 60 * math.ceil((longest + 30) / 60)  # seconds for one graph's run
        self.span = self.slot * len(graphs)
        # A body that goes by the clock needs its own interval.
        periods = [period(g.root.schedule) for g in graphs if fills[g.root.name] and g.root.schedule]
        self.pace = max(math.ceil(min(max(periods, default=0), MAX_PACE)), 2 * self.span + 120)

    @property
    def label(self) -> str:
        return self.graphs[0].root.name.name

    def writers(self, table: Name) -> list[Statement]:
        return self._writers.get(table, [])

    def _inputs(self, table: Name) -> set[Name]:
        """A statement that reads no table may store what its task has fetched."""
        found = self.lineage.behind([table])
        for writer in self.writers(table):
            queries = (each for each in self.lineage.of_task[writer.task] if not each.use.writes)
            found = found.union(
                *map(self.lineage.reads, [writer] if writer.use.reads else [writer, *queries])
            )
        return found

    def upstream(self, table: Name) -> set[Name]:
        """The table, and all that its rows come through."""
        if table not in self._upstream:
            self._upstream[table] = set(reached([table], self._inputs))
        return self._upstream[table]

    def holds_files(self, table: Name) -> bool:
        """Whether files are loaded into it, and nothing else changes it."""
        verbs = {each.verb for each in self.statements if table in each.use.writes}
        return verbs <= {"COPY"} and bool(verbs or table in self.lineage.piped)

    def stages(self, table: Name, reader: Statement) -> bool:
        """Whether the reader's own graph appends a stream's rows to it, and nothing else changes it."""
        graph = self.project.graph(reader.task)
        writers = [each for each in self.statements if table in each.use.writes]
        return bool(writers) and all(
            each.verb == "INSERT"
            and each.use.streams
            and each.task in graph.by_name
            and not each.empties
            and table not in each.use.reads
            for each in writers
        )

    def sums(self, table: Name) -> bool:
        """Whether rows are merged on their way to it."""
        for writer in (each for name in self.upstream(table) for each in self.writers(name)):
            queries = () if writer.use.reads else self.lineage.of_task[writer.task]
            if writer.sums or any(each.sums for each in queries if not each.use.writes):
                return True
        return False

    @cached_property
    def stubbed(self) -> bool:
        return any(is_stubbed(self.project, self.lineage.resolver, graph) for graph in self.graphs)


def is_stubbed(project: Project, resolver: Resolver, graph: Graph) -> bool:
    """Whether a body that we did not run may do what seems never to be done."""
    made_up = {each.name for each in project.stand_ins if each.kind in ("stub", "procedure")}
    steps = [step for task in graph.tasks for step in resolver.task(task).steps]
    names = [*graph.by_name, *(name for step in steps for name in step.calls)]
    # Such as a dbt project or a notebook.
    elsewhere = (
        step.header.verb == "EXECUTE" and step.header.kind not in ("TASK", "IMMEDIATE") for step in steps
    )
    return any(elsewhere) or any(str(name) in made_up for name in names)
