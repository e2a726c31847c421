"""Turn the TASK_HISTORY of graphs that Snowflake runs into asset events."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from dagster import (
    AssetMaterialization,
    AssetObservation,
    DagsterInstance,
    SensorDefinition,
    SensorEvaluationContext,
    SensorResult,
)

from dagster_plugin.assets import materialization
from dagster_plugin.assets.lineage import Lineage
from dagster_plugin.jobs.history import instance_of
from dagster_plugin.resource import Account
from dagster_plugin.tags import REPORTING
from dagster_plugin.translator import Translator
from flake_orch.model import Graph
from flake_orch.warehouse.history import CANCELLED, FAILED, SUCCEEDED, TaskRun, task_history
from flake_orch.warehouse.show import Scope, account_time

BATCH = 1000  # runs reported in one tick, so that a backlog cannot make every tick time out
LAG = timedelta(minutes=10)  # how late a row may appear in the history
FIRST_LOOK = timedelta(days=1)
RETENTION = timedelta(days=7) - LAG
RUN = "flake_orch/task_run"
Event = AssetMaterialization | AssetObservation


def history_sensor(
    graphs: Sequence[Graph], lineage: Lineage, translator: Translator, account: Account, seconds: int
) -> SensorDefinition:
    """The history goes by scheduled time, and runs end in any order. So the cursor holds the time before
    which everything is over, and the runs since then that have been reported."""
    tasks = {task.name: task for graph in graphs for task in graph.tasks}

    def events(run: TaskRun) -> list[Event]:
        task = tasks[run.task]
        about = {"query id": run.query_id, "completed": run.completed and run.completed.isoformat()}
        about |= {"state": run.state, "error": run.error_message, "return value": run.return_value}
        made = [
            materialization(translator, each, task, about | {RUN: _id(run)}) for each in lineage.writes(task)
        ]
        return [
            each if run.state == SUCCEEDED else AssetObservation(each.asset_key, metadata=each.metadata)
            for each in made
        ]

    def evaluate(context: SensorEvaluationContext, **_: object) -> SensorResult:
        cursor = json.loads(context.cursor or "{}")
        with account.resource(context).get_connection() as connection:
            now = account_time(connection)
            since = datetime.fromisoformat(cursor["since"]) if cursor else now - FIRST_LOOK
            if since < now - RETENTION:
                context.log.warning(
                    f"Snowflake keeps seven days of history. Some runs after {since} are gone."
                )
                since = now - RETENTION
            scopes = dict.fromkeys(map(Scope.of, tasks))
            found = (run for scope in scopes for run in task_history(connection, scope, since=since))
            runs = [run for run in found if run.task in tasks]
        seen = set(cursor.get("seen", ()))
        new = [run for run in runs if run.state in (SUCCEEDED, FAILED, CANCELLED) and _id(run) not in seen]
        new.sort(key=lambda run: run.completed or run.scheduled)
        if not cursor:  # begin with each task's present state, not with a day of stale events
            seen, new = set(map(_id, new)), list({run.task: run for run in new}.values())
        batch, backlog = (new[:BATCH], new[BATCH:]) if cursor else (new, [])
        seen |= set(map(_id, batch))
        since = max(since, _over_before(runs, backlog, now))
        kept = sorted({_id(run) for run in runs if run.scheduled >= since} & seen)
        fresh = _unrecorded(instance_of(context), [event for run in batch for event in events(run)])
        return SensorResult(
            skip_reason=f"{len(batch)} task runs have ended." if batch else "No task run has ended.",
            cursor=json.dumps({"since": since.isoformat(), "seen": kept}),
            asset_events=fresh,
        )

    return SensorDefinition(
        f"{translator.job_name(graphs[0])}_history",
        evaluation_fn=evaluate,
        tags={REPORTING: ""},
        minimum_interval_seconds=seconds,
        required_resource_keys={account.key},
        description="Reports what these graphs write: " + ", ".join(str(graph.root.name) for graph in graphs),
    )


def _id(run: TaskRun) -> str:
    identity = f"{run.task}/{run.group_id}/{run.attempt}/{run.query_id}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _over_before(runs: list[TaskRun], backlog: list[TaskRun], now: datetime) -> datetime:
    """A graph run stays open, from its first row, while any of its tasks could still add one."""
    live = [run for run in runs if not run.finished or (run.completed or now) > now - LAG]
    groups = {run.group_id for run in (*live, *backlog)}
    return min([now - LAG, *(run.scheduled for run in runs if run.group_id in groups)])


def _unrecorded(instance: DagsterInstance, events: list[Event]) -> list[Event]:
    """The daemon saves a tick's events before its cursor, and may have died in between."""
    recorded = set()
    for (kind, key), count in Counter((type(event), event.asset_key) for event in events).items():
        fetch = instance.fetch_observations if kind is AssetObservation else instance.fetch_materializations
        for record in fetch(key, min(count + 10, BATCH)).records:
            event = record.asset_materialization or record.asset_observation
            if event and RUN in event.metadata:
                recorded.add((key, event.metadata[RUN].value))
    return [event for event in events if (event.asset_key, event.metadata[RUN].value) not in recorded]
