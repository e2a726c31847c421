"""What a plugin provides, through the entry point `flake_orch.drivers`, to be checked.

A driver moves no data and decides nothing. It lets the real scheduler act at the world's current
instant, runs the steps that the scheduler starts, and reads back the scheduler's own records.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flake_orch.harness.play.world import World
from flake_orch.harness.trace import GraphRun
from flake_orch.model import Name, Project


class Setup(NamedTuple):
    project: Project
    user_code: Path | None  # DAGs or definitions to run in place of our translation
    home: Path  # private and temporary: also this process's HOME
    written_for: int | None = None  # the orchestrator's major version, if the user has said


class Driver(ABC):
    """Made once a process, from a `Setup`, then started and stopped for each scenario.

    Raise `Unsupported` for what makes a verdict impossible, and `FlakeOrchError` for the user's mistakes.
    """

    @abstractmethod
    def start(self, world: World) -> None:
        """Begin with empty records, and with every graph that has a trigger switched on."""

    @abstractmethod
    def execute(self, root: Name, config: Mapping[str, Any] | None) -> None:
        """Ask for a manual run."""

    @abstractmethod
    def suspend(self, root: Name) -> None: ...

    @abstractmethod
    def resume(self, root: Name) -> None: ...

    @abstractmethod
    def settle(self) -> None:
        """Let the scheduler do all that it can at this instant.

        Called when steps have moved, after each of the three above, and at `next_wakeup`. What ends at an
        instant ends before that instant's tick. No tick or trigger starts a run after `world.last_start`.
        """

    @abstractmethod
    def next_wakeup(self) -> float | None:
        """When the scheduler next has something to do by itself, in seconds since the epoch."""

    @abstractmethod
    def busy(self) -> bool:
        """Whether a run is under way or waiting to start, not counting one that only waits for data."""

    @abstractmethod
    def graph_runs(self) -> list[GraphRun]:
        """Times are `world.offset(...)`. A tick that found its WHEN false is a SKIPPED run of the root."""

    @abstractmethod
    def suspended(self) -> set[Name]:
        """The roots that have a trigger but would start no run: paused, or stopped by failures."""

    def stop(self) -> None:  # noqa: B027
        """Clean up after a scenario, even a broken one. Steps still parked have been killed."""
