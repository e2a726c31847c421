"""`flake-orch status`."""

from __future__ import annotations

import shlex
from datetime import timedelta
from typing import Annotated

import typer

from flake_orch.cli import deploying, options


def command(
    connection: options.ConnectionName,
    root: Annotated[
        str | None, typer.Argument(metavar="[ROOT]", help="One graph, with its recent runs.")
    ] = None,
    database: Annotated[str | None, typer.Option("--database", help="Look only in this database.")] = None,
    schema: Annotated[str | None, typer.Option("--schema", help="Look only in this schema.")] = None,
    hours: Annotated[
        float,
        typer.Option("--hours", min=0, max=167, help="How far back to look for failures and lost ticks."),
    ] = 24,
    as_json: options.Json = False,
) -> None:
    """Show the health of the streams and graphs. Exits with 3 if something needs attention."""
    from flake_orch import deploy

    env = options.environment.get()
    reach = ["--connection", connection, *(["--env", env] if env else [])]
    with deploying.connected(connection) as account:
        found = deploy.status(
            account,
            database=database,
            schema=schema,
            root=root,
            recent=timedelta(hours=hours),
            options=shlex.join(reach),
        )
    deploying.report(found, as_json)
    raise typer.Exit(options.FOUND if found.problems else 0)
