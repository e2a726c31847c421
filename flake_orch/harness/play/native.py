"""The driver for native tasks: the emulator's own scheduler, worked through SQL."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from flake_orch.emulator.core.clock import Rank
from flake_orch.emulator.objects.tasks import runs
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.harness.play.driver import Driver
from flake_orch.harness.play.loop import play
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import GraphRun, Run, Trace
from flake_orch.model import Name, Project
from flake_orch.sql.syntax.tokens import string_literal


def run_native(project: Project, scenario: Scenario, variant: Variant | None = None) -> Trace:
    return play(World(project, scenario, variant), NativeDriver(), served=False)


class NativeDriver(Driver):
    def start(self, world: World) -> None:
        self.world, self.scheduler = world, world.account.scheduler
        self.scheduler.horizon, self.scheduler.kept = world.last_start(), math.inf
        self.scheduler.on_run_end.append(self._run_ended)
        self._starts = world.variant.starts or {}
        self._configs: dict[Name, Mapping[str, Any] | None] = {}
        self._started: dict[Name, list[tuple[float, float]]] = defaultdict(list)
        roots = [graph.root for graph in world.project.graphs]
        self._triggers = {root.name for root in roots if root.schedule or root.is_triggered}
        for root in roots:
            self.resume(root.name)
        for name, starts in self._starts.items():
            for start in starts:
                world.engine.clock.at(world.now + start, partial(self._replay, name), Rank.TICK, name)

    def _task(self, name: Name) -> TaskObject:
        return self.world.admin.get(TaskObject, name)

    def _sql(self, root: Name, text: str) -> None:
        self.world.run_sql(text, self.world.project.task(root).defined_at)

    def _replay(self, name: Name) -> None:
        self.scheduler.fix_version(root := self._task(name))
        self.scheduler.execute(root, dict(self._configs.pop(name, None) or {}))

    def execute(self, root: Name, config: Mapping[str, Any] | None) -> None:
        if root in self._starts:  # its start is among those observed
            self._configs[root] = config
            return
        using = f" USING CONFIG = {string_literal(json.dumps(config, default=str))}" if config else ""
        self._sql(root, f"EXECUTE TASK {root}{using}")

    def suspend(self, root: Name) -> None:
        self._sql(root, f"ALTER TASK {root} SUSPEND")
        self._stopped(root)

    def resume(self, root: Name) -> None:
        if root not in self._triggers or (task := self._task(root)).started:
            return
        if root in self._starts:  # started, so that failures can suspend it, but with no trigger of its own
            task.definition, task.failures = replace(task.definition, started=True), 0
        else:
            self._sql(root, f"ALTER TASK {root} RESUME")
        self._started[root].append((self.world.offset(), math.inf))

    def _run_ended(self, run: runs.GraphRun) -> None:
        if not run.root.started:
            self._stopped(run.root.name)

    def _stopped(self, root: Name) -> None:
        if (periods := self._started[root]) and periods[-1][1] == math.inf:
            periods[-1] = (periods[-1][0], self.world.offset())

    def settle(self) -> None:
        """The scheduler's timers are on the world's own clock."""

    def next_wakeup(self) -> None:
        return None

    def busy(self) -> bool:
        if any(self.world.offset() < max(starts, default=0) for starts in self._starts.values()):
            return True
        return bool(self.scheduler.active)

    def graph_runs(self) -> list[GraphRun]:
        offset, found = self.world.offset, []
        for run in dict.fromkeys(row.run for row in self.scheduler.history):
            rows = tuple(
                Run(
                    row.task.name,
                    row.state,
                    offset(row.scheduled),
                    offset(row.completed),
                    row.error.message if row.error else None,
                )
                for row in run.rows
            )
            found.append(
                GraphRun(
                    run.root.name, run.state, offset(run.scheduled), offset(run.completed), rows, run.attempt
                )
            )
        self.world.trace.started = dict(self._started)
        return found

    def suspended(self) -> set[Name]:
        tasks = self.world.engine.catalog.each(TaskObject)
        return self._triggers - {task.name for task in tasks if task.started}
