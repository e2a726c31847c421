"""An orchestrator in a process of its own, with a private home and a scrubbed environment."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from multiprocessing import Pipe
from pathlib import Path
from typing import Self

from flake_orch.emulator.scripting.frames import LIMIT_VARIABLE
from flake_orch.errors import FlakeOrchError
from flake_orch.harness.play.driver import Setup
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Project
from flake_orch.usercode.sandbox import scrubbed_environment


def orchestrators() -> dict[str, bool]:
    """Each orchestrator that has a driver, and whether it is installed."""
    names = sorted({entry.name for entry in entry_points(group="flake_orch.drivers")})
    # A folder called `airflow` in the working directory is a namespace package, not Airflow.
    return {name: bool((spec := find_spec(name)) and spec.origin) for name in names}


class Backend:
    """Starting one takes seconds, so it can be kept and used for any number of checks."""

    def __init__(self, name: str) -> None:
        known = orchestrators()
        if name not in known:
            raise FlakeOrchError(f"there is no orchestrator {name!r}; choose from {', '.join(known)}")
        if not known[name]:
            raise FlakeOrchError(f"{name} is not installed; add flake-orch's [{name}] extra")
        self.name = name
        self._folder = tempfile.TemporaryDirectory(prefix=f"flake-orch-{name}-", ignore_cleanup_errors=True)
        self._home = Path(self._folder.name)
        self._pipe, theirs = Pipe()
        self._unread = 0
        with theirs, (self._home / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flake_orch.harness.play.worker", name, str(theirs.fileno())],
                env=scrubbed_environment(self._home) | {LIMIT_VARIABLE: os.environ.get(LIMIT_VARIABLE, "")},
                cwd=self._home,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is ours to handle
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()
        self._folder.cleanup()

    def prepare(self, project: Project, user_code: Path | None = None) -> None:
        """Have the process load a project, without waiting for it."""
        while self._unread:  # left by a check that raised
            with suppress(FlakeOrchError):
                self.receive()
        self._send(Setup(project, user_code and user_code.resolve(), self._home))

    def play(self, scenarios: Sequence[Scenario]) -> None:
        """Start on scenarios. `receive` then gives their traces in order."""
        self._unread += len(scenarios)
        self._send(list(scenarios))

    def _send(self, request: object) -> None:
        with suppress(OSError):  # `receive` reports a dead process
            self._pipe.send(request)

    def receive(self) -> Trace:
        self._unread -= 1
        try:
            answer: Trace | str = self._pipe.recv()
        except (EOFError, OSError):
            return Trace(gaps=[f"its process ended unexpectedly:\n{self.log()[-2000:]}"])
        if isinstance(answer, str):
            raise FlakeOrchError(answer)
        return answer

    def log(self) -> str:
        """What the orchestrator has printed."""
        return (self._home / "log").read_text(errors="replace")
