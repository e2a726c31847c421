"""`flake-orch simulate`."""

from __future__ import annotations

from flake_orch.cli import checking, options


def command(
    paths: options.Paths,
    scenarios: checking.Scenarios = None,
    explore: checking.Explore = 0,
    seed: checking.Seed = 0,
    thorough: checking.Thorough = False,
    page: checking.Page = None,
    junit: checking.Junit = None,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """Run the pipeline as native tasks on the emulator: what would Snowflake do?"""
    from flake_orch.harness import check

    project = options.read_project(paths, database, schema, variables)
    with checking.progress() as progress:
        report = check(
            project, scenarios, (), explore=explore, seed=seed, thorough=thorough, progress=progress
        )
    checking.finish(report, as_json, page, junit)
