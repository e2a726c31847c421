"""The process in which one orchestrator plays scenarios. It is run as a module, with NAME and FD."""

from __future__ import annotations

import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import TypeVar

from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.harness.play.driver import Driver, Setup
from flake_orch.harness.play.loop import play
from flake_orch.harness.play.matching import passed_over
from flake_orch.harness.play.world import World, login_context
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.usercode.sandbox import confine, supply_placeholders

T = TypeVar("T")


def _caught(work: Callable[[], T]) -> T | Trace | str:
    """A failure as an answer: the user's mistake as text, and anything else as a gap."""
    try:
        return work()
    except Unsupported as error:
        return Trace(gaps=[str(error)])
    except FlakeOrchError as error:
        return str(error)
    except Exception:
        return Trace(gaps=[f"its driver failed:\n{traceback.format_exc()}"])


class Worker:
    def __init__(self, name: str) -> None:
        (self._entry,) = entry_points(group="flake_orch.drivers", name=name)
        self._world: World | None = None
        self._placeholders: set[str] = set()
        confine(lambda: self._world and self._world.params.get("port"), self._denied)

    def _denied(self, what: str) -> None:
        world = self._world
        if (
            world
            and (step := world.steps.current)
            and self._setup.user_code
            and not passed_over(world.project, step.label)
        ):
            world.gap(f"step {step.label} needs {what}, which a check does not allow")

    def prepare(self, setup: Setup) -> None:
        self._setup = setup
        for name in self._placeholders:  # they hold the previous project's context
            os.environ.pop(name, None)
        given = set(os.environ)
        if setup.user_code:
            supply_placeholders(setup.user_code, login_context(setup.project))
        self._placeholders = os.environ.keys() - given
        self._driver: Driver | Trace | str = _caught(lambda: self._entry.load()(setup))
        if not gc.get_freeze_count():
            gc.freeze()  # or every collection walks the orchestrator's modules

    def play(self, scenario: Scenario) -> Trace | str:
        if not isinstance(self._driver, Driver):
            return self._driver
        self._world = World(self._setup.project, scenario)
        return _caught(partial(play, self._world, self._driver, served=True))


def main(name: str, descriptor: int) -> None:
    pipe, requests = Connection(descriptor), SimpleQueue[Setup | list[Scenario]]()

    def listen() -> None:
        try:
            while True:
                requests.put(pipe.recv())
        finally:
            os._exit(0)  # the parent has gone, however it went

    threading.Thread(target=listen, daemon=True).start()
    worker = Worker(name)
    while True:
        request = requests.get()
        if isinstance(request, Setup):
            worker.prepare(request)
        else:
            for scenario in request:
                pipe.send(worker.play(scenario))


if __name__ == "__main__":
    gc.set_threshold(50_000)
    main(sys.argv[1], int(sys.argv[2]))
