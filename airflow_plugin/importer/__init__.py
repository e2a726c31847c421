"""Read a user's DAGs for `flake-orch import`. This runs in a confined child process."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flake_orch.migrate.flows.flow import Reading, Request


def read(request: Request) -> Reading:
    from airflow_plugin.importer.loading import read_files

    return read_files(request)
