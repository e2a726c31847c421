"""Time plan, apply and status on the served emulator, and count their round trips.

python benchmarks/deploy.py [TASKS...]
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"

import snowflake.connector

from flake_orch import Project, deploy
from flake_orch.emulator import Emulator
from flake_orch.files.load import loads

GRAPH_SIZE = 10


class Counted:
    """Each statement takes a cursor of its own, so cursors count round trips."""

    def __init__(self, connection: Any) -> None:
        self.connection, self.trips = connection, 0

    def cursor(self) -> Any:
        self.trips += 1
        return self.connection.cursor()

    def close(self) -> None:
        self.connection.close()


def project(tasks: int, edit: str = "") -> Project:
    """Graphs of ten tasks, each with a table and a stream. `edit` goes into the last body."""
    lines = ["CREATE DATABASE bench; CREATE SCHEMA etl;"]
    for n in range(tasks):
        root = n - n % GRAPH_SIZE
        link = f"AFTER t{root + (n - root - 1) // 2}"
        if n == root:
            lines.append(f"CREATE TABLE raw{n} (id INT, v TEXT); CREATE STREAM s{n} ON TABLE raw{n};")
            link = f"SCHEDULE = '1 HOUR' WHEN SYSTEM$STREAM_HAS_DATA('s{n}')"
        body = f"SELECT {n} FROM raw{root} {edit * (n == tasks - 1)}"
        lines.append(f"CREATE TASK t{n} WAREHOUSE = wh USER_TASK_TIMEOUT_MS = {60_000 + n} {link} AS {body};")
    return loads("\n".join([*lines, *(f"ALTER TASK t{n} RESUME;" for n in reversed(range(tasks)))]))


def measure(tasks: int) -> None:
    same, edited = project(tasks), project(tasks, "LIMIT 1")
    with Emulator() as account, account.serve() as params, snowflake.connector.connect(**params) as opened:
        connection = Counted(opened)

        def timed(work: str, action: Callable[[], Any]) -> Any:
            connection.trips, wall, cpu = 0, time.perf_counter(), time.process_time()
            result = action()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{tasks:>6}  {work:<22} {connection.trips:>11} {wall:>8.2f} {cpu:>7.2f}", flush=True)
            return result

        timed("first apply", lambda: deploy.apply(connection, deploy.plan(connection, same)))
        assert not timed("plan, unchanged", lambda: deploy.plan(connection, same)).steps
        timed("apply, one body edited", lambda: deploy.apply(connection, deploy.plan(connection, edited)))
        account.advance(timedelta(hours=2))
        assert not timed("status", lambda: deploy.status(connection)).problems


if __name__ == "__main__":
    print(f"{'tasks':>6}  {'work':<22} {'round trips':>11} {'wall s':>8} {'CPU s':>7}")
    for size in map(int, sys.argv[1:] or (10, 100, 1000)):
        measure(size)
