"""Scenarios as YAML. Every mistake is reported with its line."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from flake_orch.emulator.objects.stages.files import read_file
from flake_orch.errors import FlakeOrchError, SqlError
from flake_orch.files.paths import MAX_SETTINGS_BYTES, read_text
from flake_orch.files.yaml_files import Document
from flake_orch.harness.scenario import (
    DEFAULT_START,
    MAX_TICKS,
    Behaviour,
    Control,
    Event,
    Expectation,
    Put,
    Scenario,
    Sql,
    span,
)
from flake_orch.model import Project, Task
from flake_orch.sql.syntax.split import split

MAX_DURATION = 3660 * 86_400
MAX_EVENTS = 100_000
_SPELLINGS = {
    0.001: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86_400: "d day days",
    604_800: "w week weeks",
}
_UNITS = {unit: size for size, units in _SPELLINGS.items() for unit in units.split()}
_PIECE = re.compile(r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*([a-z]+)\s*")


def _seconds(value: object) -> float:
    text = str(value).lower()
    pieces = _PIECE.findall(text)
    if text == "0":
        return 0
    if not pieces or _PIECE.sub("", text) or any(unit not in _UNITS for _, unit in pieces):
        raise ValueError("expected a duration with a unit, such as 30s, 5m, 1h30m or 2d")
    if (seconds := sum(float(count) * _UNITS[unit] for count, unit in pieces)) > MAX_DURATION:
        raise ValueError(f"the limit is {span(MAX_DURATION)}")
    return round(seconds, 3)


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


def _instant(value: object) -> object:
    return datetime.combine(value, time()) if type(value) is date else value


def _execution(value: object) -> object:
    text = str(value).lower()
    if not re.fullmatch(r"always|[1-9][0-9]{0,17}", text):
        raise ValueError("expected the numbers of executions, counting from 1, or `always`")
    return text if text == "always" else int(text)


def _acts_on_tasks(sql: str) -> bool:
    with suppress(SqlError):  # running it will report that
        for cursor in split(sql):
            if cursor.peek().key in ("EXECUTE", "ALTER", "DROP") and cursor.peek(1).key == "TASK":
                return True
    return False


Duration = Annotated[float, BeforeValidator(_seconds)]
Execution = Annotated[int | Literal["always"], BeforeValidator(_execution)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Put(_Strict):
    file: str
    stage: str


class _Event(_Strict):
    at: Duration
    every: Annotated[Duration, Field(gt=0)] | None = None
    sql: str | None = None
    put: _Put | None = None
    execute: str | None = None
    config: dict[str, Any] | None = None
    suspend: str | None = None
    resume: str | None = None


class _Behaviour(_Strict):
    takes: Annotated[list[Duration], BeforeValidator(_listed), Field(min_length=1)] = [1]
    fails: Annotated[list[Execution], BeforeValidator(_listed)] = []


class _Expectation(_Strict):
    sql: str
    rows: list[Annotated[list[Any], BeforeValidator(lambda row: row if isinstance(row, list) else [row])]]


class _File(_Strict):
    name: str | None = None
    start: Annotated[datetime, BeforeValidator(_instant)] = DEFAULT_START
    duration: Duration
    events: Annotated[list[_Event], BeforeValidator(_listed)] = []
    tasks: Annotated[dict[str, _Behaviour], BeforeValidator(lambda value: value or {})] = {}
    expect: Annotated[list[_Expectation], BeforeValidator(_listed)] = []


_MODELS: dict[str | int, type[_Strict]] = {
    "events": _Event,
    "tasks": _Behaviour,
    "expect": _Expectation,
}


def read_scenario(path: str | Path, project: Project) -> Scenario:
    return _Reader(Path(path), project).scenario()


class _Reader:
    def __init__(self, path: Path, project: Project) -> None:
        self.path, self.project = path, project
        document = Document(read_text(path, MAX_SETTINGS_BYTES), path, as_written=True)
        self.data, self.source = document.data, document.source

    def _validated(self) -> _File:
        try:
            return _File.model_validate(self.data)
        except ValidationError as error:
            # A misspelt key also leaves a required one missing: name the cause.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            path = first["loc"]
            key = next(
                (step for step in reversed(path) if isinstance(step, str) and step.isidentifier()),
                "the scenario",
            )
            message = f"{key}: {first['msg'].removeprefix('Value error, ')}"
            if first["type"] == "extra_forbidden":
                model = (
                    _Put
                    if path[::2] == ("events", "put") and path[3:]
                    else _MODELS[path[0]]
                    if path[1:]
                    else _File
                )
                close = difflib.get_close_matches(str(path[-1]).lower(), model.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"expected {', '.join(model.model_fields)}"
                if first["input"] is None and not close:  # what follows a comma inside braces
                    hint = "if it belongs to the value before it, put that in quotes"
                message = f"unknown key {path[-1]!r}; {hint}"
            elif first["type"] == "missing":
                message = f"{key!r} is missing"
            elif first["type"] == "model_type":
                message = f"{key}: expected keys and values"
            raise FlakeOrchError(message, self.source(*path)) from None

    def scenario(self) -> Scenario:
        file = self._validated()
        start = file.start if file.start.tzinfo else file.start.replace(tzinfo=UTC)  # as YAML defines it
        if not 1970 < start.year < 2200:
            raise FlakeOrchError("start must lie between 1971 and 2199", self.source("start"))
        self._limit_ticks(start, file.duration)
        each_event = (
            found for pair in enumerate(file.events) for found in self._events(*pair, file.duration)
        )
        events = list(itertools.islice(each_event, MAX_EVENTS + 1))
        if len(events) > MAX_EVENTS:
            raise FlakeOrchError(f"a scenario may have at most {MAX_EVENTS:,} events", events[-1].source)
        tasks = {}
        for name, given in file.tasks.items():
            numbers = frozenset(each for each in given.fails if isinstance(each, int))
            behaviour = Behaviour(tuple(given.takes), "always" if "always" in given.fails else numbers)
            if (task := self._task(name, "tasks", name).name) in tasks:
                raise FlakeOrchError(f"task {task} is given twice", self.source("tasks", name))
            tasks[task] = behaviour
        expect = [
            Expectation(each.sql, each.rows, self.source("expect", i)) for i, each in enumerate(file.expect)
        ]
        events.sort(key=lambda event: event.at)
        return Scenario(
            file.name or self.path.stem,
            file.duration,
            start.astimezone(UTC),
            tuple(events),
            tasks,
            tuple(expect),
        )

    def _limit_ticks(self, start: datetime, duration: float) -> None:
        """Estimated from each schedule's first ticks, so that a refusal is quick."""
        total = 0.0
        for schedule in filter(None, (graph.root.schedule for graph in self.project.graphs)):
            end = start + timedelta(seconds=duration)
            sample = list(itertools.islice(itertools.takewhile(end.__ge__, schedule.ticks(start)), 2000))
            total += (
                len(sample) if len(sample) < 2000 else 2000 * duration / (sample[-1] - start).total_seconds()
            )
        if total > MAX_TICKS:
            message = f"this duration holds about {total:,.0f} ticks, and the limit is {MAX_TICKS:,}"
            raise FlakeOrchError(message, self.source("duration"))

    def _task(self, name: str, *path: str | int) -> Task:
        try:
            return self.project.task(name)
        except FlakeOrchError as error:
            raise FlakeOrchError(error.message, self.source(*path)) from None

    def _events(self, index: int, event: _Event, duration: float) -> Iterator[Event]:
        source = self.source("events", index)
        given = [
            key for key in ("sql", "put", "execute", "suspend", "resume") if getattr(event, key) is not None
        ]
        if len(given) != 1:
            raise FlakeOrchError(
                "an event needs exactly one of sql, put, execute, suspend and resume", source
            )
        if event.config is not None and not event.execute:
            raise FlakeOrchError("config goes only with execute", source)
        if event.at > duration:
            raise FlakeOrchError(
                f"at {span(event.at)} is after the scenario's end at {span(duration)}", source
            )
        action: Sql | Put | Control
        if event.sql is not None:
            if _acts_on_tasks(event.sql):
                message = "SQL would act on the native task on every backend; use execute, suspend or resume"
                raise FlakeOrchError(message, source)
            action = Sql(event.sql)
        elif event.put:
            file = self.path.parent / event.put.file.replace("\\", "/")
            if not file.is_file():
                raise FlakeOrchError(f"there is no file {file}", source)
            try:
                action = Put(event.put.stage, file.name, read_file(file))
            except SqlError as error:
                raise FlakeOrchError(error.message, source) from None
        else:
            verb: Any = given[0]
            task = self._task(getattr(event, verb), "events", index)
            if not task.is_root:
                raise FlakeOrchError(f"{verb} takes a root task, and {task.name} is not one", source)
            action = Control(verb, task.name, event.config)
        repeats = int((duration - event.at) / event.every + 1e-9) if event.every else 0
        for repeat in range(repeats + 1):
            yield Event(round(event.at + repeat * (event.every or 0), 3), action, source)


def scenario_text(scenario: Scenario) -> str:
    """A generated scenario as a file that replays it."""
    events = []
    for at, action, _ in scenario.events:
        assert not isinstance(action, Put), "generated scenarios stage no files"
        what: dict[str, str] = (
            {"sql": action.text} if isinstance(action, Sql) else {action.verb: str(action.root)}
        )
        events.append({"at": span(at), **what})
    tasks = {
        str(name): {
            "takes": [span(each) for each in given.takes],
            "fails": "always" if given.fails == "always" else sorted(given.fails),
        }
        for name, given in scenario.tasks.items()
    }
    data = {"start": scenario.start, "duration": span(scenario.duration), "events": events, "tasks": tasks}
    return yaml.safe_dump(data, sort_keys=False, default_flow_style=None, width=200, allow_unicode=True)
