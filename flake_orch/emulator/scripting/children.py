"""ASYNC and AWAIT. A child job runs as soon as it is launched, which is one of the orders it may have."""

from __future__ import annotations

from collections.abc import Callable

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.scripting.frames import catchable
from flake_orch.emulator.scripting.values import ResultSet
from flake_orch.errors import SqlError, Unsupported


class Children:
    def __init__(self) -> None:
        self._pending: list[tuple[ResultSet | None, Result | SqlError]] = []

    def launch(self, work: Callable[[], Result], target: ResultSet | None) -> None:
        if target:
            target.result = None
        try:
            self._pending.append((target, work()))
        except SqlError as error:
            if not catchable(error):
                raise
            self._pending.append((target, error))

    def collect(self, wanted: ResultSet | None) -> None:
        """AWAIT one result set, or ALL. The first failure is raised."""
        due = [each for each in self._pending if wanted is None or each[0] is wanted]
        self._pending = [each for each in self._pending if wanted is not None and each[0] is not wanted]
        for target, outcome in due:
            if isinstance(outcome, SqlError):
                raise outcome
            if target:
                target.result = outcome

    def finish(self) -> None:
        if self._pending:
            raise Unsupported(
                "returning before an ASYNC statement is awaited, which cancels it at some point"
            )
