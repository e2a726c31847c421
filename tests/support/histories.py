"""Task histories as an account would give them: played on the emulator, and then made to queue."""

import csv
import random
from dataclasses import replace
from datetime import timedelta, timezone

from flake_orch.harness.play.loop import play
from flake_orch.harness.play.native import NativeDriver
from flake_orch.harness.play.world import World
from flake_orch.warehouse.history import task_history
from flake_orch.warehouse.show import Scope


class _Recorder(NativeDriver):
    def graph_runs(self):
        with self.world.account.connect() as connection:
            self.rows = task_history(connection, Scope(self.world.project.tasks[0].name.database))
        return super().graph_runs()


def history_of(project, scenario):
    play(World(project, scenario), recorder := _Recorder(), served=False)
    return recorder.rows


def queued(rows, seed, longest=4):
    """Each task waits before it starts, which puts off the rest of its run."""
    rng, lags, found = random.Random(seed), {}, []
    for row in rows:
        earlier = lags.setdefault(row.group_id, [])
        before = max((lag for end, lag in earlier if end <= row.scheduled), default=timedelta())
        lag = before + timedelta(milliseconds=rng.randrange(longest * 1000) if row.started else 200)
        if row.completed:
            earlier.append((row.completed, lag))
            times = {"started": row.started and row.started + lag, "completed": row.completed + lag}
            row = replace(row, scheduled=row.scheduled + before, **times)
        found.append(row)
    return found


def write_csv(path, rows):
    """As Snowsight saves it: newest first, in the session's zone."""

    def time(instant):
        local = instant and instant.astimezone(timezone(timedelta(hours=-8)))
        return local and f"{local:%Y-%m-%d %H:%M:%S}.{local.microsecond // 1000:03} -0800"

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            """DATABASE_NAME SCHEMA_NAME NAME STATE ERROR_MESSAGE SCHEDULED_TIME QUERY_START_TIME
            COMPLETED_TIME RETURN_VALUE SCHEDULED_FROM ATTEMPT_NUMBER GRAPH_RUN_GROUP_ID""".split()  # noqa: SIM905
        )
        for row in reversed(rows):
            times = map(time, (row.scheduled, row.started, row.completed))
            rest = (row.return_value, row.origin, row.attempt, row.group_id)
            writer.writerow([*row.task, row.state, row.error_message, *times, *rest])
    return path
