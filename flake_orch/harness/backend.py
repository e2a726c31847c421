"""An orchestrator that plays scenarios, in the sandboxed process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flake_orch.emulator.scripting.frames import LIMIT_VARIABLE
from flake_orch.errors import FlakeOrchError
from flake_orch.harness.play.driver import Setup
from flake_orch.harness.play.worker import serve
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Project
from flake_orch.usercode.host import Host


class Backend(Host):
    """Starting one takes seconds, so it can be kept and used for any number of checks."""

    def __init__(self, name: str, written_for: int | None = None) -> None:
        super().__init__(name, serve, **{LIMIT_VARIABLE: os.environ.get(LIMIT_VARIABLE, "")})
        self._written_for, self._unread = written_for, 0

    def prepare(self, project: Project, user_code: Path | None = None) -> None:
        """Have the process load a project, without waiting for it."""
        while self._unread:  # left by a check that raised
            with suppress(FlakeOrchError):
                self.receive()
        self.send(Setup(project, user_code and user_code.resolve(), self.home, self._written_for))

    def play(self, scenarios: Sequence[Scenario]) -> None:
        """Start on scenarios. `receive` then gives their traces in order."""
        self._unread += len(scenarios)
        self.send(list(scenarios))

    def receive(self) -> Trace:
        self._unread -= 1
        try:
            answer: Trace | str = self.answer()
        except ChildProcessError as error:
            return Trace(gaps=[str(error)])
        if isinstance(answer, str):
            raise FlakeOrchError(answer)
        return answer
