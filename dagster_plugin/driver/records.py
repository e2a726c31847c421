"""Runs as Dagster's event log tells them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dagster import DagsterEventType, DagsterInstance, DagsterRunStatus

from dagster_plugin.driver.subject import Job
from dagster_plugin.outcomes import run_log
from flake_orch.errors import Unsupported
from flake_orch.harness.play.attempts import attempts
from flake_orch.harness.play.steps import RunningStep
from flake_orch.harness.play.world import World
from flake_orch.harness.trace import CANCELLED, FAILED, SKIPPED, SUCCEEDED, GraphRun, Run
from flake_orch.model import Name

_STEP_STARTS = {DagsterEventType.STEP_START, DagsterEventType.STEP_RESTARTED}
_STEP_ENDS = {
    DagsterEventType.STEP_SUCCESS: SUCCEEDED,
    DagsterEventType.STEP_FAILURE: FAILED,
    DagsterEventType.STEP_UP_FOR_RETRY: FAILED,
}
_RUN_ENDS = {DagsterRunStatus.SUCCESS: SUCCEEDED, DagsterRunStatus.FAILURE: FAILED}


@dataclass
class Launched:
    run_id: str
    job: Job
    steps: dict[str, RunningStep] = field(default_factory=dict)
    cut_short: set[str] = field(default_factory=set)  # steps that reach other systems
    ended: bool = False


def graph_runs(world: World, instance: DagsterInstance, every: Iterable[Launched]) -> list[GraphRun]:
    found: list[GraphRun] = []
    for launched in every:
        record, job = instance.get_run_record_by_id(launched.run_id), launched.job
        assert record
        state = _RUN_ENDS.get(record.dagster_run.status, CANCELLED)
        start, end = world.offset(record.start_time), world.offset(record.end_time)
        runs = list(_task_runs(world, instance, launched, state))
        if not job.translation:
            _add_theirs(world, job, state, start, end, runs, found)
        elif job.root and (log := run_log(instance, launched.run_id)).attempt:  # else it stood aside
            state = _state(job.root, state, runs)
            found.append(
                GraphRun(job.root, state, world.offset(log.began), end, tuple(runs), log.attempt.number)
            )
    return found


def _task_runs(world: World, instance: DagsterInstance, launched: Launched, ending: str) -> Iterator[Run]:
    translation, outcomes = launched.job.translation, run_log(instance, launched.run_id).outcomes
    ours = {step: outcomes.get(task) for task, step in translation.steps.items()} if translation else {}
    starts: dict[str, float] = {}
    broke = False
    for each in instance.get_records_for_run(launched.run_id, of_type={*_STEP_STARTS, *_STEP_ENDS}).records:
        entry = each.event_log_entry
        event, key = entry.get_dagster_event(), entry.step_key or ""
        if event.event_type in _STEP_STARTS:
            starts[key] = entry.timestamp
            continue
        state, step = _STEP_ENDS[event.event_type], launched.steps[key]
        message = _cause(getattr(event.event_specific_data, "error", None))
        broke |= state == FAILED
        if outcome := ours.get(key):
            state, message = outcome.state.value, outcome.message
        elif state == FAILED and (translation or (launched.cut_short and not step.executed)):
            raise Unsupported(f"step {step.label} broke: {message}")
        elif translation:
            continue
        elif key in launched.cut_short and step.task and not step.executed:
            raise Unsupported(f"step {step.label} reaches another system, but it stands for {step.task}")
        elif state == SUCCEEDED and not step.executed:
            state = SKIPPED  # it decided for itself not to run the body
        if step.task:
            yield Run(step.task, state, world.offset(starts[key]), world.offset(entry.timestamp), message)
    if ending == FAILED and not broke:
        failure = instance.get_records_for_run(launched.run_id, of_type=DagsterEventType.RUN_FAILURE).records[
            0
        ]
        error = failure.event_log_entry.get_dagster_event().job_failure_data.error
        raise Unsupported(f"job {launched.job.name} failed outside its steps: {_cause(error)}")


def _cause(error: Any) -> str | None:
    while error and error.cause:
        error = error.cause
    return error.message.strip() if error else None


def _state(root: Name, state: str, runs: list[Run]) -> str:
    states = {run.state for run in runs}
    if state == FAILED and CANCELLED in states and FAILED not in states:
        return CANCELLED
    skipped = states <= {SKIPPED} or any(run.task == root and run.state == SKIPPED for run in runs)
    return SKIPPED if state == SUCCEEDED and skipped else state


def _add_theirs(
    world: World, job: Job, state: str, start: float, end: float, every: list[Run], found: list[GraphRun]
) -> None:
    """A user's job may hold several graphs, or the rest of one that another job began."""
    by_root: dict[Name, list[Run]] = defaultdict(list)
    for run in every:
        by_root[world.project.graph(run.task).root.name].append(run)
    for root, runs in (by_root or {root: [] for root in job.starts[:1]}).items():
        earlier = [index for index, each in enumerate(found) if each.root == root and each.start <= start]
        if earlier and runs and all(run.task != root for run in runs):
            first = found[earlier[-1]]
            worst = FAILED if state == FAILED else first.state
            found[earlier[-1]] = first._replace(state=worst, end=end, runs=(*first.runs, *runs))
        else:
            found += attempts(root, _state(root, state, runs), start, end, runs)
