"""The emulator as users hold it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from flake_orch.emulator.core.outbox import Message, Outbox
from flake_orch.emulator.objects.stages.staging import Staging
from flake_orch.emulator.objects.tasks.scheduler import Scheduler
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.emulator.sessions.functions import Languages
from flake_orch.errors import FlakeOrchError, SqlError
from flake_orch.model import Context, Diagnostic, Project, Value

if TYPE_CHECKING:
    from flake_orch.emulator.clients.connection import Connection


def _run_python(*call: Any) -> object:
    from flake_orch.emulator.clients.snowpark import run_python

    return run_python(*call)


class Emulator:
    def __init__(self, start: datetime | None = None, stages: Mapping[str, Path | str] | None = None) -> None:
        """`stages` gives the folder that holds the first files of a stage, by its name or URL."""
        start = start or datetime.now(UTC).replace(microsecond=0)
        if start.tzinfo is None:
            raise FlakeOrchError("start needs a time zone, for example tzinfo=UTC")
        self.engine = engine = Engine(start.timestamp())
        self.scheduler, self.staging = Scheduler(engine), Staging(engine)
        engine.observers.append(self.scheduler)
        parts = self.scheduler, self.staging, Outbox(), Languages(PYTHON=_run_python)
        engine.services.update({type(each): each for each in parts})
        self.staging.folders.update({name: Path(folder) for name, folder in (stages or {}).items()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.close()

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.engine.clock.now, UTC)

    @property
    def outbox(self) -> list[Message]:
        """The mail and notifications sent so far."""
        return self.engine.service(Outbox)

    def advance(self, by: timedelta) -> None:
        """Move the clock, running every task that falls due up to and including the new time."""
        if by < timedelta(0):
            raise FlakeOrchError("the clock cannot go back")
        self.engine.advance_to(self.engine.clock.now + by.total_seconds())

    def run_forever(self) -> NoReturn:
        """Follow the wall clock, and notice the files that are dropped into stages' folders."""
        self.engine.follows_wall_clock = True
        while True:
            with self.engine.turn():
                self.staging.scan()
            time.sleep(0.25)

    def load(self, project: Project) -> list[Diagnostic]:
        """Replay a project's files, seed data included. Returns what failed without harm to its tasks."""
        from flake_orch.emulator.provision import provision

        return provision(self.engine, project)

    def put(self, location: str, name: str, data: bytes, context: Context | None = None) -> None:
        """Drop a file into `@stage/path`, as a client or the cloud would. `context` resolves a bare name."""
        from flake_orch.emulator.objects.stages.locations import locate

        engine = self.engine
        with engine.turn():
            session = engine.sessions.new(context or Context(), "ADMIN")
            place = locate(session, location if "://" in location else f"@{location.removeprefix('@')}")
            place.store.put(place.key(name), data, engine.clock.now)

    def connect(
        self,
        *,
        database: str | None = None,
        schema: str | None = None,
        role: str | None = None,
        warehouse: str | None = None,
        session_parameters: Mapping[str, Value] | None = None,
        user: str | None = None,
        **options: Any,
    ) -> Connection:
        """A session with the connector's interface, in this process. A `password` may be a user's token."""
        from flake_orch.emulator.clients.connection import Connection
        from flake_orch.emulator.clients.connection.errors import connector_error

        who = (user or "").upper(), options.get("token") or options.get("password")
        try:
            session = self.engine.sessions.login(database, schema, role, warehouse, session_parameters, *who)
        except SqlError as error:
            raise connector_error(error) from None
        return Connection(self.engine, session, **options)

    @contextmanager
    def serve(self, port: int = 0) -> Iterator[dict[str, str | int]]:
        """Serve on loopback, and give the arguments for `snowflake.connector.connect`."""
        from flake_orch.emulator.clients.server import Server

        with Server(self.engine, port) as server:
            yield server.params
