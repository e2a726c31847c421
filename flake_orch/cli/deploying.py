"""What `plan`, `apply` and the other commands that reach an account share."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import typer

from flake_orch.cli import options

if TYPE_CHECKING:
    from flake_orch.model import Project
    from flake_orch.warehouse.connection import Connection


class Orchestrator(StrEnum):
    AIRFLOW = "airflow"
    DAGSTER = "dagster"


Prune = Annotated[
    bool, typer.Option("--prune", help="Drop what this project deployed and no longer defines.")
]
Discard = Annotated[
    list[str] | None,
    typer.Option("--discard-stream", metavar="NAME", help="Consent to losing this stream's pending changes."),
]
Scheduler = Annotated[
    Orchestrator | None,
    typer.Option("--scheduler", help="Leave the roots suspended, for this orchestrator to drive."),
]
AssumeIdle = Annotated[
    bool, typer.Option("--assume-idle", help="Vouch that an orchestrator whose runs cannot be seen has none.")
]
AllSql = Annotated[
    bool, typer.Option("--all-sql", help="Show every statement in full, bookkeeping included.")
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", min=0, help="How long to wait for a run under way.")
]


class Report(Protocol):
    def to_json(self) -> dict[str, Any]: ...

    def describe(self) -> Iterator[str]: ...


def report(result: Report, as_json: bool) -> None:
    if as_json:
        options.print_json(result.to_json())
    else:
        print("\n".join(result.describe()))


def progress(line: str) -> None:
    print(line, file=sys.stderr)


@contextmanager
def interruptible() -> Iterator[None]:
    """A CI job is cancelled with SIGTERM, which deserves the same recovery as Ctrl-C."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def connected(name: str) -> Iterator[Connection]:
    from flake_orch.warehouse.connection import connect

    with closing(connect(name)) as connection:
        yield connection


@contextmanager
def connected_project(
    name: str, paths: list[Path], database: str | None, schema: str | None, variables: list[str] | None
) -> Iterator[tuple[Connection, Project]]:
    """Files that name no database take the connection's database and schema."""
    from flake_orch.model.names import quote
    from flake_orch.warehouse.session import session_context

    project = options.read_project(paths, database, schema, variables)
    options.print_diagnostics(each for each in project.diagnostics if each.severity == "warning")
    project.require_valid()
    with connected(name) as connection:
        if project.assumed_database and (home := session_context(connection)).database:
            schema = schema or project.settings.schema or (home.schema and quote(home.schema))
            project = options.read_project(paths, quote(home.database), schema, variables)
        yield connection, project
