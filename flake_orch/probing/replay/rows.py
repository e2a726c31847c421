"""TASK_HISTORY, from a connection or from a CSV file as Snowsight saves it."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.harness.scenarios.sheets import read_sheet
from flake_orch.model import Name, Project
from flake_orch.warehouse.connection import Connection
from flake_orch.warehouse.history import (
    CANCELLED,
    EXECUTING,
    FAILED,
    MANUAL,
    SCHEDULED,
    SKIPPED,
    SUCCEEDED,
    TaskRun,
    task_history,
)
from flake_orch.warehouse.show import Scope, account_time

MAX_HOURS = 167  # M-HIST-2
AUTOMATIC_RETRY, MANUAL_RETRY = "AUTOMATIC RETRY", "MANUAL RETRY"
_STATES = (SCHEDULED, EXECUTING, SUCCEEDED, FAILED, "FAILED_AND_AUTO_SUSPENDED", SKIPPED, CANCELLED)
_ORIGINS = ("SCHEDULE", "TRIGGER", MANUAL, AUTOMATIC_RETRY, MANUAL_RETRY)
_NEEDED = (
    "NAME STATE SCHEDULED_TIME QUERY_START_TIME COMPLETED_TIME SCHEDULED_FROM ATTEMPT_NUMBER "
    "GRAPH_RUN_GROUP_ID"
)


def read_account(connection: Connection, project: Project, hours: float) -> list[TaskRun]:
    if hours > MAX_HOURS:
        raise FlakeOrchError(
            f"an account keeps {MAX_HOURS} hours; for more, export ACCOUNT_USAGE.TASK_HISTORY"
        )
    since = account_time(connection) - timedelta(hours=hours)
    scopes = dict.fromkeys(Scope.of(graph.root.name) for graph in project.graphs)
    return [row for scope in scopes for row in task_history(connection, scope, since=since)]


def read_csv(file: Path, project: Project, zone: tzinfo | None = None) -> list[TaskRun]:
    """`zone` is for times that have no offset. Other tasks' rows keep names that the project lacks."""
    sheet = read_sheet(file)
    columns = ["_".join(each.upper().split()) for each in sheet.columns]
    if absent := [each for each in _NEEDED.split() if columns.count(each) != 1]:
        problem = f"the header must name {', '.join(absent)} once; export SELECT * of TASK_HISTORY"
        raise FlakeOrchError(problem, sheet.source)
    by_bare_name: dict[str, list[Name]] = defaultdict(list)
    for task in project.tasks:
        by_bare_name[_bare(task.name.name)].append(task.name)
    found = []
    for line, cells in zip(sheet.lines, sheet.rows, strict=True):
        row = _Row(dict(zip(columns, cells, strict=True)), Source(str(file), line), zone)
        found.append(row.run(row.name(by_bare_name[_bare(row.required("NAME"))], project.assumed_database)))
    return list(dict.fromkeys(found))  # two exports may have been pasted together


def _bare(part: str) -> str:
    """Without what an editor or a slip of the hand may have added."""
    return unicodedata.normalize("NFKC", part).upper().strip(" .,;:'\"")


class _Row:
    def __init__(self, cells: dict[str, str | None], source: Source, zone: tzinfo | None) -> None:
        self.cells, self.source, self.zone = cells, source, zone

    def text(self, column: str) -> str | None:
        text = " ".join((self.cells.get(column) or "").split())
        return None if text.upper() in ("", "NULL") else text

    def error(self, column: str, problem: str) -> FlakeOrchError:
        return FlakeOrchError(f"{column} is {self.text(column) or 'empty'!r}, {problem}", self.source)

    def required(self, column: str) -> str:
        if not (text := self.text(column)):
            raise FlakeOrchError(f"{column} is empty in this row", self.source)
        return text

    def choice(self, column: str, allowed: tuple[str, ...]) -> str:
        spelt = {each.replace("_", " "): each for each in allowed}  # M-HIST-5
        if not (found := spelt.get(self.required(column).upper().replace("_", " "))):
            raise self.error(column, f"and not one of {', '.join(allowed)}")
        return found

    def time(self, column: str) -> datetime | None:
        if not (text := self.text(column)):
            return None
        day, _, clock = (
            text.replace("T", " ", 1).partition(" ") if text[10:11] == "T" else text.partition(" ")
        )
        try:
            found = datetime.fromisoformat(f"{day}T{clock.replace(' ', '').replace('UTC', 'Z')}")
        except ValueError:
            found = None
        if not found or clock.count(":") < 2 or not 1970 < found.year < 2200:
            raise self.error(column, "and not a time such as 2027-03-01 09:30:00.000 -0800")
        if not found.tzinfo:
            if not self.zone:
                raise self.error(column, "which has no offset; name its zone with --timezone")
            found = found.replace(tzinfo=self.zone)
            if found.utcoffset() != found.replace(fold=1).utcoffset():
                raise self.error(
                    column, "which the change of clocks makes ambiguous; export it with its offset"
                )
        return found.astimezone(UTC)

    def name(self, candidates: list[Name], anywhere: bool) -> Name:
        """`anywhere`: the files name no database, so the history's cannot be compared with theirs."""
        written = [self.text(each) for each in ("DATABASE_NAME", "SCHEMA_NAME", "NAME")]
        given = [None, None, written[2]] if anywhere else written
        for same in (str.__eq__, lambda a, b: a.upper() == b.upper()):
            fitting = [
                n for n in candidates if all(not a or same(a, b) for a, b in zip(given, n, strict=True))
            ]
            if len(fitting) > 1:
                raise self.error("NAME", "which several tasks have; export DATABASE_NAME and SCHEMA_NAME too")
            if fitting:
                return fitting[0]
        if near := [
            n for n in candidates if all(not a or _bare(a) == _bare(b) for a, b in zip(given, n, strict=True))
        ]:
            raise FlakeOrchError(
                f"{'.'.join(filter(None, written))!r} is almost, but not quite, {near[0]}", self.source
            )
        return Name(*(each or "?" for each in written))

    def run(self, task: Name) -> TaskRun:
        state = self.choice("STATE", _STATES)
        self.required("SCHEDULED_TIME")
        if state.startswith((SUCCEEDED, FAILED)):
            self.required("COMPLETED_TIME")
        scheduled, started, completed = map(
            self.time, ("SCHEDULED_TIME", "QUERY_START_TIME", "COMPLETED_TIME")
        )
        assert scheduled
        if started and completed and completed < started:
            raise self.error("COMPLETED_TIME", "which is before QUERY_START_TIME")
        try:
            attempt = float(self.text("ATTEMPT_NUMBER") or 1)
        except ValueError:
            attempt = 0
        if attempt not in range(1, 1000):
            raise self.error("ATTEMPT_NUMBER", "and not a whole number from 1")
        return TaskRun(
            task,
            FAILED if state.startswith(FAILED) else state,
            scheduled,
            started,
            completed,
            int(attempt),
            group_id=self.required("GRAPH_RUN_GROUP_ID").lower()
            if state != SCHEDULED
            else self.text("GRAPH_RUN_GROUP_ID"),
            root_id=None,
            origin=self.choice("SCHEDULED_FROM", _ORIGINS),
            error_code=None,
            error_message=None,
            return_value=self.cells.get("RETURN_VALUE"),
            query_id=None,
            config=None,
        )
