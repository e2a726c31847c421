"""`flake-orch diff`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from flake_orch.cli import checking, options


def command(
    paths: options.Paths,
    against: Annotated[
        str,
        typer.Option(
            "--against", metavar="PATH|GIT_REF", help="The old version: files, or a commit of these."
        ),
    ],
    scenarios: checking.Scenarios = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a pull-request comment.")] = False,
    page: checking.Page = None,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """Show what a change does to tables, runs and findings, and rehearse its deployment."""
    from flake_orch.files.revisions import checked_out
    from flake_orch.harness.diff import diff, output
    from flake_orch.model import Project

    new = options.read_project(paths, database, schema, variables)
    with ExitStack() as stack:
        before = (
            [Path(against)] if Path(against).exists() else stack.enter_context(checked_out(paths, against))
        )
        old = options.read_project(before, database, schema, variables) if before else Project()
        found = diff(old, new, scenarios or (), stack.enter_context(checking.progress()))
    if as_json:
        options.print_json(found.to_json())
    else:
        print(output.as_markdown(found) if markdown else output.as_text(found))
    if page:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(output.as_page(found), encoding="utf-8")
    raise typer.Exit(found.exit_code)
