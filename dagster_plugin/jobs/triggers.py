"""The schedule or sensor that starts a graph's runs, and the sensor that retries them."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from dagster import (
    DagsterInstance,
    DagsterRun,
    DefaultSensorStatus,
    JobDefinition,
    RunRequest,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SensorDefinition,
    SensorEvaluationContext,
    SkipReason,
)

from dagster_plugin.jobs.cron import dagster_cron, fires
from dagster_plugin.jobs.history import History, instance_of
from dagster_plugin.jobs.identity import location_of
from dagster_plugin.tags import DUE, INTERVAL_SENSOR, ORIGIN, RETRY_OF, RETRY_SENSOR
from dagster_plugin.translation import Translation
from flake_orch.model import Cron, Interval
from flake_orch.model.task import SUSPEND_AFTER
from flake_orch.runtime.decisions import earliest_trigger
from flake_orch.runtime.start import condition_holds
from flake_orch.sql.redaction import redact
from flake_orch.warehouse.connection import answered

WHEN_IS_FALSE = "Nothing to do: this is false: "
DAEMON_LOOP = 5  # Dagster evaluates a sensor no more often than this, in seconds
POLL_SECONDS = 30
Context = ScheduleEvaluationContext | SensorEvaluationContext


def suspension(failures: int) -> SkipReason:
    return SkipReason(f"Suspended after {failures} failed runs in a row. Stop and start this to resume.")


def _tick(
    context: Context, translation: Translation, due: datetime, resumed: Callable[[DagsterRun], float | None]
) -> RunRequest | SkipReason:
    """Runs are looked at before streams, or a run could empty the stream and end in between."""
    root, past = translation.graph.root, History.at(context, translation)
    unfinished = past.unfinished(due.timestamp())
    if past.suspended(resumed):
        return suspension(past.graph.root.number(SUSPEND_AFTER))
    if not past.allows_start(unfinished):
        return SkipReason("The previous run is unfinished, so this tick is lost, as in Snowflake.")
    if late := past.pending_retries(overdue=True).keys() - past.pending_retries().keys():
        # After an outage this tick may come before the retry sensor, and a new run would undo the retry.
        return RunRequest(tags={ORIGIN: "retry", RETRY_OF: min(late), **past.identity.tags})
    if root.when:
        from snowflake.connector import Error

        connect = translation.account.resource(context).connect
        try:
            if not condition_holds(translation.graph, connect, translation.options):
                return SkipReason(WHEN_IS_FALSE + redact(root.when.text))
        except Error as error:
            # An outage must not fail a run at every poll, and so suspend the graph. The next poll asks again.
            if root.is_triggered and not answered(error):
                raise
            # T-WHEN-4: the run asks again, and fails where it can be seen and counted.
            logging.getLogger("flake_orch").warning("Could not evaluate the WHEN of %s: %s", root.name, error)
    origin = "trigger" if root.is_triggered else "schedule"
    return RunRequest(tags={ORIGIN: origin, DUE: due.isoformat(), **past.identity.tags})


def _resource_keys(translation: Translation) -> set[str]:
    """A sensor that is called directly, as in a test, is also given these by name: hence each `**_`."""
    return {translation.account.key} if translation.graph.root.when else set()


def schedule_started(instance: DagsterInstance, name: str, location: str | None) -> float | None:
    """A sensor's context tells when it was switched on. A schedule's does not, so ask the instance."""
    states: Any = instance.all_instigator_state() if instance.schedule_storage else ()
    times = (
        getattr(state.instigator_data, "start_timestamp", None)
        for state in states
        if state.instigator_name == name and location in (None, state.origin.location_name)
    )
    return max(filter(None, times), default=None)


def cron_schedule(translation: Translation, job: JobDefinition, cron: Cron) -> ScheduleDefinition:
    name, (expression, zone) = f"{job.name}_schedule", dagster_cron(cron)

    def evaluate(context: ScheduleEvaluationContext, **_: object) -> RunRequest | SkipReason:
        try:
            due = context.scheduled_execution_time.astimezone(UTC)
        except Exception:  # a test's context may have no time, and Dagster's error for that is not public
            due = next(cron.ticks(datetime.now(UTC)))
        if not fires(cron, due):
            return SkipReason(f"Not a tick of {cron.text}.")
        return _tick(
            context,
            translation,
            due,
            lambda run: schedule_started(instance_of(context), name, location_of(run)),
        )

    return ScheduleDefinition(
        name,
        job=job,
        cron_schedule=expression,
        execution_timezone=zone,
        execution_fn=evaluate,
        description=cron.text,
        required_resource_keys=_resource_keys(translation),
    )


def interval_sensor(translation: Translation, job: JobDefinition, interval: Interval) -> SensorDefinition:
    """Cron cannot count from the latest resume (T-SCHED-3), so a cursor keeps the next due time."""

    def evaluate(context: SensorEvaluationContext, **_: object) -> RunRequest | SkipReason:
        now, started, every = datetime.now(UTC).timestamp(), context.last_sensor_start_time, interval.seconds
        cursor = json.loads(context.cursor or "{}")
        if cursor.get("started", 0) != started:
            due = (started or now) + every
        else:
            due = cursor["due"] if cursor["every"] == every else now + every
        missed = (now - due) // every  # after an outage, only the latest tick fires
        following = due + max(missed + 1, 0) * every
        context.update_cursor(json.dumps({"started": started, "every": every, "due": following}))
        if missed < 0:
            return SkipReason(f"Next due at {datetime.fromtimestamp(due, UTC):%Y-%m-%d %H:%M:%S} UTC.")
        return _tick(context, translation, datetime.fromtimestamp(following - every, UTC), lambda _: started)

    return SensorDefinition(
        f"{job.name}_{INTERVAL_SENSOR}",
        job=job,
        evaluation_fn=evaluate,
        minimum_interval_seconds=DAEMON_LOOP,
        description=f"Every {interval.text}.",
        required_resource_keys=_resource_keys(translation),
    )


def trigger_sensor(translation: Translation, job: JobDefinition, poll_seconds: int) -> SensorDefinition:
    """No run key and no cursor: only consumption clears a stream, so what a failed run leaves fires again."""

    def evaluate(context: SensorEvaluationContext, **_: object) -> RunRequest | SkipReason:
        now, past = datetime.now(UTC), History.at(context, translation)
        if (previous := past.last_due()) and now < earliest_trigger(past.graph, previous):
            return SkipReason("Too soon after the previous run.")
        return _tick(context, translation, now, lambda _: context.last_sensor_start_time)

    return SensorDefinition(
        f"{job.name}_streams",
        job=job,
        evaluation_fn=evaluate,
        minimum_interval_seconds=poll_seconds,
        description="Runs the graph while its streams hold changes.",
        required_resource_keys=_resource_keys(translation),
    )


def retry_sensor(translation: Translation, job: JobDefinition) -> SensorDefinition:
    """Dagster's own run retries need an instance setting, and would not run the finalizer again."""

    def evaluate(context: SensorEvaluationContext, **_: object) -> list[RunRequest] | SkipReason:
        past = History.at(context, translation)
        past.unfinished()  # which gives up any that has died
        failed, tags = reversed(past.pending_retries(overdue=True)), {ORIGIN: "retry", **past.identity.tags}
        requests = [RunRequest(f"retry:{run}", tags=tags | {RETRY_OF: run}) for run in failed]
        return requests or SkipReason("No failed run has attempts left.")

    return SensorDefinition(
        f"{job.name}_{RETRY_SENSOR}",
        job=job,
        evaluation_fn=evaluate,
        minimum_interval_seconds=DAEMON_LOOP,
        default_status=DefaultSensorStatus.RUNNING,  # it starts nothing by itself
        description="TASK_AUTO_RETRY_ATTEMPTS.",
    )
