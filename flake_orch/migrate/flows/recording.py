"""Run a user's function against a connection that only records, and notice whatever else it does."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self
from unittest.mock import patch

from flake_orch.migrate.flows.bodies import bound, stream_condition
from flake_orch.migrate.flows.flow import context_of
from flake_orch.model import Context
from flake_orch.usercode.marks import Mark, NotConvertible, readable
from flake_orch.usercode.sandbox import refuse, watching

_CHANGES_FILES = frozenset({"os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "shutil.rmtree"})
_MOST_STATEMENTS = 1000


@dataclass
class Recording:
    has_data: bool = True  # the answer to any question about streams
    sql: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # the questions about streams
    effects: list[str] = field(default_factory=list)  # each a reason why the SQL is not the whole story
    context: Context = field(default_factory=Context)
    autocommit: bool = True
    parameters: dict[str, Any] = field(default_factory=dict)  # of the session
    result: Any = None


_current: list[Recording] = []


def record(function: Callable[[], Any], has_data: bool = True) -> Recording:
    recording = Recording(has_data)
    with _watching(recording):
        try:
            result = function()
            recording.result = list(result) if inspect.isgenerator(result) else result
        except NotConvertible as error:
            recording.effects.append(str(error))
        except (Exception, SystemExit) as error:
            recording.effects.append(readable(f"it raised {type(error).__name__}: {error}"))
    return recording


@contextmanager
def _watching(recording: Recording) -> Iterator[None]:
    _guard_files()
    with (
        patch.multiple("snowflake.connector", connect=Connection, SnowflakeConnection=Connection),
        patch("time.sleep", lambda _: refuse("to sleep")),
        watching(lambda what: recording.effects.append(f"it needs {what}")),
    ):
        _current.append(recording)
        try:
            yield
        finally:
            _current.pop()


@cache
def _guard_files() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        writes = (
            event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        )
        if _current and (writes or event in _CHANGES_FILES):
            refuse("to write files")

    sys.addaudithook(audit)


class Withheld:
    """A value that is not there. It may be passed around, but not looked at."""

    def __init__(self, what: str = "the result of its SQL") -> None:
        self._what = what

    def _used(self, *_: object) -> Any:
        return refuse(self._what)

    def __str__(self) -> str:
        return str(Mark(self._what))

    __getattr__ = __getitem__ = __iter__ = __len__ = __bool__ = __eq__ = __lt__ = __gt__ = __int__ = _used


class Connection:
    """Serves as its own cursor."""

    def __init__(self, **settings: Any) -> None:
        self._recording = _current[-1]
        self._rows: list[tuple[bool]] | None = None
        self._context = context_of(settings)
        self._parameters = {
            key.upper(): value for key, value in (settings.get("session_parameters") or {}).items()
        }
        self._parameters |= {"TIMEZONE": settings["timezone"]} if settings.get("timezone") else {}
        commits = self._parameters.pop("AUTOCOMMIT", settings.get("autocommit"))
        self.autocommit(str(commits).upper() != "FALSE")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return (
            Withheld() if name in ("rowcount", "sfqid", "description") else refuse(f"the connector's {name}")
        )

    def autocommit(self, on: bool) -> None:
        self._autocommit = on
        self._enter()

    def _enter(self) -> bool:
        """A task has one session, so the settings of the first statement stand. Whether these are they."""
        recording, own = self._recording, (self._context, self._autocommit, self._parameters)
        if not recording.sql:
            recording.context, recording.autocommit, recording.parameters = own
        return own == (recording.context, recording.autocommit, recording.parameters)

    def cursor(self, *_: object) -> Self:
        return self

    def close(self) -> None:
        pass

    def commit(self) -> None:
        sent = self._recording.sql
        if not self._autocommit or any(each.lstrip().upper().startswith("BEGIN") for each in sent):
            sent.append("COMMIT")

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    def execute(self, sql: str, params: Any = None, **_: object) -> Self:
        recording, sql = self._recording, bound(str(sql), params)
        if not self._enter():
            refuse("sessions with different settings, where a task has one")
        condition = None if recording.sql else stream_condition(sql)
        (recording.conditions if condition else recording.sql).append(condition or sql)
        self._rows = [(recording.has_data,)] if condition else None
        if len(recording.sql) + len(recording.conditions) > _MOST_STATEMENTS:
            refuse(f"more than {_MOST_STATEMENTS} statements")
        return self

    def execute_string(self, sql: str, **_: object) -> list[Self]:
        return [self.execute(sql)]

    def fetchall(self) -> Any:
        return self._rows or Withheld()

    def fetchone(self) -> Any:
        return self._rows[0] if self._rows else Withheld()
