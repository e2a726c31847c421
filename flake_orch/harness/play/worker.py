"""What the sandboxed process does for a check: one orchestrator plays scenarios."""

from __future__ import annotations

import gc
import os
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

from flake_orch.emulator.core.job import Job
from flake_orch.emulator.sessions.session import Observer, Session
from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.harness.play.driver import Driver, Setup
from flake_orch.harness.play.loop import play
from flake_orch.harness.play.matching import passed_over
from flake_orch.harness.play.world import World, login_context
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.usercode import modules
from flake_orch.usercode.marks import MARK, Mark, is_marked
from flake_orch.usercode.sandbox import placeholders, watching
from flake_orch.usercode.stand_ins import ENVIRONMENT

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


def _denied(world: World, setup: Setup, what: str) -> None:
    if (step := world.steps.current) and setup.user_code and not passed_over(world.project, step.label):
        why = "" if ", which " in what else ", which a check does not allow"
        world.gap(f"step {step.label} needs {what}{why}")


class _StandIns(Observer):
    """Lists what was supposed to load the user's code, and keeps a stand-in from passing for a value."""

    def __init__(self, world: World) -> None:
        self._world, assumptions = world, world.trace.assumptions
        for around in modules.supposed:
            assumptions += (how for _, how in around.notes if how not in assumptions)
            for need in around.steered:
                if need.startswith(f"the {ENVIRONMENT}"):
                    assumptions.append(f"{need} is taken to be unset")
                else:
                    world.gap(f"the code takes decisions by {need}")

    def starting(self, job: Job[Session]) -> None:
        if is_marked(text := job.query.text):
            needs = [Mark.read(each).label for each in MARK.findall(text)] or ["a value that was not given"]
            self._world.abandon(f"the SQL of a step needs {needs[0]}")


def _start(entry: EntryPoint, setup: Setup) -> Driver:
    driver: Driver = entry.load()(setup)
    if not gc.get_freeze_count():
        gc.freeze()  # or every collection walks the orchestrator's modules
    return driver


def _play(setup: Setup, driver: Driver, scenario: Scenario) -> Trace:
    world = World(setup.project, scenario)
    if setup.user_code:
        world.engine.observers.append(_StandIns(world))
    with watching(partial(_denied, world, setup), lambda: world.params.get("port")):
        return play(world, driver, served=True)


def serve(name: str, requests: Iterator[Setup | list[Scenario]]) -> Iterator[Trace | str]:
    (entry,) = entry_points(group="flake_orch.drivers", name=name)
    supplied: dict[str, str] = {}
    for request in requests:
        if isinstance(request, Setup):
            for key in supplied:  # they hold the previous project's context
                os.environ.pop(key, None)
            setup, project = request, request.project
            given = {}
            if setup.user_code:
                given = dict(placeholders(setup.user_code, login_context(project)))
                given |= {k: str(v) for k, v in project.settings.variables.items() if k.isidentifier()}
            os.environ.update(supplied := {key: given[key] for key in given.keys() - os.environ.keys()})
            driver = _caught(partial(_start, entry, setup))
            continue
        for scenario in request:
            yield _caught(partial(_play, setup, driver, scenario)) if isinstance(driver, Driver) else driver
