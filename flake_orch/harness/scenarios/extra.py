"""Scenarios that are made once the first have been played: for computed SQL, near misses and schedules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby

from flake_orch.files.needs import words
from flake_orch.harness.inputs.near_misses import Case, arrivals, cases
from flake_orch.harness.inputs.reading.statements import Said
from flake_orch.harness.inputs.sources import Inputs, statements
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.timetables import clock_change
from flake_orch.harness.scenario import DEFAULT_START, Scenario
from flake_orch.harness.scenarios.generate import BUDGET, changes, in_order
from flake_orch.harness.scenarios.rounds import Rounds, Together
from flake_orch.harness.trace import Trace
from flake_orch.model import Graph, Interval, Name, Project
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.tree import UNKNOWN, plain

NEAR_MISSES = "near misses"
MAX_TRIALS = 14  # native plays, to find the rows that a body cannot take
MAX_LEARNT = 100  # statements of one task that only a run shows


def sent(traces: Iterable[Trace], known: Sequence[Said], as_ours: bool = True) -> list[Said]:
    """The statements that bodies ran, and that are not among the `known`."""
    texts, found = {each.text for each in known}, dict[Name, dict[Said, None]]()
    for execution in (execution for trace in traces for execution in trace.executions):
        own = found.setdefault(execution.task, {})
        for step in execution.steps:
            # IDENTIFIER(:name) makes another statement of each name.
            text = (
                step.filled if "IDENTIFIER" in words(step.text) and UNKNOWN in plain(step.text) else step.text
            )
            if text not in texts and len(own) < MAX_LEARNT:
                texts.add(text)
                own[Said(step.filled, step.context, execution.task if as_ours else None)] = None
    return [each for own in found.values() for each in own]


def learnt_inputs(project: Project, resolver: Resolver, play: Callable[[Scenario], Trace]) -> Inputs:
    """SQL that is put together as it runs is learnt from a play. Rows that get further may show more."""
    inputs = Inputs(project, statements(project, resolver))
    hidden = {task.name for task in project.tasks if resolver.task(task).unseen}
    for _ in range(2 if hidden else 0):
        trace = play(changes(project, inputs.feeds, resolver))
        more = [each for each in sent([trace], inputs.said) if each.task in hidden]
        if not (more := [each for each in more if each not in inputs.said]):
            break
        inputs = Inputs(project, [*inputs.said, *more], earlier=inputs)
    return inputs


def cost(project: Project, played: Trace) -> int:
    """In statements."""
    return 1 + len(project.script) + sum(len(each.steps) for each in played.executions)


def affordable_trials(project: Project, played: Trace) -> int:
    """How many plays like this one a search for rows may take."""
    return min(MAX_TRIALS, BUDGET // cost(project, played))


def failing(trace: Trace) -> set[object]:
    errors = {
        (each.task, each.errno or each.stumble) for each in trace.executions if each.errno or each.stumble
    }
    return {*errors, *trace.gaps}


def near_misses(
    project: Project, resolver: Resolver, inputs: Inputs, trials: int = MAX_TRIALS
) -> tuple[Scenario, list[str]]:
    """With the labels of the rows that were left out, since a body fails on them."""
    graphs, depth = in_order(project, resolver)

    def scenario(chosen: Sequence[Case]) -> Scenario:
        rounds, last = Together(graphs, inputs.feeds), 3 + depth
        rounds.insert(rounds.during(0))
        rounds.add(rounds.during(1), [arrivals(chosen)])
        rounds.add(rounds.during(2), [case.later for case in chosen])
        rounds.add(rounds.during(3), [case.last for case in chosen])
        rounds.execute_the_rest(last + 1)
        return rounds.scenario(NEAR_MISSES, last)

    def errors(chosen: Sequence[Case]) -> set[object]:
        return failing(run_native(project, scenario(chosen)))

    every = cases(inputs)
    if not (first := errors(every)) or first <= (usual := errors([])):
        return scenario(every), []
    kept, pending = list[Case](), _halves(every)
    for _ in range(trials):
        if not pending:
            break
        if errors([*kept, *(group := pending.pop(0))]) <= usual:
            kept += group
        else:
            pending = sorted([*pending, *_halves(group)], key=_promise)
    taken = set(map(id, kept))
    return scenario(kept), list(dict.fromkeys(case.label for case in every if id(case) not in taken))


def _halves(group: list[Case]) -> list[list[Case]]:
    """Cases of one sort tend to fail together, so sorts are parted first."""
    sorts = [list(each) for _, each in groupby(group, key=lambda case: case.label)]
    parts = sorts if sorts[1:] else [[case] for case in group]
    middle = len(parts) // 2
    return [[case for part in half for case in part] for half in (parts[:middle], parts[middle:])] * bool(
        middle
    )


def _promise(group: list[Case]) -> tuple[int, int]:
    return -len({case.label for case in group}), -len(group)


def departure(project: Project, inputs: Inputs, graph: Graph, instant: datetime) -> Iterator[Scenario]:
    """Around an instant at which only one side would start the graph."""
    if schedule := graph.root.schedule:
        start = instant - timedelta(seconds=30)
        if isinstance(schedule, Interval):  # in the phase in which they were compared
            step, origin = timedelta(seconds=schedule.seconds), DEFAULT_START
            start = origin + (start - origin) // step * step
        rounds, length = Rounds(None, inputs.feeds, start), (instant - start).total_seconds() + 10
        rounds.control(0, "suspend", [each for each in project.graphs if each is not graph])
        rounds.insert(0)
        moved = clock_change(schedule, instant)
        lead = f"clocks go {'forward' if moved > timedelta() else 'back'}: " if moved else ""
        name = f"{lead}{graph.root.name.name} at {instant:%a %Y-%m-%d %H:%M} UTC"
        yield replace(rounds.scenario(name, 0), duration=length)
