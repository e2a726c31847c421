"""Read a user's definitions for `flake-orch import`. This runs in a confined child process."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flake_orch.migrate.flows.flow import Reading, Request


def read(request: Request) -> Reading:
    from dagster_plugin.importer.jobs import read_jobs

    return read_jobs(request)
