"""An account that holds a project, and whose graphs run only when they are told to."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from flake_orch.emulator.core.job import Job
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.session import Observer, Session
from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.play.ledger import Ledger
from flake_orch.harness.play.native import NativeDriver
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Put, Scenario
from flake_orch.model import Name, Project
from flake_orch.sql.syntax.split import split, statement_text

HELD = 30  # seconds for which a run in flight stands before each root's body
ROUND = 7200  # longer than a body takes by default
Rows = list[list[str | None]]


class RehearsedAccount(Observer):
    def __init__(self, project: Project, feeds: Sequence[Feed]) -> None:
        self.world, self.feeds = World(project, Scenario("", 0)), feeds
        self._holding = False

    def __enter__(self) -> Self:
        world = self.world
        try:
            world.build()
            NativeDriver().start(world)
        except BaseException:
            world.account.close()
            raise
        world.account.scheduler.horizon = -math.inf
        world.engine.observers.append(self)
        self._connection = world.account.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.world.account.close()

    def cursor(self) -> Any:
        """As a connection for `plan` and `apply`. Time passes only while they wait for a run."""
        cursor: Any = self._connection.cursor()
        execute = cursor.execute

        def timed(sql: str, **options: object) -> object:
            if "CURRENT_TASK_GRAPHS" in sql:
                self.wait(ROUND)
            return execute(sql, **options)

        cursor.execute = timed
        return cursor

    def starting(self, job: Job[Session]) -> None:
        def held(perform: Callable[[], Result]) -> Result:
            job.wait(HELD)
            return perform()

        row = self.world.account.scheduler.task_runs.get(job.session)
        if self._holding and row and row.task.is_root:
            job.around = held

    def wait(self, seconds: float) -> None:
        self.world.engine.advance_to(self.world.now + seconds)

    def insert(self, *numbers: int) -> None:
        for action in (action for feed in self.feeds for action in feed.insert(*numbers)):
            if isinstance(action, Put):
                self.world.account.put(action.stage, action.name, action.data, self.world.project.context)
            else:
                for statement in split(action.text):
                    self.world.run_sql(statement_text(statement))

    def _execute(self, meant: Iterable[Name]) -> None:
        """The roots that are meant to run, and any other that was left started."""
        names = set(meant)
        for task in list(self.world.engine.catalog.each(TaskObject)):
            if task.is_root and (task.started or task.name in names):
                self.world.run_sql(f"EXECUTE TASK {task.name}")

    def start_runs(self, project: Project) -> None:
        """And leave them in flight."""
        self._holding = True
        self._execute(graph.root.name for graph in project.graphs)
        self.wait(1)
        self._holding = False

    def drain(self, project: Project, rounds: int) -> None:
        for _ in range(rounds):
            self.wait(ROUND)
            self._execute(graph.root.name for graph in project.graphs)
        self.wait(ROUND)

    def tables(self) -> dict[Name, Rows]:
        found = Ledger(self.world, self.world.pacer).tables()
        return {name: json.loads(contents.rows) for name, contents in found.items()}
