"""The rules about a graph's runs that a DAG's settings cannot express."""

from __future__ import annotations

from datetime import UTC, datetime
from itertools import chain

from airflow.models import DagModel, DagRun
from airflow.utils.state import DagRunState

from airflow_plugin import ids
from airflow_plugin.scheduling import records
from airflow_plugin.scheduling.rules import Rules
from airflow_plugin.scheduling.timetable import TaskTimetable
from flake_orch.model import OverlapPolicy
from flake_orch.model.task import SUSPEND_AFTER
from flake_orch.runtime.attempt import State
from flake_orch.runtime.decisions import auto_suspends, earliest_trigger, may_start


def starting(run: DagRun) -> None:
    """Let a run go ahead, send it back to the queue, or skip all of it with a note that says why."""
    rules, model = _about(run)
    if rules is None:
        return
    if not (ids.RETRY_MARK in run.run_id or run.clear_number or run.run_type == "backfill"):
        _judge(run, model, rules)
    run.conf = {**(run.conf or {}), ids.ADMITTED: run.run_id}  # last, so that any error above stops the run


def _judge(run: DagRun, model: DagModel, rules: Rules) -> None:
    # `max_active_runs` has already kept it from starting beside a whole run.
    blocked = not may_start(rules.graph(), 0, records.roots_running(run, rules.root_task_id))
    freed = _last_freed(run, model, rules)
    if run.run_type not in records.MANUAL:
        _suspend_if_failing(model, rules)  # in case the hook at the last run's end did not
    if run.run_type in records.MANUAL:
        waited = blocked or (freed is not None and freed >= run.run_after)
        if waited and (later := records.later_request(run)):
            records.skip_all(run, f"Replaced by {later}: only one manual run may wait (T-EXEC-2).")
        elif blocked:
            run.state = DagRunState.QUEUED
    elif records.suspended(model) or run.run_after < records.resumed_at(model):
        records.skip_all(run, "It fell due while the graph was suspended (T-SCHED-3).")
    elif run.run_type == "asset_triggered":
        previous = records.last_start(run, rules.root_task_id)
        graph = rules.graph(next(records.finals(model), {}))
        if previous and (earliest := earliest_trigger(graph, previous)) > datetime.now(UTC):
            run.state, run.run_after = DagRunState.QUEUED, earliest
    elif blocked or (freed is not None and freed > run.run_after):
        records.skip_all(run, "The previous run was still under way at this tick (T-OVERLAP).")
    if run.state == DagRunState.RUNNING and model.max_active_runs == 1:
        model.exceeds_max_non_backfill = True  # for a manual run, Airflow notices only at the next parse


def ended(run: DagRun) -> None:
    """Pass over the ticks that the run overlapped, and suspend a graph that keeps failing."""
    rules, model = _about(run)
    if rules is None:
        return
    if run.state == DagRunState.FAILED:
        records.put_retry_first(run)
    timetable = run.get_dag().timetable
    overdue = model.next_dagrun and model.next_dagrun < datetime.now(UTC)
    if isinstance(timetable, TaskTimetable) and timetable.exclusive and overdue:
        tick = timetable.pending(model)
        model.next_dagrun = model.next_dagrun_create_after = tick.run_after if tick else None
        model.next_dagrun_data_interval = tick.data_interval if tick else None
    if run.state == DagRunState.FAILED:
        _suspend_if_failing(model, rules)


def _suspend_if_failing(model: DagModel, rules: Rules) -> None:
    if records.suspended(model):
        return
    finals = records.finals(model, since=records.resumed_at(model))
    if latest := next(finals, None):
        graph = rules.graph(latest)
        if auto_suspends(graph, ((State(e["state"]), e.get("failed", ())) for e in chain([latest], finals))):
            records.suspend(model)
            why = f"{graph.root.number(SUSPEND_AFTER)} runs in a row failed"
            records.audit(model, records.AUTO_SUSPENDED, why)


def _about(run: DagRun) -> tuple[Rules | None, DagModel]:
    session = records.session_of(run)
    session.flush()
    return Rules.of_dag(run.dag), session.get_one(DagModel, run.dag_id)


def _last_freed(run: DagRun, model: DagModel, rules: Rules) -> datetime | None:
    """When whatever keeps runs apart last ended."""
    if rules.overlap == OverlapPolicy.ALLOW_CHILD_OVERLAP:
        return records.last_root_end(run, rules.root_task_id)
    return records.last_end(model) if rules.overlap == OverlapPolicy.NO_OVERLAP else None
