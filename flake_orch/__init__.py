"""One model of a Snowflake streams-and-tasks pipeline, for native tasks, Airflow and Dagster."""

from importlib import import_module
from typing import TYPE_CHECKING

from flake_orch.errors import FlakeOrchError

__all__ = ["FlakeOrchError", "Project", "load", "project", "stream", "task"]

if TYPE_CHECKING:
    from flake_orch.files.build import project, stream, task
    from flake_orch.files.load import load
    from flake_orch.model import Project
else:  # on first use, which spares `--help` two fifths of its time
    _HOMES = {"Project": "model", "load": "files.load"} | dict.fromkeys(
        ("project", "stream", "task"), "files.build"
    )

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
