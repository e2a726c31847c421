"""One DAG as a flow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, AssetAll, AssetAny

from airflow_plugin.graph.operators import Verbatim
from airflow_plugin.importer import labels
from airflow_plugin.importer.legacy import version_of
from airflow_plugin.importer.steps import steps_of
from airflow_plugin.importer.templates import Templates
from flake_orch.migrate.flows import run_dates
from flake_orch.migrate.flows.flow import Flow, FlowStep, own_graph
from flake_orch.migrate.flows.schedules import cron_schedule, interval_schedule
from flake_orch.migrate.report import changed, exact
from flake_orch.model import Graph, OverlapPolicy, Task
from flake_orch.model.labels import labelled
from flake_orch.model.schedule import parse_schedule
from flake_orch.usercode.marks import NotConvertible, is_marked, readable

_LOST = {
    "catchup": "ticks that are missed, or that came before it was resumed, are never run",
    "end_date": "a task has none, so suspend the root when it is reached",
    "dagrun_timeout": "only each task's own timeout is kept",
    "on_failure_callback": "it is not called; see ERROR_INTEGRATION",
    "on_success_callback": "it is not called; see SUCCESS_INTEGRATION",
}


def flow_of(dag: DAG, file: Path, record: bool) -> Flow:
    flow = Flow("DAG", dag.dag_id, file, comment=dag.description and readable(dag.description))
    if any(isinstance(each, Verbatim) for each in dag.tasks):
        _read_own(dag, flow)
        return flow
    interval_start: Callable[[str], str] = str
    try:
        interval_start = _read_schedule(dag.timetable, flow)
    except NotConvertible as error:
        flow.trigger_obstacle = str(error)
    templates = Templates(dag, interval_start, record)
    flow.labels = labels.of_dag(dag)
    # A step may use what one above it returns.
    try:
        order = list(
            TopologicalSorter({e.task_id: sorted(e.upstream_task_ids) for e in dag.tasks}).static_order()
        )
    except CycleError:  # which is reported later
        order = dag.task_ids
    steps = {task_id: list(steps_of(dag.get_task(task_id), templates)) for task_id in order}
    flow.steps = [step for operator in dag.tasks for step in steps[operator.task_id]]
    instances = {task_id: [step.id for step in made] for task_id, made in steps.items()}  # several, if mapped
    for step in flow.steps:
        step.skips = {
            k: [i for each in ids for i in instances.get(each, [each])] for k, ids in step.skips.items()
        }
    flow.suspend_after = dag.max_consecutive_failed_dag_runs
    flow.notes += [exact("max_consecutive_failed_dag_runs")]
    flow.notes += [changed(name, how) for name, how in _LOST.items() if getattr(dag, name)]
    if dag.params:
        how = "their defaults are written into the SQL, and a run cannot override them"
        flow.written_in.append(changed("params", how))
    starts = [each.start_date for each in (dag, *dag.tasks) if each.start_date]
    if any(start > datetime.now(UTC) for start in starts):
        flow.notes.append(
            changed("start_date", "a task has none, so resume the root only when it is reached")
        )
    if dag.max_active_tasks < len(dag.tasks):
        how = f"steps that are ready run together, without the limit of {dag.max_active_tasks}"
        flow.notes.append(changed("max_active_tasks", how))
    if flow.schedule:
        flow.notes.append(changed("unpausing", "it ran the last missed tick at once, and resuming does not"))
    if dag.max_active_runs == 1:
        flow.overlap_policy = OverlapPolicy.NO_OVERLAP
        flow.notes.append(changed("no overlap", "a tick that meets a run is lost, where it ran late"))
    else:
        flow.notes.append(
            changed("max_active_runs", f"runs may overlap without the limit of {dag.max_active_runs}")
        )
    if flow.schedule and any(
        is_marked(text) for step in flow.steps for text in (*step.sql, *step.assertions)
    ):
        version = version_of(dag.dag_id)
        which = "start of the interval that the tick ends" if interval_start is not str else "tick itself"
        guess = "; nothing shows which Airflow it is for, so if that is 2 give --airflow-version 2"
        how = f"it is the {which}, as in Airflow {version or 3}"
        flow.notes.append(exact("logical date", how) if version else changed("logical date", how + guess))
    return flow


def _read_own(dag: DAG, flow: Flow) -> None:
    plans = {
        id(each.plan): each.plan for each in dag.tasks if isinstance(each, Verbatim) and hasattr(each, "plan")
    }
    flow.graphs = [own_graph(_with_labels(dag, plan), plan.options) for plan in plans.values()]
    if not plans:
        flow.obstacle = "its SnowflakeTasks are not inside `with task_graph(...)`"
    elif any(plan.prefix for plan in plans.values()):
        flow.trigger_obstacle = (
            "its graph is a task group, which this DAG starts; use ExecuteTaskOperator for that"
        )
    if any(plan.on_error or plan.on_success for plan in plans.values()):
        flow.notes.append(changed("callbacks", "on_error and on_success are not called"))
    flow.steps = [
        FlowStep(
            each.task_id, obstacle=f"{each.operator_name} is no SnowflakeTask, and so no part of the graph"
        )
        for each in dag.tasks
        if not isinstance(each, Verbatim | EmptyOperator)
    ]


def _with_labels(dag: DAG, plan: Any) -> Graph:
    """`build_dags` shows each task's COMMENT as its docs, which is no label."""

    def comment(task: Task) -> str | None:
        found = labels.of_dag(dag) if task.is_root else {}
        if operator := dag.task_dict.get(plan.task_ids.get(task.name.name)):
            found |= labels.of_step(operator)
        found = {key: value for key, value in found.items() if value and value != task.comment}
        return labelled(task.comment, found) if found else task.comment

    return Graph(tuple(replace(task, comment=comment(task)) for task in plan.graph.tasks))


