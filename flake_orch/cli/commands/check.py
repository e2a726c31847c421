"""`flake-orch check`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from flake_orch.cli import checking, options
from flake_orch.errors import FlakeOrchError


def command(
    paths: options.Paths,
    scenarios: checking.Scenarios = None,
    on: Annotated[
        str | None,
        typer.Option(
            "--on", metavar="airflow,dagster", help="The orchestrators. By default, those installed."
        ),
    ] = None,
    dags: Annotated[
        Path | None, typer.Option("--dags", metavar="DIR", help="Check these DAGs, not our translation.")
    ] = None,
    defs: Annotated[
        Path | None,
        typer.Option("--defs", metavar="FILE", help="Check these Dagster definitions, not our translation."),
    ] = None,
    explore: checking.Explore = 0,
    seed: checking.Seed = 0,
    page: checking.Page = None,
    junit: checking.Junit = None,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """Run the pipeline natively, on Airflow and on Dagster, and compare."""
    from flake_orch.harness import check

    project = options.read_project(paths, database, schema, variables)
    project.require_valid()
    user_code = {name: path for name, path in (("airflow", dags), ("dagster", defs)) if path}
    for path in user_code.values():
        if not path.exists():
            raise FlakeOrchError(f"{path}: no such file or folder")
    with checking.progress() as progress:
        report = check(
            project,
            scenarios,
            _orchestrators(on, list(user_code)),
            user_code=user_code,
            explore=explore,
            seed=seed,
            progress=progress,
        )
    checking.finish(report, as_json, page, junit)


def _orchestrators(on: str | None, with_code: list[str]) -> list[str]:
    from flake_orch.usercode.host import orchestrators

    known = orchestrators()
    named = [name for name in (on or "").lower().replace(",", " ").split() if name != "native"]
    if unknown := [name for name in named if name not in known]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}", param_hint="--on")
    if named or with_code:
        return list(dict.fromkeys(named + with_code))
    if not any(known.values()):
        extras = " or ".join(f"[{name}]" for name in known)
        raise FlakeOrchError(
            f"no orchestrator is installed; add flake-orch's {extras} extra, or use `simulate`"
        )
    for name in (name for name, installed in known.items() if not installed):
        print(
            f"note: {name} is not checked, as flake-orch's [{name}] extra is not installed", file=sys.stderr
        )
    return [name for name, installed in known.items() if installed]
