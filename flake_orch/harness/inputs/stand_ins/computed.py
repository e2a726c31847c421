"""The tables and columns that only computed SQL names, which are learnt by running each graph once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from flake_orch.harness.inputs.stand_ins.columns.inference import Text
from flake_orch.harness.play.events.points import found_missing
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.scenario import Control, Event, Scenario
from flake_orch.model import Project
from flake_orch.sql.references import Resolver


def stumbled(project: Project, resolver: Resolver) -> Iterator[Text]:
    """The statements of bodies that cannot be read whole, if one of them finds something missing."""
    hidden = {task.name for task in project.tasks if resolver.task(task).unseen}
    graphs = [graph for graph in project.graphs if not hidden.isdisjoint(graph.by_name)]
    if not graphs:
        return
    # Nothing has arrived, so a WHEN would keep the bodies from running.
    tasks = tuple(t.but(when=None, schedule=None, started=None) for t in project.tasks)
    events = tuple(Event(0, Control("execute", graph.root.name)) for graph in graphs)
    variant = Variant(forgiving=True, bare=True)
    trace = run_native(replace(project, tasks=tasks), Scenario("", 1, events=events), variant)
    for execution in (each for each in trace.executions if each.task in hidden):
        if found_missing(execution):
            yield from ((step.filled, step.context) for step in execution.steps)
