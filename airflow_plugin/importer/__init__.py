"""Read a user's DAGs for `flake-orch import`. This runs in a confined child process."""

from __future__ import annotations

from flake_orch.migrate.flows.flow import Reading, Request


def read(request: Request) -> Reading:
    from airflow_plugin.importer import dags, loading  # a DAG that `--partial` leaves needs neither

    reading = Reading()
    reading.failures = loading.load(
        request.source,
        request.variables,
        request.airflow_version,
        lambda found, file, around: reading.add(
            (dags.flow_of(dag, file, request.record) for dag in found), around
        ),
    )
    return reading
