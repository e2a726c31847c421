"""`recover`: make a stale or broken stream readable again, and say what cannot be brought back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from flake_orch.errors import Refused
from flake_orch.model import Context, Name, Project, Stream, StreamMode
from flake_orch.sql.references import References, Resolver
from flake_orch.sql.syntax.render import render_stream
from flake_orch.warehouse.connection import Connection, WarehouseError, query
from flake_orch.warehouse.history import SUCCEEDED, task_history, timestamp_sql
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import Scope, account_time
from flake_orch.warehouse.streams import list_streams, pending_sql

_NO_WAREHOUSE = 606


@dataclass(frozen=True)
class Recovery:
    stream: str
    method: str  # none, time-travel or redelivery
    explanation: str
    sql: str | None = None
    role: str | None = None
    lost: tuple[str, ...] = ()
    refusal: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> Iterator[str]:
        yield f"{self.stream}: {self.explanation}"
        yield from (f"    {each};" for each in [self.sql] if each)
        yield from (f"cannot be brought back: {each}" for each in self.lost)
        yield from (f"refused: {each}" for each in [self.refusal] if each)


def plan_recovery(
    connection: Connection, project: Project, name: str, harm: Callable[[Stream], str | None]
) -> Recovery:
    """Reads only. `harm` says why the consumers cannot take a change twice, or None if they can."""
    stream = replace(project.stream(name), at=None, show_initial_rows=False)
    live = list_streams(connection, Scope.of(stream.name)).get(stream.name)  # None if it was dropped
    label, owner, resolver = str(stream.name), live.owner if live else stream.owner, Resolver(project.whole)
    if live and _count(connection, pending_sql(stream.name)) is not None:
        sound = live.health(account_time(connection)) == "ok"
        return Recovery(label, "none", "it can be read" + ", so run its consumer now" * (not sound))
    staged = stream.source_type == "STAGE"
    if not staged and _count(connection, f"SELECT COUNT(*) FROM {stream.source} WHERE FALSE") is None:
        refusal = f"bring {stream.source} back first: UNDROP it if it is retained, or else apply the files"
        return Recovery(label, "none", "its source is gone", refusal=refusal)

    run = None if staged else _last_consumption(connection, project, resolver, stream)
    tables = [each for each in resolver.sources([stream.name]) if each not in resolver.views]
    if run and None not in [_changes(connection, each, run[0]) for each in tables]:
        exact = run[2] and not any(_changes(connection, each, run[0], run[1]) for each in tables)
        doubt = None if exact else harm(stream)
        return Recovery(
            label,
            "time-travel",
            f"Time Travel holds every change since it was last consumed, at {run[0]:%Y-%m-%d %H:%M} UTC",
            _replacement(replace(stream, at=f"AT (TIMESTAMP => {timestamp_sql(run[0])})")),
            owner,
            refusal=doubt and _way_out("some of them may have been delivered already", doubt),
        )
    lost = ["rows that were deleted since its last consumption; their copies stay in the targets"]
    lost = lost if stream.mode is StreamMode.DEFAULT else []
    doubt = "a stream on a stage cannot give its files again" if staged else harm(stream)
    return Recovery(
        label,
        "redelivery",
        f"Time Travel does not reach its offset, so every row of {stream.source} is delivered again",
        _replacement(replace(stream, show_initial_rows=not staged)),
        owner,
        (*lost, "rows and values that have come and gone in the source since then"),
        doubt and _way_out("its consumers would get rows that they already have", doubt),
    )


def recover(connection: Connection, recovery: Recovery) -> None:
    if recovery.refusal:
        raise Refused(recovery.refusal)
    if recovery.sql:
        with Session(connection) as session:
            session.run(recovery.sql, Context(role=recovery.role))


def _way_out(risk: str, doubt: str) -> str:
    cure = "Make the consumer a MERGE on a key, or empty its targets and run that statement yourself"
    return f"{risk}, and {doubt}. {cure}"


def _replacement(stream: Stream) -> str:
    head, on, rest = render_stream(stream, "CREATE OR REPLACE STREAM").partition(
        f" ON {stream.source_type} {stream.source}"
    )
    return f"{head} COPY GRANTS{on}{rest}"


def _count(connection: Connection, sql: str) -> int | None:
    """None if the account refuses the query for what it reads."""
    try:
        return int(*query(connection, sql)[0].values())
    except WarehouseError as error:
        if not error.rejected or error.errno == _NO_WAREHOUSE:
            raise
        return None


def _changes(
    connection: Connection, table: Name, since: datetime, until: datetime | None = None
) -> int | None:
    end = f" END (TIMESTAMP => {timestamp_sql(until)})" if until else ""
    changes = f"CHANGES (INFORMATION => DEFAULT) AT (TIMESTAMP => {timestamp_sql(since)}){end}"
    return _count(connection, f"SELECT COUNT(*) FROM {table} {changes}")


def _always_consumes(found: References, stream: Name) -> bool:
    """In each run that succeeds. One may also succeed by rolling back."""
    undone = {step.transaction for step in found.steps if step.header.verb == "ROLLBACK"} - {None}
    return any(
        step.consumes and stream in step.streams and not step.branch and step.transaction not in undone
        for step in found.steps
    )


def _last_consumption(
    connection: Connection, project: Project, resolver: Resolver, stream: Stream
) -> tuple[datetime, datetime, bool] | None:
    """The start and end of the last run that surely consumed it, and whether no later one may have."""
    steps = {task.name: resolver.task(task) for task in project.tasks}
    steps = {name: found for name, found in steps.items() if stream.name in found.consumed or found.unseen}
    sure = {name for name, found in steps.items() if _always_consumes(found, stream.name)}
    history = (row for scope in {Scope.of(name) for name in steps} for row in task_history(connection, scope))
    runs = sorted(
        (row.started, row.completed or row.started, row.task, row.state)
        for row in history
        if row.task in steps and row.started and row.query_id
    )
    for index, (start, end, task, state) in reversed(list(enumerate(runs))):
        if task in sure and state == SUCCEEDED:
            # A body of one statement that failed has consumed nothing.
            later = runs[index + 1 :]
            return (
                start,
                end,
                all(
                    each != SUCCEEDED and len(steps[name].steps) == 1 and not steps[name].unseen
                    for *_, name, each in later
                ),
            )
    return None
