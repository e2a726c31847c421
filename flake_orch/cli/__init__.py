"""The `flake-orch` command. Each command imports its machinery only when it runs."""

from __future__ import annotations

import gc
import importlib
import os
import pkgutil
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from flake_orch.cli import commands
from flake_orch.cli.environments import with_environment
from flake_orch.cli.output import mask_streams
from flake_orch.errors import FlakeOrchError

_GROUPS = {
    "Read and check": ("init", "inspect", "lint", "simulate", "check", "diff", "sources", "emulator"),
    "Deploy": ("doctor", "plan", "apply", "guard"),
    "Operate": ("status", "run", "recover", "replay", "probe"),
    "Migrate": ("export", "import", "cutover"),
}


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _GROUPS.items():
            with formatter.section(title):
                shown = (self.commands[name] for name in names if name in self.commands)
                formatter.write_dl([(each.name, each.get_short_help_str(90)) for each in shown])


app = typer.Typer(
    cls=_Grouped,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"flake-orch {version('flake-orch')}")
        raise typer.Exit


@app.callback()
def _group(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run one Snowflake streams-and-tasks pipeline natively, on Airflow or on Dagster."""


for _module in pkgutil.walk_packages(commands.__path__, f"{commands.__name__}."):
    if not _module.ispkg:
        _command = importlib.import_module(_module.name).command
        app.command(_module.name.rpartition(".")[2].rstrip("_"))(with_environment(_command))


def main() -> None:
    # Or the connector probes cloud metadata addresses at every login.
    os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    mask_streams()
    gc.set_threshold(100_000)  # imports and long simulations make many objects and few cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    try:
        app()
    except (FlakeOrchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
