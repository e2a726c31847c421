"""Read a user's definitions for `flake-orch import`. This runs in a confined child process."""

from __future__ import annotations

from dagster_plugin.importer.jobs import flows_of
from dagster_plugin.loading import load
from flake_orch.migrate.flows.flow import Reading, Request


def read(request: Request) -> Reading:
    reading = Reading()
    reading.failures = load(
        request.source,
        request.variables,
        lambda found, file, around: reading.add(
            flows_of(found, file, request.record, not reading.flows), around
        ),
    )
    return reading
