"""Airflow's scheduler and DAG processor, a step at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any

import time_machine
from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.listeners.listener import get_listener_manager
from airflow.models import DagRun, TaskInstance, TaskReschedule
from airflow.models.errors import ParseImportError
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
from airflow.utils.session import create_session
from airflow.utils.sqlalchemy import prohibit_commit
from sqlalchemy import select

from airflow_plugin.driver.database import peek
from airflow_plugin.driver.executor import StepExecutor
from airflow_plugin.scheduling import listener
from airflow_plugin.scheduling.records import CAN_DRAIN
from airflow_plugin.scheduling.timetable import TaskTimetable
from flake_orch.errors import FlakeOrchError

BUNDLE = "dags-folder"
_IDLE_LOOP = timedelta(seconds=30)
_EXAMINE = {"eagerly_load_dag_tags": False} if CAN_DRAIN else {}
_PROGRESS = (
    "SELECT state, id, run_after FROM dag_run WHERE state IN ('queued', 'running') UNION ALL "
    "SELECT ti.state, ti.id, ti.try_number FROM dag_run run JOIN task_instance ti USING (dag_id, run_id) "
    "WHERE run.state = 'running' AND ti.state NOT IN ('queued', 'running')"
)
_TASK_DUE = "SELECT 1 FROM task_instance WHERE state = 'scheduled'"
_RUN_DUE = (
    "SELECT 1 FROM dag WHERE next_dagrun_create_after <= CURRENT_TIMESTAMP AND NOT exceeds_max_non_backfill "
    "UNION ALL SELECT 1 FROM asset_dag_run_queue"
)
_PLANNED = (
    "SELECT next_dagrun_create_after FROM dag WHERE NOT is_paused AND next_dagrun_create_after IS NOT NULL "
    "UNION ALL SELECT run_after FROM dag_run WHERE state = 'queued'"
)
_TICKS = "SELECT dag_id, is_paused, next_dagrun_create_after, exceeds_max_non_backfill FROM dag"
_OVERDUE = "SELECT 1 FROM dag WHERE NOT is_paused AND next_dagrun_create_after < CURRENT_TIMESTAMP"
_WAITING = ("up_for_retry", "up_for_reschedule", "deferred")


def fire_times(dag: Any, after: datetime) -> Iterator[datetime] | None:
    """When a DAG's timetable starts runs, as for a scheduler that is never late."""
    stored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    timetable = stored.timetable
    if isinstance(timetable, TaskTimetable):  # a hand-written task_graph has a schedule of its own
        first, last, _ = stored._time_restriction
        ticks = timetable.schedule.ticks(max(after, first - timedelta(microseconds=1)) if first else after)
        return takewhile(lambda tick: not last or tick <= last, ticks)
    if not timetable.periodic or timetable.summary == "@continuous":
        return None

    def times() -> Iterator[datetime]:
        bounds = stored._time_restriction
        # A run that covers an interval starts at the interval's end, so begin with the one under way.
        with time_machine.travel(after, tick=False):
            info = timetable.next_dagrun_info_v2(
                last_dagrun_info=None, restriction=bounds._replace(catchup=False)
            )
        while info:
            if info.run_after > after:
                yield info.run_after
            info = timetable.next_dagrun_info_v2(
                last_dagrun_info=info, restriction=bounds._replace(catchup=True)
            )

    return times()


