"""`flake-orch cutover`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated

import typer

from flake_orch.cli import deploying, options
from flake_orch.errors import Refused


class Destination(StrEnum):
    AIRFLOW = "airflow"
    DAGSTER = "dagster"
    NATIVE = "native"


def command(
    paths: options.Paths,
    graph: Annotated[str, typer.Option("--graph", metavar="ROOT", help="The graph's root task.")],
    to: Annotated[Destination, typer.Option("--to", help="The scheduler that is to drive it.")],
    connection: options.ConnectionName,
    airflow_url: Annotated[
        str | None,
        typer.Option(
            "--airflow-url",
            metavar="URL",
            help="Airflow's API server. Set FLAKE_ORCH_AIRFLOW_TOKEN, or _USERNAME and _PASSWORD.",
        ),
    ] = None,
    dagster_url: Annotated[
        str | None,
        typer.Option(
            "--dagster-url",
            metavar="URL",
            help="Dagster's webserver. Set FLAKE_ORCH_DAGSTER_TOKEN if it needs one.",
        ),
    ] = None,
    dag_id: Annotated[
        str | None, typer.Option("--dag-id", metavar="ID", help="The DAG, if its id is not the default.")
    ] = None,
    job: Annotated[
        str | None,
        typer.Option(
            "--job", metavar="[LOCATION/]NAME", help="The job, if it is your own or there are several."
        ),
    ] = None,
    yes: Annotated[
        bool,
        typer.Option("--yes", help="Your word for the side of an orchestrator whose address is not given."),
    ] = False,
    assume_idle: Annotated[
        bool,
        typer.Option("--assume-idle", help="Your word that no statement runs where this role cannot see it."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the steps; change nothing.")
    ] = False,
    timeout: deploying.Timeout = 900,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """Hand a live graph to another scheduler, losing no change and repeating no tick."""
    from flake_orch.migrate import cutover

    addresses = {"airflow": (airflow_url, dag_id, "--dag-id"), "dagster": (dagster_url, job, "--job")}
    for scheduler, (url, name, option) in addresses.items():
        if name and url is None:
            raise typer.BadParameter(f"it needs --{scheduler}-url", param_hint=option)
    with deploying.connected_project(connection, paths, database, schema, variables) as (account, project):
        remotes = {
            scheduler: cutover.connect(scheduler, url, project.graph(graph), name)
            for scheduler, (url, name, _) in addresses.items()
            if url is not None
        }
        result = cutover.plan(account, project, graph, to.value, remotes=remotes, assume_idle=assume_idle)
        try:
            if result.refusals:
                raise typer.Exit(options.REFUSED)
            if not dry_run:
                if result.before and not yes:
                    _confirm("\n".join(result.describe()))
                with deploying.interruptible():
                    result = cutover.carry_out(
                        account,
                        result,
                        confirmed=True,
                        timeout=timeout,
                        progress=deploying.progress,
                    )
        finally:
            deploying.report(result, as_json)


def _confirm(plan: str) -> None:
    if not sys.stdin.isatty():
        raise Refused(
            "nothing was changed. Give the orchestrator's address (--airflow-url, --dagster-url), "
            "or do the steps marked 'by hand, first' and add --yes."
        )
    if not typer.confirm(f"{plan}\nIs all done that comes first?", err=True):
        raise Refused("nothing was changed")
