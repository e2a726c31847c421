"""The keys of a scenario file, and what each takes."""

from __future__ import annotations

import difflib
import re
from datetime import date, datetime, time
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from flake_orch.errors import FlakeOrchError
from flake_orch.files.yaml_files import Document
from flake_orch.harness.scenario import DEFAULT_START, span

MAX_DURATION = 3660 * 86_400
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


Duration = Annotated[float, BeforeValidator(_seconds)]
Execution = Annotated[int | Literal["always"], BeforeValidator(_execution)]
State = Annotated[
    Literal["SUCCEEDED", "FAILED", "SKIPPED", "CANCELLED"], BeforeValidator(lambda v: str(v).upper())
]
Row = Annotated[list[Any], BeforeValidator(lambda row: row if isinstance(row, list) else [row])]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class PutKeys(_Strict):
    stage: str
    file: str | None = None
    name: str | None = None
    text: str | None = None
    base64: Base64Bytes | None = None


class LoadKeys(_Strict):
    file: str
    table: str


class EventKeys(_Strict):
    at: Duration | None = None
    every: Annotated[Duration, Field(gt=0)] | None = None
    sql: str | None = None
    put: PutKeys | None = None
    load: LoadKeys | None = None
    execute: str | None = None
    config: dict[str, Any] | None = None
    suspend: str | None = None
    resume: str | None = None
    during: str | None = None
    before: Annotated[int, Field(ge=1)] | None = None
    inside: Annotated[int, Field(ge=1)] | None = None
    wait: Duration = 0
    fail: bool = False


class BehaviourKeys(_Strict):
    takes: Annotated[list[Duration], BeforeValidator(_listed), Field(min_length=1)] = [1]
    fails: Annotated[list[Execution], BeforeValidator(_listed)] = []


class ExpectKeys(_Strict):
    at: Duration | None = None
    sql: str | None = None
    rows: list[Row] | None = None
    file: str | None = None
    task: str | None = None
    states: Annotated[list[State], BeforeValidator(_listed)] | None = None


class FileKeys(_Strict):
    name: str | None = None
    start: Annotated[datetime, BeforeValidator(_instant)] = DEFAULT_START
    duration: Duration
    events: Annotated[list[EventKeys], BeforeValidator(_listed)] = []
    tasks: Annotated[dict[str, BehaviourKeys], BeforeValidator(lambda value: value or {})] = {}
    expect: Annotated[list[ExpectKeys], BeforeValidator(_listed)] = []


# By the keys that lead to them, without the names and numbers between.
_MODELS: dict[tuple[str | int, ...], type[_Strict]] = {
    (): FileKeys,
    ("events",): EventKeys,
    ("events", "put"): PutKeys,
    ("events", "load"): LoadKeys,
    ("tasks",): BehaviourKeys,
    ("expect",): ExpectKeys,
}


def validated(document: Document) -> FileKeys:
    try:
        return FileKeys.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key also leaves a required one missing: name the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        path = first["loc"]
        key = next(
            (step for step in reversed(path) if isinstance(step, str) and step.isidentifier()), "the scenario"
        )
        message = f"{key}: {first['msg'].removeprefix('Value error, ')}"
        if first["type"] == "extra_forbidden":
            known = _MODELS[path[:-1:2]].model_fields
            close = difflib.get_close_matches(str(path[-1]).lower(), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"expected {', '.join(known)}"
            if first["input"] is None and not close:  # what follows a comma inside braces
                hint = "if it belongs to the value before it, put that in quotes"
            message = f"unknown key {path[-1]!r}; {hint}"
        elif first["type"] == "missing":
            message = f"{key!r} is missing"
        elif first["type"] == "model_type":
            message = f"{key}: expected keys and values"
        raise FlakeOrchError(message, document.source(*path)) from None
