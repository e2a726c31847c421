"""Many native plays of one project: on several cores, and from copies of an account that is replayed once.

A copy is a fork of the process, so it holds whatever the emulator does. A play gives the same trace in any
of these ways, so they are chosen by the time that they would save. Whatever goes wrong in a fork, the play
is made again in this process, where its error can be raised.
"""

from __future__ import annotations

import gc
import math
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from multiprocessing.connection import Pipe, wait
from typing import Self

from flake_orch.errors import FlakeOrchError
from flake_orch.harness.play.loop import play
from flake_orch.harness.play.native import NativeDriver, run_native
from flake_orch.harness.play.pacing import Pacer
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Project
from flake_orch.sql.syntax.tokens import tokenize

Play = tuple[Scenario, Variant | None]
FORKS = sys.platform == "linux"  # macOS's own libraries do not survive one
MAX_LANES = 4
LANES_AFTER = 1.5  # seconds of plays, before which a lane would cost more than it saves
COPIES_FROM = 0.04  # seconds that a replay takes


class _Fork:
    """A copy of this process that makes the plays it is sent."""

    def __init__(self, work: Callable[[Scenario, Variant | None], Trace]) -> None:
        self.pipe, theirs = Pipe()
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()  # it uses none of the threads that it leaves behind
            if not self._pid:
                try:
                    self.pipe.close()
                    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
                    gc.freeze()  # or a collection would copy every page
                    while True:
                        theirs.send(work(*theirs.recv()))
                finally:
                    os._exit(0)

    def receive(self) -> Trace | None:
        with suppress(EOFError, OSError):
            trace: Trace = self.pipe.recv()
            return trace
        return None

    def close(self) -> None:
        self.pipe.close()
        with suppress(ProcessLookupError, ChildProcessError):  # a host may reap its children unasked
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


class _Replayed(World):
    """Its forks are played, and it never is."""

    def __init__(self, project: Project, start: datetime) -> None:
        super().__init__(project, Scenario("", 0, start))
        began = time.process_time()
        try:
            super().build()
        except BaseException:
            self.account.close()
            raise
        self.engine.rest()
        # Each copy would have to start a process of its own for JavaScript or Python.
        self.worth_copying = time.process_time() - began > COPIES_FROM * (20 if _has_guests(project) else 1)

    def build(self) -> None:
        """It is built already."""

    def close(self) -> None:
        """A copy ends with its process."""

    def play(self, scenario: Scenario, variant: Variant | None) -> Trace:
        self.scenario, self.variant = scenario, variant or Variant()
        self.pacer = Pacer(self, self.steps)
        return play(self, NativeDriver(), served=False)


def _has_guests(project: Project) -> bool:
    routines = (each.create.text for each in project.definitions if each.kind in ("PROCEDURE", "FUNCTION"))
    return any(token.key in ("JAVASCRIPT", "PYTHON") for text in routines for token in tokenize(text))


class NativePlays:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._spent = 0.0
        self._replayed: dict[datetime, _Replayed | None] = {}
        self._lanes: list[_Fork] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for lane in self._lanes:
            lane.close()
        for world in filter(None, self._replayed.values()):
            world.account.close()

    def one(self, scenario: Scenario, variant: Variant | None = None) -> Trace:
        began = time.process_time()
        trace = self._from_copy(scenario, variant) or run_native(self.project, scenario, variant)
        self._spent += time.process_time() - began
        return trace

    def _from_copy(self, scenario: Scenario, variant: Variant | None) -> Trace | None:
        start = scenario.start
        if not FORKS or (variant and variant.other_ids):
            return None
        if start not in self._replayed:  # the first play loads the modules and parses the SQL for the rest
            self._replayed[start] = None
            return None
        with suppress(FlakeOrchError, OSError):
            world = self._replayed[start] = self._replayed[start] or _Replayed(self.project, start)
            if world.worth_copying:
                self._spent += 2 * COPIES_FROM  # at least, though not by this process's clock
                with closing(_Fork(world.play)) as copy:
                    copy.pipe.send((scenario, variant))
                    return copy.receive()
        return None

    def many(self, wanted: Sequence[Play]) -> list[Trace]:
        traces: dict[int, Trace] = {}
        for index, each in enumerate(wanted):
            if index not in traces and self._spent > LANES_AFTER and wanted[index + 1 :]:
                traces |= self._in_lanes({n: wanted[n] for n in range(index, len(wanted)) if n not in traces})
            traces[index] = traces.get(index) or self.one(*each)
        return [traces[index] for index in range(len(wanted))]

    def _in_lanes(self, wanted: dict[int, Play]) -> dict[int, Trace]:
        """Those that the lanes could make. After any failure no lane is used again."""
        found: dict[int, Trace] = {}
        cores = min(len(os.sched_getaffinity(0)), MAX_LANES) if FORKS else 1
        waiting, busy = list(reversed(wanted)), dict[_Fork, int]()
        with suppress(OSError):
            while 1 < cores > len(self._lanes):
                self._lanes.append(_Fork(self.one))
            while self._lanes and (waiting or busy):
                for lane in (lane for lane in self._lanes if waiting and lane not in busy):
                    busy[lane] = waiting.pop()
                    lane.pipe.send(wanted[busy[lane]])
                ready = wait([lane.pipe for lane in busy])
                for lane in [lane for lane in busy if lane.pipe in ready]:
                    if not (trace := lane.receive()):
                        raise ChildProcessError
                    found[busy.pop(lane)] = trace
        if waiting or busy:
            self._spent = -math.inf
        return found


def run_native_many(project: Project, scenarios: Sequence[Scenario]) -> list[Trace]:
    with NativePlays(project) as plays:
        return plays.many([(scenario, None) for scenario in scenarios])
