"""The connection to Snowflake, and what an op can do with it."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from dagster import AssetExecutionContext, Failure, OpExecutionContext, ResourceDependency

import flake_orch
from dagster_plugin.login import Login
from dagster_plugin.outcomes import shown
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.model import Context, Graph, Name
from flake_orch.runtime.attempt import Attempt, Outcome, State
from flake_orch.runtime.native import restored_handle, shown_handle, use_history_warehouse
from flake_orch.runtime.options import Options
from flake_orch.runtime.session import TaskSession, login_arguments
from flake_orch.runtime.step import TaskStep
from flake_orch.runtime.streams import have_data, listed, resolve
from flake_orch.sql.redaction import redact
from flake_orch.warehouse import native_run
from flake_orch.warehouse.show import account_time
from flake_orch.warehouse.streams import WARN_BEFORE, Health, describe_stream

RESOURCE_KEY = "snowflake_tasks"


class StreamHealth(NamedTuple):
    name: Name
    health: Health
    message: str
    stale_after: datetime | None


class SnowflakeTasksResource(Login):
    """Snowflake, by an entry of connections.toml, by connection fields, or through another resource."""

    wraps: ResourceDependency[object | None] = None  # type: ignore[assignment]

    def __init__(self, **fields: Any) -> None:
        beside = [key for key, value in fields.items() if value is not None and key != "wraps"]
        if fields.get("wraps") is not None and beside:
            raise FlakeOrchError(f"a wrapped resource logs in by itself, so {beside[0]!r} would be ignored")
        super().__init__(**fields)

    @property
    def _is_cm_resource(self) -> bool:
        """Dagster takes any resource that can nest others to need teardown, and then refuses a plain
        `build_sensor_context(resources=...)`. Should it rename this hook, tests would need a `with`."""
        return getattr(self.wraps, "_is_cm_resource", hasattr(self.wraps, "resource_fn"))

    def get_connection(self) -> AbstractContextManager[Any]:
        """A new session, which is closed afterwards."""
        return self.connect(Context())

    def connect(self, context: Context) -> AbstractContextManager[Any]:
        """A new session, logged in with the context where that is possible."""
        if self.wraps is not None:
            return _borrowed(self.wraps)
        import snowflake.connector

        fields = self.login_fields()
        if not fields.keys() & {"connection_name", "account"}:
            raise FlakeOrchError(f"{type(self).__name__} needs connection_name, account or wraps")
        return closing(snowflake.connector.connect(**fields | login_arguments(context), autocommit=True))

    def has_data(self, streams: str | Sequence[str]) -> bool:
        """Whether any of the streams holds changes."""
        return bool(self.streams_with_data(streams))

    def streams_with_data(self, streams: str | Sequence[str]) -> list[str]:
        """In one query, which needs no warehouse and consumes nothing."""
        names = listed(streams)
        with self.get_connection() as connection:
            found = have_data(TaskSession(connection), names)
        return [name for name, pending in zip(names, found, strict=True) if pending]

    def stream_health(self, stream: str, warn_before: timedelta = WARN_BEFORE) -> StreamHealth:
        """By the account's clock."""
        with self.get_connection() as connection:
            now = account_time(connection)
            return health_of(connection, resolve(connection, stream), now, warn_before)

    def run_body(self, sql: str, *, timeout: timedelta | None = None) -> Outcome:
        """Run a statement or block as a task's body runs, in the connection's schema. Raises if it fails."""
        limit = {"user_task_timeout_ms": timeout // timedelta(milliseconds=1)} if timeout else {}
        with self.get_connection() as connection:
            name = str(resolve(connection, "RUN_BODY"))
            task = flake_orch.task(name, sql, overlap_policy="ALLOW_ALL_OVERLAP", **limit)  # type: ignore[arg-type]
            attempt = Attempt(str(uuid.uuid4()), account_time(connection).isoformat())
            step = TaskStep(Graph((task,)), task, attempt, {}, Options())
            unused = [nullcontext(connection)]  # a step asks for a second only if it loses touch
            outcome = step.run(lambda where: unused.pop() if unused else self.connect(where))
        assert outcome
        if outcome.state is not State.SUCCEEDED:
            raise Failure(outcome.message, shown(outcome))
        return outcome

    def execute_task(
        self,
        context: OpExecutionContext | AssetExecutionContext,
        root: str,
        *,
        config: Mapping[str, Any] | None = None,
        timeout: timedelta | None = None,
        warehouse: str | None = None,
    ) -> native_run.RunStatus:
        """EXECUTE TASK, then wait for that very run, through its finalizer and retries. Raises if it fails.

        A timeout or a termination cancels the run. An op that is retried or re-executed after its process
        died finds the run again, rather than starting another. `warehouse` is for reading TASK_HISTORY.
        """
        instance, run_id = context.instance, context.run.run_id
        op = context.op_execution_context if isinstance(context, AssetExecutionContext) else context
        with self.get_connection() as connection:
            name = resolve(connection, root)
            use_history_warehouse(connection, name, warehouse)
            family = context.run.root_run_id or run_id
            tag = f"flake_orch/native/{uuid.uuid5(uuid.NAMESPACE_URL, f'{family}/{op.op_handle}/{name}')}"
            tagged = (instance.get_run_by_id(each) for each in (run_id, context.run.parent_run_id) if each)
            saved = next((run.tags[tag] for run in tagged if run and tag in run.tags), None)
            handle = restored_handle(json.loads(saved), config) if saved else None
            if handle and not op.retry_number:  # a person asks again, so a run that went wrong does not count
                earlier = native_run.poll_run(connection, handle)
                handle = None if earlier.done and not earlier.ok else handle
            handle = handle or native_run.prepare_run(connection, name, config)
            instance.add_run_tags(run_id, {tag: json.dumps(shown_handle(handle))})
            status = _follow(connection, handle, timeout)
            instance.add_run_tags(run_id, {tag: ""})
        report = redact("\n".join(status.describe()))
        if not status.ok:
            raise Failure(report if status.done else f"{report}\nIt took too long, and was cancelled.")
        context.log.info(report)
        return status


@dataclass(frozen=True)
class Account:
    """How ops, sensors and schedules reach Snowflake."""

    key: str = RESOURCE_KEY
    given: SnowflakeTasksResource | None = None  # for a test's context, which may hold no resources
    refusal: str | None = None

    def resource(self, context: Any) -> SnowflakeTasksResource:
        if self.refusal:
            raise Refused(self.refusal)
        found = (
            getattr(context.resources, self.key, None) if self.given else getattr(context.resources, self.key)
        )
        return as_resource(found or self.given)


def as_resource(resource: object) -> SnowflakeTasksResource:
    if isinstance(resource, SnowflakeTasksResource):
        return resource
    if not hasattr(resource, "get_connection") and not hasattr(resource, "config_schema"):
        raise FlakeOrchError(f"a {type(resource).__name__} is not a resource with get_connection()")
    return SnowflakeTasksResource(wraps=resource)


def health_of(connection: Any, name: Name, now: datetime, warn_before: timedelta) -> StreamHealth:
    live = describe_stream(connection, name)
    message = f"{name} {live.explain(now, warn_before)}"
    return StreamHealth(name, live.health(now, warn_before), message, live.stale_after)


@contextmanager
def _borrowed(resource: Any) -> Iterator[Any]:
    connection = None
    try:
        with resource.get_connection() as connection:
            yield connection
    except BaseException:
        if connection is not None:  # dagster-snowflake would leave it open, with its locks
            connection.close()
        raise


def _follow(connection: Any, handle: native_run.RunHandle, timeout: timedelta | None) -> native_run.RunStatus:
    try:
        handle = native_run.submit_run(connection, handle)
        status = native_run.wait_for_run(
            connection, handle, timeout=(timeout and timeout.total_seconds()) or None
        )
    except FlakeOrchError:  # the account is out of reach, which is no reason to stop the run
        raise
    except BaseException:
        with suppress(FlakeOrchError):
            native_run.cancel_run(connection, handle)
        raise
    if not status.done:
        native_run.cancel_run(connection, status.handle)
    return status