class Scheduler:
    def __init__(self, bag: DagBag, executor: StepExecutor) -> None:
        self.executor = executor
        self._planned: list[Any] = []
        # This scheduler also loads DAG files, so `policy` may have dropped it.
        get_listener_manager().add_listener(listener)  # type: ignore[no-untyped-call]
        sync_bag_to_db(bag, BUNDLE, None)
        dags: Iterable[Any] = bag.dags.values()
        self._parsed = [LazyDeserializedDAG.from_dag(dag) for dag in dags]
        job = Job()  # type: ignore[no-untyped-call]
        self._runner = SchedulerJobRunner(job, executors=[executor])
        with create_session() as session:
            if errors := [f"{e.filename}: {e.stacktrace}" for e in session.scalars(select(ParseImportError))]:
                raise FlakeOrchError("\n".join(["Airflow cannot store these DAGs.", *errors]))
            session.add(job)
            session.flush()
            executor.job_id = job.id

    def parse(self) -> None:
        """What the DAG processor does to a DAG's record each time that it reads the unchanged file."""
        SerializedDAG.bulk_write_to_db(BUNDLE, None, self._parsed)
        self._planned = peek(_TICKS)

    def parse_if_it_matters(self) -> None:
        """A parse plans the next ticks, so it is needless while none is due and the last plan stands."""
        if self._planned != peek(_TICKS) or peek(_OVERDUE):
            self.parse()

    def advance_runs(self, between: Callable[[], object]) -> None:
        """Take the runs under way as far as they can go."""
        runner, before = self._runner, peek(_PROGRESS)
        while any(row[0] == "running" for row in before):
            changes = self.executor.changes
            with create_session() as session, prohibit_commit(session) as guard:  # type: ignore[no-untyped-call]
                runs = DagRun.get_running_dag_runs_to_examine(session=session, **_EXAMINE)
                runner._schedule_all_dag_runs(guard, list(runs), session)
                session.expunge_all()
                if peek(_TASK_DUE):
                    runner._critical_section_enqueue_task_instances(session=session)
                guard.commit()
            self.executor.heartbeat()
            if self.executor.event_buffer:
                with create_session() as session:
                    runner._process_executor_events(executor=self.executor, session=session)
            between()
            was, before = set(before), peek(_PROGRESS)
            # A task that has only started frees no other.
            started = all(row[0] in (None, "scheduled") for row in was.difference(before))
            if started and was.issuperset(before) and changes == self.executor.changes:
                break

    def start_runs(self) -> bool:
        before = peek(_PROGRESS)
        if not any(row[0] == "queued" for row in before):
            return False
        with create_session() as session:
            self._runner._start_queued_dagruns(session)
        return before != peek(_PROGRESS)

    def create_runs(self) -> bool:
        if not peek(_RUN_DUE):
            return False
        before = peek(_PROGRESS)
        with create_session() as session, prohibit_commit(session) as guard:  # type: ignore[no-untyped-call]
            self._runner._create_dagruns_for_dags(guard, session)
        return before != peek(_PROGRESS)

    def finish_draining(self) -> None:
        if CAN_DRAIN and peek("SELECT 1 FROM dag WHERE is_draining"):
            self._runner._finalize_draining_dags()

    def time_out_triggers(self) -> None:
        if peek("SELECT 1 FROM task_instance WHERE state = 'deferred'"):
            self._runner.check_trigger_timeouts()

    def wakeups(self) -> list[datetime]:
        times = [datetime.fromisoformat(text).replace(tzinfo=UTC) for (text,) in peek(_PLANNED)]
        if peek(_RUN_DUE):  # as for `@continuous`, which makes no two runs at one instant
            times.append(datetime.now(UTC) + _IDLE_LOOP)
        if peek("SELECT 1 FROM task_instance WHERE state IN (?, ?, ?)", *_WAITING):
            times += self._ends_of_waits()
        return [each for each in times if each > datetime.now(UTC)]

    def _ends_of_waits(self) -> Iterator[datetime]:
        strictly = timedelta(milliseconds=1)  # Airflow waits until it is past these
        with create_session() as session:
            for instance in session.scalars(select(TaskInstance).where(TaskInstance.state.in_(_WAITING))):
                if instance.state == "up_for_retry":
                    dag = self._runner.scheduler_dag_bag.get_dag_for_run(instance.dag_run, session=session)
                    assert dag
                    instance.task = dag.get_task(instance.task_id)
                    yield instance.next_retry_datetime() + strictly
                elif instance.state == "up_for_reschedule":
                    yield from session.scalars(
                        select(TaskReschedule.reschedule_date).where(TaskReschedule.ti_id == instance.id)
                    )
                elif instance.trigger_timeout:
                    yield instance.trigger_timeout + strictly
