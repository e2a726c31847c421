"""Supply what the files only assume. Nothing made here ever reaches an account."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.harness.inputs.stand_ins.columns.inference import Text
from flake_orch.harness.inputs.stand_ins.computed import stumbled
from flake_orch.harness.inputs.stand_ins.models import with_models
from flake_orch.harness.inputs.stand_ins.objects import Supply
from flake_orch.harness.inputs.stand_ins.routines import with_routines, with_stubs
from flake_orch.harness.inputs.stand_ins.scenario_sql import Scenarios, scenario_sql
from flake_orch.harness.inputs.stand_ins.seeds import relied_on, with_listed, with_plain_values
from flake_orch.harness.inputs.stand_ins.survey import Survey
from flake_orch.model import Graph, Name, Project
from flake_orch.model.project import LeftOut

_ROUNDS = 4  # each gets a body past one more table that only its computed SQL names


def for_simulation(project: Project, scenarios: Scenarios = None) -> Project:
    """The project as `simulate` and `check` play it. Raises if no graph can be read.

    What the scenarios create is not supplied.
    """
    if project.simulated:
        return project
    project = readable(project.lenient(with_parents=True))
    project = with_routines(with_models(with_listed(with_stubs(with_plain_values(project)))))
    events = list(scenario_sql(project, scenarios))
    survey = _supplied(Survey(project, events))
    built, sent = _buildable(survey), dict[Text, None]()
    for _ in range(_ROUNDS):
        known = len(sent)
        with suppress(FlakeOrchError):  # the scenarios will come upon it too
            sent |= dict.fromkeys(stumbled(built, survey.resolver))
        if len(sent) == known:
            break
        survey = _supplied(Survey(project, events, [*sent]))
        built, before = _buildable(survey), built
        if built.stand_ins == before.stand_ins:
            break
    return built


def _supplied(survey: Survey) -> Survey:
    return Survey(supply.project(), survey.scenario_sql) if (supply := Supply(survey)) else survey


def readable(project: Project) -> Project:
    """Without the graphs whose files have a fault."""
    spoilt = {each.root for each in project.left_out}
    graphs = [graph for graph in project.graphs if graph.root.name not in spoilt]
    if not graphs:
        replace(project, simulated=True).require_valid()
    eased = (
        replace(each, severity="warning") if each.severity == "error" else each
        for each in project.diagnostics
    )
    return replace(_with_only(project, graphs), diagnostics=tuple(eased), simulated=True)


def _buildable(survey: Survey) -> Project:
    """Without the graphs that depend on something which could not be built."""
    project = survey.project
    faults = {graph.root.name: fault for graph in project.graphs for fault in _faults(survey, graph)}
    left_out = (*project.left_out, *(LeftOut(root, str(fault)) for root, fault in faults.items()))
    graphs = [graph for graph in project.graphs if graph.root.name not in faults]
    if faults and not graphs and not any(isinstance(each, Unsupported) for each in faults.values()):
        raise FlakeOrchError("\n".join(dict.fromkeys(each.reason for each in left_out)))
    unmade = {each.statement.name for each in survey.failures if each.statement.kind == "STREAM"}
    streams = tuple(each for each in project.streams if each.name not in unmade)
    return replace(
        _with_only(project, graphs),
        streams=streams,
        left_out=left_out,
        stand_ins=relied_on(project, survey.needed),
    )


def _faults(survey: Survey, graph: Graph) -> Iterator[FlakeOrchError]:
    """The first, if there is any."""
    if not survey.failures:
        return
    needed = survey.needs.of(graph.tasks)
    absent: list[Name] = [name for name in needed.relations if not survey.exists(name)]
    for failure in survey.failures:
        statement = failure.statement
        if statement.kind == "TASK":
            harms = statement.name in graph.by_name
        else:
            harms = failure.harms(needed) or any(survey.may_make(failure, name) for name in absent)
        if harms:
            yield failure.placed()
            return


def _with_only(project: Project, graphs: list[Graph]) -> Project:
    kept = {name for graph in graphs for name in graph.by_name}
    return replace(project, tasks=tuple(task for task in project.tasks if task.name in kept))
