"""What the parts of one play share: the scenario, a private emulator, its clock, and the trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flake_orch.emulator import Emulator
from flake_orch.emulator.clients.submission import run_statement
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import FlakeOrchError, Source, SqlError, Unsupported
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Name, Project

POLL_GRACE = 60  # an orchestrator may notice a change this long after a scenario's end


@dataclass(frozen=True)
class Variant:
    """A departure from the plain native run, to tell what legitimately varies from what does not."""

    starts: Mapping[Name, Sequence[float]] | None = None  # start these roots just then, as a poller did
    other_ids: bool = False  # generate different ids, and run as another user
    order: Mapping[Name, int] | None = None  # run bodies one by one in this order, taking no time
    own_offsets: bool = False  # give each statement an offset of its own in every stream
    forgiving: bool = False  # once a body finds something missing, a statement that fails gives zeros
    bare: bool = False  # keep no ledger, which takes a fifth of the time


class Exhausted(BaseException):
    """Not an Exception, so that no step or orchestrator takes it for a failure of its own."""


class Setting:
    def __init__(self, project: Project, scenario: Scenario, variant: Variant | None = None) -> None:
        self.project, self.scenario, self.variant = project, scenario, variant or Variant()
        self.account = Emulator(scenario.start)
        self.engine = self.account.engine
        self.admin = self.new_session()
        self.params: dict[str, Any] = {}  # for the connector, once the emulator is served
        self.trace = Trace()
        self.zero = scenario.start.timestamp()
        self.mistake: FlakeOrchError | None = None
        self.exhausted: str | None = None  # what the process has run out of

    @property
    def now(self) -> float:
        """Seconds since the epoch. While a driver runs, `time.time()` and `datetime.now()` agree."""
        return self.engine.clock.now

    def offset(self, instant: float | datetime | None = None) -> float:
        """Seconds from the scenario's start."""
        seconds = (
            instant.timestamp() if isinstance(instant, datetime) else self.now if instant is None else instant
        )
        return round(seconds - self.zero, 3)

    def last_start(self, root: Name | None = None) -> float:
        """The last instant at which a tick or a poll may start a run of `root`."""
        polled = root is not None and self.project.task(root).is_triggered
        return self.zero + self.scenario.duration + (POLL_GRACE if polled else 0)

    def close(self) -> None:
        self.account.close()

    def gap(self, what: str) -> None:
        """Record something that could not be run or observed, which makes the verdict inconclusive."""
        if what not in self.trace.gaps:
            self.trace.gaps.append(what)

    def abandon(self, why: str) -> None:
        """End the scenario as inconclusive, since its trace would mislead."""
        self.mistake = self.mistake or Unsupported(why)

    def exhaust(self, what: str) -> None:
        """For any thread."""
        self.exhausted = self.exhausted or what

    def checkpoint(self) -> None:
        if self.exhausted:
            raise Exhausted

    def refuse(self, error: FlakeOrchError) -> None:
        """End the scenario as mistaken. If we made it up, that is our failure to observe, not the user's."""
        self.mistake = Unsupported(error.message) if self.scenario.generated else error

    def note(self, what: str) -> None:
        if what not in self.trace.notes:
            self.trace.notes.append(what)

    def run_sql(self, text: str, source: Source | None = None) -> None:
        try:
            run_statement(self.engine, self.admin, text)
        except SqlError as error:
            error.source = source
            raise

    def new_session(self) -> Session:
        session = self.engine.sessions.login()
        session.context, session.real_time = self.project.context._replace(role="ACCOUNTADMIN"), False
        return session
