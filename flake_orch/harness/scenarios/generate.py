"""A short standard set of scenarios, made from the model alone."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.scenario import DEFAULT_START, Behaviour, Scenario
from flake_orch.harness.scenarios.rounds import DAY, ROUND, Rounds, Together, has_trigger, period
from flake_orch.model import Cron, Graph, Name, Project, Schedule, Task
from flake_orch.model.task import RETRY_ATTEMPTS, SUSPEND_AFTER, TIMEOUT_MS
from flake_orch.runtime.decisions import reachable
from flake_orch.sql.references import Resolver

MAX_DEPTH = 4  # graphs that a change is given time to pass through
MAX_FAILING = 8  # tasks of a graph that get a failure each
MAX_STREAK = 10  # failed attempts played to reach a suspension
MAX_SPEED = 10  # how much faster an upstream graph may tick, and still be left running
BUDGET = 4000  # statements, in the scenarios of a simulation
RUNS = 5  # of each body in a scenario, roughly
SLOW = 3000  # seconds: within the default timeout


def standard_scenarios(project: Project, feeds: Sequence[Feed], resolver: Resolver) -> list[Scenario]:
    depths = _depths(project, resolver)
    graphs, _ = in_order(project, resolver)
    found = [changes(project, feeds, resolver), _failures(graphs, feeds)]
    groups: dict[Schedule | None, list[Graph]] = defaultdict(list)
    for graph in filter(has_trigger, graphs):
        groups[graph.root.schedule].append(graph)
    for schedule, group in groups.items():
        depth = max(depths[graph.root.name] for graph in group)
        idle = [
            graph
            for other, members in groups.items()
            for graph in members
            if other != schedule
            and (depths[graph.root.name] >= depth or _pace(schedule) > MAX_SPEED * _pace(other))
        ]
        label = f" of {group[0].root.name.name}" if len(groups) > 1 else ""
        found += _Group(group, idle, feeds, label).scenarios()
    return found


def affordable(project: Project, scenarios: list[Scenario], resolver: Resolver) -> int:
    """How many of them, from the first, a simulation alone plays. Each replays the files."""
    bodies = sum(len(resolver.task(task).steps) for task in project.tasks)
    costs = itertools.accumulate(len(project.script) + RUNS * bodies + len(each.events) for each in scenarios)
    return max(sum(cost <= BUDGET for cost in costs), 1)


def _pace(schedule: Schedule | None) -> float:
    return period(schedule) if schedule else ROUND


def _upstream(project: Project, resolver: Resolver) -> dict[Name, set[Name]]:
    """For each root, those of the graphs that write what its own reads."""
    sources = {stream.name: stream.source for stream in project.streams}
    writers: dict[Name, set[Name]] = defaultdict(set)
    reads: dict[Name, tuple[Name, ...]] = {}
    for graph in project.graphs:
        found = [resolver.task(task) for task in graph.tasks]
        reads[graph.root.name] = resolver.through_views(
            sources.get(n, n) for each in found for n in each.reads
        )
        for table in (table for each in found for table in each.writes):
            writers[table].add(graph.root.name)
    return {root: {w for table in tables for w in writers[table]} - {root} for root, tables in reads.items()}


def _depths(project: Project, resolver: Resolver) -> dict[Name, int]:
    """For each root, how many other graphs data passes through on its way there."""
    depths = dict.fromkeys(upstream := _upstream(project, resolver), 0)
    for _ in range(min(len(upstream) - 1, MAX_DEPTH)):
        depths = {
            root: max((depths[each] + 1 for each in above), default=0) for root, above in upstream.items()
        }
    return depths


def in_order(project: Project, resolver: Resolver) -> tuple[list[Graph], int]:
    """The graphs as data passes through them, and how many follow the first on its longest way."""
    depths = _depths(project, resolver)
    return sorted(project.graphs, key=lambda graph: depths[graph.root.name]), max(depths.values())


def changes(
    project: Project,
    feeds: Sequence[Feed],
    resolver: Resolver,
    everywhere: bool = False,
    first: int = 3,
    towards: Graph | None = None,
) -> Scenario:
    """Inserts, an update, a delete, and idle ticks, with time for each to pass through every graph.

    With `towards`, only that graph runs, and those that write what it reads.
    """
    graphs, depth = in_order(project, resolver)
    rounds, last = Together(graphs, feeds), 4 + depth
    if towards:
        needed = {towards.root.name, *_upstream(project, resolver)[towards.root.name]}
        rounds.leave_out([graph for graph in graphs if graph.root.name not in needed])
    rounds.insert(rounds.during(1), first)
    rounds.update(rounds.during(2), 0, everywhere)
    rounds.insert(rounds.during(3))
    rounds.delete(rounds.during(3), 1, everywhere)
    rounds.execute_the_rest(last + 1)
    return rounds.scenario("changes", last)


def _working(graph: Graph) -> list[Task]:
    running = reachable(graph)
    return [task for task in running if not task.is_idle] or running


def _failures(graphs: Sequence[Graph], feeds: Sequence[Feed]) -> Scenario:
    """Each task fails once, in a round of its own. The last go first, so that none cuts off the next."""
    rounds, counts = Together(graphs, feeds), dict[Name, int]()
    tasks: dict[Name, Behaviour] = {}
    for graph in graphs:
        running = _working(graph)
        stride = (len(running) - 1) // MAX_FAILING + 1
        failing = running[::stride][::-1]
        tasks |= {task.name: Behaviour(fails=frozenset({n})) for n, task in enumerate(failing, 1)}
        counts[graph.root.name] = len(failing)
    last = max(counts.values())
    for k in range(last + 1):
        rounds.insert(rounds.during(k))
    rounds.execute_the_rest(last + 1, counts)
    return rounds.scenario("failures", last, tasks)


class _Group:
    """The scenarios for graphs that share a schedule, or are all triggered, while `idle` stay suspended."""

    def __init__(self, graphs: list[Graph], idle: list[Graph], feeds: Sequence[Feed], label: str) -> None:
        self.graphs, self.idle, self.feeds, self.label = graphs, idle, feeds, label
        self.schedule = graphs[0].root.schedule

    def scenarios(self) -> Iterator[Scenario]:
        # Many rounds of a rare schedule would only make streams stale.
        frequent = _pace(self.schedule) <= 1.5 * DAY
        yield self._slow("overrun", [_working(graph)[0].name for graph in self.graphs], 3 if frequent else 1)
        children = [task.name for graph in self.graphs for task in _working(graph)[1:2]]
        if children and _pace(self.schedule) < SLOW:
            yield self._slow("slow child", children, 3)
        if frequent:
            yield self._suspension()
        yield from self._timeout()
        if _pace(self.schedule) <= DAY:
            yield from self._streak()
        if isinstance(self.schedule, Cron):
            yield from self._clock_changes(self.schedule)

    def _rounds(self, last: int, start: datetime | None = None) -> Rounds:
        """With a row arriving in each round up to `last`."""
        rounds = Rounds(self.schedule, self.feeds, start)
        rounds.control(0, "suspend", self.idle)
        for k in range(last + 1):
            rounds.insert(rounds.during(k))
        return rounds

    def _slow(self, name: str, tasks: list[Name], last: int) -> Scenario:
        """A first execution that outlasts two ticks, while rows keep arriving."""
        rounds = self._rounds(last)
        takes = min(rounds.during(3) - rounds.ticks[0], SLOW)
        rounds.insert(rounds.ticks[0] + takes // 2)
        return rounds.scenario(name + self.label, last, dict.fromkeys(tasks, Behaviour((takes, 1))))

    def _suspension(self) -> Scenario:
        rounds = self._rounds(3)
        rounds.control(rounds.during(1, 0.25), "suspend", self.graphs)
        rounds.control(rounds.during(3, 0.25), "resume", self.graphs)
        return rounds.scenario(f"suspend and resume{self.label}", 4)

    def _timeout(self) -> Iterator[Scenario]:
        """Only the deepest task that sets one exceeds it, or it would cut off the rest."""
        tasks = {}
        for graph in self.graphs:
            for task in [task for task in reachable(graph) if task.parameters.get(TIMEOUT_MS)][-1:]:
                if (limit := task.number(TIMEOUT_MS) / 1000) <= DAY:
                    tasks[task.name] = Behaviour((limit + 5, 1))
        if tasks:
            yield self._rounds(0).scenario(f"timeout{self.label}", 0, tasks)

    def _streak(self) -> Iterator[Scenario]:
        limits = {
            root.name: limit
            for root in (graph.root for graph in self.graphs)
            if 0 < (limit := root.number(SUSPEND_AFTER)) * (root.number(RETRY_ATTEMPTS) + 1) <= MAX_STREAK
        }
        if limits:
            longest = max(limits.values())
            last = longest if self.schedule else longest // 2 + 1  # a trigger fires several times a round
            tasks = dict.fromkeys(limits, Behaviour(fails="always"))
            yield self._rounds(0).scenario(f"failing streak{self.label}", last, tasks)

    def _clock_changes(self, schedule: Cron) -> Iterator[Scenario]:
        zone = ZoneInfo(schedule.zone)
        # Wide enough for the repeated hour, yet no more than a few ticks of a fast schedule.
        reach = min(3 * period(schedule), 26 * 3600)
        instants = (DEFAULT_START + timedelta(minutes=30 * k) for k in range(48 * 365))
        offsets = ((each, each.astimezone(zone).utcoffset() or timedelta()) for each in instants)
        for (_, before), (change, after) in itertools.pairwise(offsets):
            start = change - timedelta(seconds=reach)
            ticks = Rounds(schedule, (), start).ticks[:12] if after != before else []
            if count := sum(tick <= 2 * reach for tick in ticks):
                name = f"clocks go {'forward' if after > before else 'back'}{self.label}"
                yield self._rounds(count - 1, start).scenario(name, count - 1)
