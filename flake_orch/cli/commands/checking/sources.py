"""`flake-orch sources`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from flake_orch.cli import deploying, options
from flake_orch.errors import FlakeOrchError


def command(
    paths: options.Paths,
    out: Annotated[Path, typer.Option("--out", metavar="F.sql", help="The file to write.")],
    connection: Annotated[
        str | None,
        typer.Option("--connection", metavar="NAME", help="Read the columns from this account."),
    ] = None,
    database: options.Database = None,
    schema: options.Schema = None,
    variables: options.Variables = None,
) -> None:
    """Draft the DDL of the tables that the files use but do not define, marked as external."""
    from flake_orch.files.paths import read_text
    from flake_orch.harness.inputs.stand_ins.drafts import Draft, is_unedited
    from flake_orch.model.names import quote
    from flake_orch.warehouse.session import session_context

    if out.exists() and not is_unedited(read_text(out)):
        raise FlakeOrchError(
            f"{out} holds text that this command did not write; delete it, or choose another --out"
        )
    with _in_place(out), ExitStack() as stack:
        project = options.read_project(paths, database, schema, variables)
        live = stack.enter_context(deploying.connected(connection)) if connection else None
        if live and project.assumed_database and (home := session_context(live)).database:
            schema = schema or project.settings.schema or (home.schema and quote(home.schema))
            project = options.read_project(paths, quote(home.database), schema, variables)
        draft = Draft(project, out, live)
        out.write_text(draft.text, encoding="utf-8")
    for warning in draft.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print("\n".join([*draft.names, f"wrote {out}" + ("" if draft.names else ": the files assume nothing")]))
    if out.resolve() not in {Path(each).resolve() for each in project.files}:
        print("note: it is not among the files that are read; list it under `external` in flake-orch.toml")


@contextmanager
def _in_place(file: Path) -> Iterator[None]:
    """`external` may list the file already, so it must be there while the project is read."""
    new = not file.exists()
    file.parent.mkdir(parents=True, exist_ok=True)
    if new:
        file.touch()
    try:
        yield
    except BaseException:
        if new:
            file.unlink()
        raise
