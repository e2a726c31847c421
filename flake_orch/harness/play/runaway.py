"""End a play that would pass its limit of ticks, or take more threads or memory than there are."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from flake_orch.emulator.core.job import Job
from flake_orch.emulator.objects.dynamic_tables.table import DynamicTable
from flake_orch.emulator.objects.tasks.scheduler import MANUAL
from flake_orch.emulator.sessions.session import Observer, Session
from flake_orch.errors import FlakeOrchError, Source
from flake_orch.harness.play.setting import Setting
from flake_orch.harness.scenario import MAX_TICKS, span

SAMPLE = 2000  # runs, from which their rate is taken
HEADROOM = 200 * 2**20  # bytes of address space, below which an allocation anywhere may fail


class Runaway(Observer):
    """Dynamic tables refresh, a graph may execute itself, and a triggered one may feed its own stream."""

    def __init__(self, world: Setting) -> None:
        self._world, self._runs = world, 0
        tables = [each for each in world.engine.catalog.each(DynamicTable) if not each.suspended]
        refreshes = sum(world.scenario.duration / each.lag for each in tables if each.lag)
        self._limit(refreshes, "refreshes of dynamic tables", None)

    def starting(self, job: Job[Session]) -> None:
        row, world = self._world.account.scheduler.task_runs.get(job.session), self._world
        if row and row.task.is_root and row.run.origin in (MANUAL, "TRIGGER"):
            self._runs += 1
            if self._runs % SAMPLE == 0:
                source = next((t.defined_at for t in world.project.tasks if t.name == row.task.name), None)
                runs = self._runs * world.scenario.duration / max(world.offset(), 1)
                self._limit(runs, f"runs, at the rate at which {row.task.name} is set off", source)

    def _limit(self, expected: float, what: str, source: Source | None) -> None:
        if expected > MAX_TICKS:
            scenario = self._world.scenario
            held = (
                f"the {span(scenario.duration)} of scenario {scenario.name} hold about {expected:,.0f} {what}"
            )
            self._world.refuse(FlakeOrchError(f"{held}, and the limit is {MAX_TICKS:,}", source))


@contextmanager
def watching_resources(world: Setting) -> Iterator[None]:
    """An orchestrator takes a server with no thread to answer for a lost connection, and tries again.

    That would show as a difference, or never end. So whoever is refused a thread ends the play.
    """
    real_start = threading.Thread.start

    def start(thread: threading.Thread) -> None:
        if _headroom() < HEADROOM:
            world.exhaust("memory")
        try:
            real_start(thread)
        except (RuntimeError, MemoryError):
            if thread.ident is None:
                world.exhaust("threads")
            raise

    with patch.object(threading.Thread, "start", start):
        yield


def _headroom() -> float:
    if sys.platform != "linux":
        return math.inf
    import resource

    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return math.inf
    return limit - int(Path("/proc/self/statm").read_bytes().split()[0]) * os.sysconf("SC_PAGE_SIZE")
