"""Works Airflow as an operator would, and leaves every decision to its scheduler."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from airflow.api.common.trigger_dag import trigger_dag
from airflow.models import DagModel, DagRun
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType
from sqlalchemy import func, select, update

from airflow_plugin.driver import database
from airflow_plugin.driver.executor import StepExecutor, time_out_virtually
from airflow_plugin.driver.scheduler import Scheduler, fire_times
from airflow_plugin.driver.subject import Subject, Translation
from airflow_plugin.driver.triggerer import Triggerer
from airflow_plugin.graph.dags import PAUSING
from airflow_plugin.scheduling import records
from flake_orch.harness.play.driver import Driver, Setup
from flake_orch.harness.play.world import World
from flake_orch.harness.trace import GraphRun
from flake_orch.migrate.environments import enter_environment
from flake_orch.model import Name

MAX_CATCH_UP = 5
PARSE_INTERVAL = 30  # Airflow's default, in seconds


def _subject(setup: Setup) -> Subject:
    if not setup.user_code:
        return Translation(setup)
    enter_environment(setup.project)
    from airflow_plugin.driver.user_dags import UserDags  # it loads the providers' operators

    return UserDags(setup)


class AirflowDriver(Driver):
    def __init__(self, setup: Setup) -> None:
        database.reset()
        self.subject = _subject(setup)
        dags = self.subject.bag.dags
        self._scheduled = {dag_id for dag_id, dag in dags.items() if dag.timetable.can_be_scheduled}

    def start(self, world: World) -> None:
        self.world, self._requests = world, itertools.count(1)
        database.reset()
        time_out_virtually(world)
        self.subject.start(world)
        self.executor = StepExecutor(self.subject.launch)
        self.scheduler, self.triggerer = Scheduler(self.subject.bag, self.executor), Triggerer(world)
        self._parsed = world.now
        self._wakeup: float | None = world.now
        self._seen: object = None
        self._unpause(list(self.subject.bag.dags))

    def _dags_of(self, root: Name) -> list[str]:
        return [dag_id for dag_id, each in self.subject.roots.items() if each == root]

    @contextmanager
    def _models(self, dag_ids: list[str]) -> Iterator[list[DagModel]]:
        self._seen = None
        with create_session() as session:
            yield list(session.scalars(select(DagModel).where(DagModel.dag_id.in_(dag_ids))))

    def _parse(self) -> None:
        self._parsed = self.world.now
        self.scheduler.parse()

    def _unpause(self, dag_ids: list[str]) -> None:
        with self._models(dag_ids) as models:
            for model in filter(records.suspended, models):
                model.is_paused = model.is_draining = False
                records.audit(model, records.UNPAUSED)
        self._parse()

    def execute(self, root: Name, config: Mapping[str, Any] | None) -> None:
        for dag_id in self._dags_of(root):
            run_id = f"manual__{next(self._requests):06}"
            trigger_dag(
                dag_id, triggered_by=DagRunTriggeredByType.CLI, run_id=run_id, conf=dict(config or {})
            )
        # As the trigger form's option does: run this, then pause again.
        with self._models(self._dags_of(root)) as models:
            for model in filter(records.suspended, models):
                records.suspend(model)

    def ticks(self, root: Name, after: datetime) -> Iterator[datetime] | None:
        """By the DAGs' own timetables. None for those of ours, and for any that do not go by the clock."""
        dags = [self.subject.bag.dags[each] for each in self._dags_of(root) if each in self._scheduled]
        every = [fire_times(dag, after) for dag in dags]
        return heapq.merge(*filter(None, every)) if every and all(every) else None

    def suspend(self, root: Name) -> None:
        with self._models([each for each in self._dags_of(root) if each in self._scheduled]) as models:
            for model in models:
                records.suspend(model)
                if not model.is_paused:
                    self.world.note(f"{model.dag_id} was drained to suspend it. {PAUSING}")

    def resume(self, root: Name) -> None:
        self._parse()
        self._unpause(self._dags_of(root))

    def settle(self) -> None:
        now, scheduler = self.world.now, self.scheduler
        if self._seen == (self.executor.changes, self.triggerer.events) and now < (self._wakeup or now + 1):
            return  # only a poll has moved, and it found nothing
        if now >= self._parsed + PARSE_INTERVAL:
            self._parsed = now
            scheduler.parse_if_it_matters()
        scheduler.time_out_triggers()
        # Airflow's loop does these in turn. Here each goes as far as it can first, so that what ends at an
        # instant ends before that instant's tick.
        while True:
            scheduler.advance_runs(self._sync_triggers)
            self._sync_triggers()
            if not (scheduler.start_runs() or self._create_runs()):
                break
        scheduler.finish_draining()
        self._seen = (self.executor.changes, self.triggerer.events)
        self._wakeup = min((each.timestamp() for each in scheduler.wakeups()), default=None)

    def _sync_triggers(self) -> None:
        self.triggerer.sync(lambda dag_id: self.world.last_start(self.subject.roots.get(dag_id)))

    def _create_runs(self) -> bool:
        if self.world.now > (end := self.world.last_start()):
            late = DagModel.next_dagrun_create_after > datetime.fromtimestamp(end, UTC)
            with create_session() as session:
                session.execute(update(DagModel).where(late).values(next_dagrun_create_after=None))
        created = self.scheduler.create_runs()
        if created and any(dag.catchup for dag in self.subject.bag.dags.values()):
            self._stop_catching_up()
        return created

    def _stop_catching_up(self) -> None:
        """A DAG that catches up from a distant start_date has diverged long before it has finished."""
        past = (
            select(DagRun.dag_id).where(DagRun.run_after < self.world.scenario.start).group_by(DagRun.dag_id)
        )
        catching_up = DagModel.dag_id.in_(past.having(func.count() >= MAX_CATCH_UP))
        with create_session() as session:
            for model in session.scalars(select(DagModel).where(catching_up)):
                records.suspend(model)
                self.world.note(f"{model.dag_id} was stopped after catching up on {MAX_CATCH_UP} past ticks")

    def next_wakeup(self) -> float | None:
        return self._wakeup

    def busy(self) -> bool:
        query = select(DagRun).join(DagModel, DagModel.dag_id == DagRun.dag_id).where(~DagModel.is_paused)
        with create_session() as session:
            runs = session.scalars(query.where(DagRun.state.in_(("queued", "running"))))
            return not all(self.subject.only_waits(run) for run in runs)

    def graph_runs(self) -> list[GraphRun]:
        with create_session() as session:
            return list(self.subject.graph_runs(list(session.scalars(select(DagRun).order_by(DagRun.id)))))

    def suspended(self) -> set[Name]:
        with self._models(list(self._scheduled & self.subject.roots.keys())) as models:
            return {self.subject.roots[model.dag_id] for model in models if records.suspended(model)}
