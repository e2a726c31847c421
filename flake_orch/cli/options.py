"""Options and output that the commands share."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flake_orch.cli.output import print_whole

if TYPE_CHECKING:
    from flake_orch.model import Diagnostic, Project

FOUND, REFUSED, INCONCLUSIVE = 3, 4, 5
environment: ContextVar[str | None] = ContextVar("environment", default=None)  # of --env

Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help=".sql files or folders.")]
Database = Annotated[str | None, typer.Option("--database", help="Database for unqualified names.")]
Schema = Annotated[str | None, typer.Option("--schema", help="Schema for unqualified names.")]
Variables = Annotated[
    list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="A value for a placeholder.")
]
ConnectionName = Annotated[
    str, typer.Option("--connection", metavar="NAME", help="An entry of Snowflake's connections.toml.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def read_project(
    paths: list[Path], database: str | None, schema: str | None, variables: list[str] | None
) -> Project:
    from flake_orch.files.load import load

    return load(
        paths, database=database, schema=schema, variables=read_variables(variables), env=environment.get()
    )


def read_variables(variables: list[str] | None) -> dict[str, str]:
    values = {}
    for pair in variables or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise typer.BadParameter(f"{pair!r} is not NAME=VALUE", param_hint="--var")
        values[name] = value
    return values


def print_json(value: object) -> None:
    from flake_orch.sql.redaction import redact, redacted

    print_whole(json.dumps(redacted(value), indent=2, default=lambda each: redact(str(each))))


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print(f"{diagnostic.severity}: {diagnostic}", file=sys.stderr)
