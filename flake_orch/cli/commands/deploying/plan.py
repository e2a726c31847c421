"""`flake-orch plan`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from flake_orch.cli import deploying, options


def command(
    paths: options.Paths,
    connection: options.ConnectionName,
    prune: deploying.Prune = False,
    discard: deploying.Discard = None,
    scheduler: deploying.Scheduler = None,
    assume_idle: deploying.AssumeIdle = False,
    all_sql: deploying.AllSql = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Save it for `apply --plan`.")
    ] = None,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """Show what `apply` would change. Exits with 3 if anything would, and 4 if it would be refused."""
    from flake_orch import deploy

    with deploying.connected_project(connection, paths, database, schema, variables) as (account, project):
        plan = deploy.plan(
            account,
            project,
            prune=prune,
            discard_streams=discard or (),
            scheduler=scheduler and scheduler.value,
            assume_idle=assume_idle,
        )
    if out:
        deploy.save_plan(plan, out)
    if as_json:
        options.print_json(plan.to_json())
    else:
        print("\n".join(plan.describe(records=all_sql)))
    raise typer.Exit(options.REFUSED if plan.refusals else options.FOUND if plan.pending else 0)
