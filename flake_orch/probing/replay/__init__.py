"""Play a real TASK_HISTORY again, on the emulator and the orchestrators, and compare."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import yaml

from flake_orch.errors import FlakeOrchError
from flake_orch.harness import Report, check
from flake_orch.harness.backend import Backend
from flake_orch.harness.checking import Progress
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.harness.trace import Trace
from flake_orch.harness.verdict import NATIVE, Difference, Outcome
from flake_orch.model import Project
from flake_orch.probing.replay.judging import Departure, Judge
from flake_orch.probing.replay.layout import ended
from flake_orch.probing.replay.rows import read_account, read_csv
from flake_orch.probing.replay.staging import Stage
from flake_orch.probing.replay.timeline import Timeline, when
from flake_orch.runtime.inherited import with_inherited
from flake_orch.warehouse.history import SCHEDULED, TaskRun

__all__ = ["NothingToReplay", "Replay", "read_account", "read_csv", "replay"]

ACCOUNT = "account"
_CURE = "if the files are what the account ran, our rule is wrong: please report it"


class NothingToReplay(FlakeOrchError):
    exit_code = 5


class Replay(NamedTuple):
    report: Report
    scenario: str  # as a file, for `check` and `simulate`


def replay(
    project: Project,
    history: Sequence[TaskRun],
    on: Iterable[str | Backend] = (),
    *,
    hours: float | None = None,
    progress: Progress | None = None,
) -> Replay:
    """`hours` keeps only that much of the history's end."""
    project.require_valid()
    graphs = with_inherited(project).graphs
    if hours is not None and (past := [row.scheduled for row in history if row.finished]):
        since = max(past) - timedelta(hours=hours)
        history = [row for row in history if row.scheduled >= since]
    timelines = [Timeline(graph, [row for row in history if row.task in graph.by_name]) for graph in graphs]
    if not (played := [each for each in timelines if each.runs]):
        names = ", ".join(sorted({str(row.task) for row in history})[:3])
        hint = (
            f"it has tasks such as {names}"
            if history
            else "it is empty, as for a role without MONITOR on the tasks"
        )
        raise NothingToReplay(f"the history holds no finished run of these files' graphs: {hint}")
    stage = Stage(played, [each.graph for each in timelines if not each.runs])
    scenario = stage.scenario()
    report = check(stage.skeleton(), [scenario], on, progress=progress, experiments=False)
    report.project = replace(report.project, diagnostics=project.diagnostics)
    for outcome in report.outcomes:
        outcome.findings = []  # they would be about bodies that were not run
        if outcome.traces[NATIVE].complete:
            _judge(outcome, stage, history)
    report.backends = [*report.backends, ACCOUNT]
    return Replay(report, scenario_text(scenario) + _expectations(stage))


def _judge(outcome: Outcome, stage: Stage, history: Sequence[TaskRun]) -> None:
    runs = [attempt for each in stage.timelines for run in each.runs for attempt in run.attempts(stage.zero)]
    notes = [note for each in stage.timelines for note in each.notes]
    notes += [f"the history holds no finished run of {graph.root.name}" for graph in stage.idle]
    ours = {
        name for graph in (*stage.idle, *(each.graph for each in stage.timelines)) for name in graph.by_name
    }
    if others := sorted({str(row.task) for row in history if row.task not in ours}):
        notes.append(f"{len(others)} of the history's tasks, such as {others[0]}, are not in the files")
    outcome.traces[ACCOUNT] = Trace(complete=True, graph_runs=runs, notes=notes)
    for timeline in stage.timelines:
        groups = {run.rows[0].group_id for run in timeline.runs}
        if strangers := {
            r.task for r in history if r.group_id in groups and r.task not in timeline.graph.by_name
        }:
            outcome.unknown.append(
                f"{min(strangers)} ran in the graph of {timeline.root.name}, but is not in the files"
            )
        elif found := Judge(timeline, outcome.traces[NATIVE], stage.zero).first():
            message = f"at {when(stage.zero + found.at)}, {found.message}"
            if doubt := _doubt(found, timeline, stage, history):
                outcome.unknown.append(f"{message}, but {doubt}")
            else:
                outcome.differences.append(
                    Difference(found.kind, ACCOUNT, message, found.at, found.rule, _CURE)
                )


def _doubt(found: Departure, timeline: Timeline, stage: Stage, history: Sequence[TaskRun]) -> str | None:
    """Why a departure may be the replay's own."""
    at, root = stage.zero + found.at, timeline.root
    if found.task and any(
        (at, each) in stage.disputed for each in timeline.graph.by_name[found.task].when_streams
    ):
        return "another task found its stream otherwise at that very moment"
    others = (task for each in stage.timelines if each is not timeline for task in each.graph.tasks)
    if root.is_triggered and any(set(root.when_streams) & set(each.when_streams) for each in others):
        return "another graph's WHEN names its stream too"
    if found.rule == "T-SUSP-1" and any(since < at for since, _ in timeline.holes):
        return "a run that was left out may have reset the count"
    # Only an export of the table function lists what is still under way.
    whole = any(row.state == SCHEDULED for row in history)
    if found.absent and not whole and at >= max(ended(row) for row in history if row.finished) - 1:
        return "the history ends there"
    return None


def _expectations(stage: Stage) -> str:
    """How each task's runs ended, so that the file is a test. Idle checks of a trigger leave rows at will."""
    expect = []
    for timeline in (each for each in stage.timelines if not each.root.is_triggered):
        slots = sorted((slot for run in timeline.runs for slot in run.slots), key=lambda slot: slot.start)
        for task in timeline.graph.tasks:
            if states := [slot.row.state for slot in slots if slot.row.task == task.name]:
                expect.append({"task": str(task.name), "states": states})
    text = yaml.safe_dump(
        {"expect": expect}, sort_keys=False, default_flow_style=None, width=200, allow_unicode=True
    )
    return text if expect else ""