def _read_schedule(timetable: Any, flow: Flow) -> Callable[[str], str]:
    """Returns what gives the start of a run's data interval from its end."""
    kind = type(timetable).__name__ if type(timetable).__module__.startswith("airflow.") else ""
    # Those in airflow.timetables have the same fields as the SDK's, with a leading underscore.
    prefix = "_" if type(timetable).__module__.startswith("airflow.timetables.") else ""

    def field(name: str) -> Any:
        return getattr(timetable, prefix + name)

    if kind in ("CronTriggerTimetable", "CronDataIntervalTimetable"):
        flow.schedule, note = cron_schedule(field("expression"), str(field("timezone")))
    elif kind in ("DeltaTriggerTimetable", "DeltaDataIntervalTimetable") and isinstance(
        field("delta"), timedelta
    ):
        flow.schedule, note = interval_schedule(field("delta"))
    elif kind in ("NullTimetable", "ContinuousTimetable"):
        flow.continuous, note = kind == "ContinuousTimetable", exact("schedule")
    elif kind == "OnceTimetable":
        note = changed("schedule", "the root has none; execute it once")
    elif kind == "AssetTriggeredTimetable" and _read_assets(timetable.asset_condition, flow):
        return str
    elif "Asset" in kind:
        raise NotConvertible("Airflow's assets trigger it, and Snowflake cannot see their events")
    else:
        raise NotConvertible(f"no SCHEDULE is the same as its {type(timetable).__name__}")
    flow.notes.append(note)
    if flow.schedule and "DataInterval" in kind:
        return partial(run_dates.previous_tick, schedule=parse_schedule(flow.schedule))
    length = field("interval") if kind.endswith("TriggerTimetable") else None
    if length and not isinstance(length, timedelta):
        raise NotConvertible("its data interval is no fixed length of time")
    return partial(run_dates.shifted, by=-length) if length else str


def _read_assets(condition: Any, flow: Flow) -> bool:
    """Whether it is all or any of some assets, which only DAGs update."""
    while isinstance(condition, AssetAll | AssetAny) and len(condition.objects) == 1:
        (condition,) = condition.objects
    flow.awaits_all, kind = not isinstance(condition, AssetAny), type(condition)
    parts = [condition]
    for each in parts:  # `a & b & c` nests
        parts += each.objects if isinstance(each, AssetAll | AssetAny) and type(each) is kind else ()
    assets = [each for each in parts if isinstance(each, Asset) or type(each) is not kind]
    if plain := all(isinstance(each, Asset) and not each.watchers for each in assets):
        flow.awaits = {each.name: each.uri for each in assets}
    return plain and bool(flow.awaits)
