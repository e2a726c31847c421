"""Airflow's own records of a DAG. These models are not a public interface, so their use is gathered here."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow import settings
from airflow.models import DagModel, DagRun, Log, TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.state import State
from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session, object_session

from airflow_plugin import ids

CAN_DRAIN = hasattr(DagModel, "is_draining")  # from Airflow 3.4
AUTO_SUSPENDED, UNPAUSED = "flake_orch_auto_suspend", "cli_dag_unpause"
MANUAL = ("manual", "operator_triggered")
_SKIPPED = "Skipped by flake-orch. "
_EPOCH = datetime.fromtimestamp(0, UTC)
_RAN = ("success", "failed")
_PAGE = 10  # runs; the latest success ends a search
_RECENT = 100  # runs; enough to hold the latest of anything, without reading a DAG's whole history


def session_of(record: object) -> Session:
    session = object_session(record)
    assert session
    return session


def current_model(dag_id: str) -> DagModel | None:
    """The DAG's record, if Airflow is in the middle of using its database. This opens no session."""
    scoped: Any = getattr(settings, "Session", None)
    if not (hasattr(scoped, "registry") and scoped.registry.has() and scoped().in_transaction()):
        return None
    model: DagModel | None = scoped().get(DagModel, dag_id)
    return model


def suspended(model: DagModel) -> bool:
    return bool(model.is_paused or (CAN_DRAIN and model.is_draining))


def suspend(model: DagModel) -> None:
    """T-CANCEL-2: runs under way finish, which draining allows and pausing does not."""
    unfinished = select(DagRun.id).where(
        DagRun.dag_id == model.dag_id, DagRun.state.in_(("queued", "running"))
    )
    if CAN_DRAIN:
        model.is_draining = session_of(model).scalar(unfinished.limit(1)) is not None
    model.is_paused = not (CAN_DRAIN and model.is_draining)


def audit(model: DagModel, event: str, why: str | None = None) -> None:
    session_of(model).add(Log(event=event, dag_id=model.dag_id, owner="flake-orch", extra=why))


def resumed_at(model: DagModel) -> datetime:
    """When the DAG was last unpaused, by the audit log; or when we suspended it, if that is later."""
    events = Log.event.in_((AUTO_SUSPENDED, UNPAUSED, "patch_dag"))
    query = select(Log.event, Log.extra, Log.dttm).where(Log.dag_id == model.dag_id, events)
    for event, extra, moment in session_of(model).execute(query.order_by(Log.id.desc()).limit(_RECENT)):
        patch = json.loads(extra or "{}") if event == "patch_dag" else {}
        if event == UNPAUSED or patch.get("is_paused") is False or patch.get("scheduling_state") == "active":
            return moment  # type: ignore[no-any-return]
        if event == AUTO_SUSPENDED:
            return moment + timedelta(microseconds=1)  # type: ignore[no-any-return]
    return _EPOCH


def last_end(model: DagModel) -> datetime | None:
    recent = select(DagRun.end_date).where(DagRun.dag_id == model.dag_id).order_by(DagRun.id.desc())
    ended: datetime | None = session_of(model).scalar(
        select(func.max(recent.limit(_RECENT).subquery().c.end_date))
    )
    return ended


def _with_root(run: DagRun, root_task_id: str, *columns: Any) -> Any:
    root = (TaskInstance.dag_id == run.dag_id) & (TaskInstance.task_id == root_task_id)
    others = (
        select(*columns).select_from(DagRun).join(TaskInstance, root & (TaskInstance.run_id == DagRun.run_id))
    )
    return others.where(DagRun.dag_id == run.dag_id, DagRun.id != run.id)


def roots_running(run: DagRun, root_task_id: str) -> int:
    """How many other runs are still in their root, or are retries that will start there."""
    begun = (DagRun.state == "running") | ((DagRun.state == "queued") & is_retry())
    unfinished = or_(TaskInstance.state.is_(None), TaskInstance.state.not_in(State.finished))
    confs = session_of(run).scalars(_with_root(run, root_task_id, DagRun.conf).where(begun, unfinished))
    return sum(not (conf or {}).get(ids.ROOT_SETTLED) for conf in confs)


def last_root_end(run: DagRun, root_task_id: str) -> datetime | None:
    query = _with_root(run, root_task_id, DagRun.conf, TaskInstance.end_date)
    since = query.where(TaskInstance.state.in_(_RAN), TaskInstance.end_date >= run.run_after)
    rows = session_of(run).execute(since)
    return max((end for conf, end in rows if not (conf or {}).get(ids.ROOT_SETTLED)), default=None)


def last_start(run: DagRun, root_task_id: str) -> datetime | None:
    """Of a first attempt whose root was not skipped."""
    query = _with_root(run, root_task_id, DagRun.start_date).where(TaskInstance.state.in_(_RAN), ~is_retry())
    start: datetime | None = session_of(run).scalar(query.order_by(DagRun.id.desc()).limit(1))
    return start


def is_retry() -> Any:
    return DagRun.run_id.contains(ids.RETRY_MARK, autoescape=True)


def put_retry_first(run: DagRun) -> None:
    """Queued runs start in the order of their `run_after`."""
    queued = select(DagRun).where(DagRun.dag_id == run.dag_id, DagRun.state == "queued", is_retry())
    for retry in session_of(run).scalars(queued.where(DagRun.run_after >= run.run_after)):
        if (retry.conf or {}).get(ids.RETRY_OF) == run.run_id:
            retry.run_after = run.run_after - timedelta(microseconds=1)


def later_request(run: DagRun) -> str | None:
    """The id of a manual run that was asked for after this one, and also waits."""
    waiting = select(DagRun.run_id).where(DagRun.dag_id == run.dag_id, DagRun.state == "queued", ~is_retry())
    later = (DagRun.id > run.id, DagRun.run_after <= datetime.now(UTC), DagRun.clear_number == 0)
    return session_of(run).scalar(waiting.where(DagRun.run_type.in_(MANUAL), *later).limit(1))


def xcoms(run: DagRun, key: str, task_id: str | None = None) -> dict[str, Any]:
    """A run's values under one key, by task id."""
    query = XComModel.get_many(run_id=run.run_id, dag_ids=run.dag_id, task_ids=task_id, key=key)
    return {row.task_id: XComModel.deserialize_value(row) for row in session_of(run).scalars(query)}


def finals(model: DagModel, since: datetime = _EPOCH) -> Iterator[dict[str, Any]]:
    """How the graph runs since then ended, latest first. Earlier attempts are left out."""
    ended = (TaskInstance.task_id == ids.END) & TaskInstance.state.in_(_RAN)
    query = select(DagRun).join(TaskInstance, TaskInstance.dag_run.expression).where(ended)
    query = query.where(DagRun.dag_id == model.dag_id, DagRun.end_date >= since)
    query, page = query.order_by(DagRun.end_date.desc(), DagRun.id.desc()).limit(_PAGE), 0
    while runs := session_of(model).scalars(query.offset(page * _PAGE)).all():
        page += 1
        for run in runs:
            yield from xcoms(run, ids.FINAL, ids.END).values()


def skip_all(run: DagRun, why: str) -> None:
    for instance in run.get_task_instances(session=session_of(run)):
        instance.state, instance.start_date, instance.end_date = "skipped", run.start_date, run.start_date
    run.note = _SKIPPED + why


def why_skipped(run: DagRun) -> str | None:
    return run.note.removeprefix(_SKIPPED) if (run.note or "").startswith(_SKIPPED) else None
