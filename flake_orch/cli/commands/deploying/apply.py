"""`flake-orch apply`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from flake_orch.cli import deploying, options
from flake_orch.errors import FlakeOrchError


def command(
    paths: options.Paths,
    connection: options.ConnectionName,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask. This is no consent to losing a stream.")
    ] = False,
    prune: deploying.Prune = False,
    discard: deploying.Discard = None,
    scheduler: deploying.Scheduler = None,
    assume_idle: deploying.AssumeIdle = False,
    all_sql: deploying.AllSql = False,
    saved: Annotated[
        Path | None, typer.Option("--plan", metavar="FILE", help="Run only this plan, from `plan --out`.")
    ] = None,
    timeout: deploying.Timeout = 900,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """Deploy as native tasks, keeping every stream's offset and every graph in service."""
    from flake_orch import deploy

    if saved and (prune or discard or scheduler or assume_idle):
        raise typer.BadParameter(
            "a saved plan brings its own options; give them to `plan`", param_hint="--plan"
        )
    with deploying.connected_project(connection, paths, database, schema, variables) as (account, project):
        if saved:
            plan = deploy.load_plan(account, project, saved)
        else:
            plan = deploy.plan(
                account,
                project,
                prune=prune,
                discard_streams=discard or (),
                scheduler=scheduler and scheduler.value,
                assume_idle=assume_idle,
            )
        print(
            "\n".join(plan.describe(records=all_sql)), file=sys.stderr if as_json else sys.stdout, flush=True
        )
        applied = False
        try:
            if plan.refusals:
                raise typer.Exit(options.REFUSED)
            if plan.pending and not yes:
                _confirm()
            if plan.pending or yes:
                with deploying.interruptible():
                    deploy.apply(account, plan, timeout=timeout, progress=deploying.progress)
            applied = plan.pending
        finally:
            if as_json:
                options.print_json(plan.to_json() | {"applied": applied})
    if applied and not as_json:
        print("Applied.")


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise FlakeOrchError(
            "nothing was changed: there is no terminal to ask on. Add --yes to apply this plan."
        )
    if not typer.confirm("Apply this plan?", err=True):
        raise FlakeOrchError("nothing was changed")
