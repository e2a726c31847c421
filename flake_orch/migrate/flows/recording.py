"""Run a user's function against a connection that only records, and notice whatever else it does."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import FrameType
from typing import Any, Self
from unittest.mock import patch

from flake_orch.migrate.flows.bodies import bound, statements, stream_condition
from flake_orch.migrate.flows.flow import FlowStep, context_of
from flake_orch.migrate.report import changed
from flake_orch.model import Context
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, fragile, readable, settled
from flake_orch.usercode.modules import is_users
from flake_orch.usercode.sandbox import refuse, watching
from flake_orch.usercode.stand_ins import Surroundings, Unset

_CHANGES_FILES = frozenset({"os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "shutil.rmtree"})
_CLOCKS = frozenset({"now", "utcnow", "today", "yesterday", "localtime", "gmtime"})
_MOST_STATEMENTS = 1000
_REVIEW = "this is what one run sent. Review it: another branch or an except clause would not show"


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
    caught: list[str] = field(default_factory=list)  # errors that our stand-ins may have caused
    last: Connection | None = None  # the session that sent the last statement
    commits: bool = True  # whether AUTOCOMMIT was on for it
    moved: bool = False  # whether that session has sent a USE
    reads_clock: bool = False

    def give(self, step: FlowStep) -> None:
        step.sql, step.context, step.autocommit = self.sql, self.context, self.autocommit
        step.set_session(self.parameters)
        step.reads_clock = self.reads_clock
        how = _REVIEW if self.sql or self.conditions else "it only writes to the log, which is left out"
        step.notes.append(changed("recorded", how))


_current: list[Recording] = []


def record(function: Callable[[], Any], has_data: bool = True) -> Recording:
    recording = Recording(has_data)
    with _watching(recording):
        try:
            result = function()
            recording.result = list(result) if inspect.isgenerator(result) else result
        except NotConvertible as error:
            recording.effects.append(str(error))
        except BaseException as error:  # Airflow defers and times out with these
            recording.effects.append(
                readable(f"it raised {type(error).__name__}: {' '.join(str(error).split())}")
            )
        if recording.last:
            recording.last.close()
    recording.effects += recording.caught
    recording.sql = list(map(settled, recording.sql))
    return recording


@contextmanager
def _watching(recording: Recording) -> Iterator[None]:
    _guard_files()

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and issubclass(argument[0], TypeError | AttributeError | NotConvertible):
            recording.caught.append(readable(f"it catches {argument[0].__name__}: {argument[1]}"))
        frame.f_trace_lines = False
        if not is_users(frame.f_code.co_filename, frame.f_globals.get("__name__", "")):
            return None
        recording.reads_clock |= not _CLOCKS.isdisjoint(frame.f_code.co_names)
        return trace

    with (
        patch.multiple("snowflake.connector", connect=Connection, SnowflakeConnection=Connection),
        patch("time.sleep", lambda _: refuse("to sleep")),
        fragile(),
        watching(lambda what: recording.effects.append(f"it needs {what}")),
    ):
        _current.append(recording)
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(None)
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

    def __format__(self, _: str) -> str:
        return str(self)

    def __getitem__(self, _: object) -> Self:
        return self

    __repr__ = __str__
    __getattr__ = __iter__ = __len__ = __bool__ = __eq__ = __lt__ = __gt__ = __int__ = _used


class Connection:
    """What one session sends."""

    def __init__(self, **settings: Any) -> None:
        self._recording = _current[-1]
        self._rows: list[tuple[bool]] | None = None
        # What a connection or the environment would have said is left to `--database` and its like.
        unset = [key for key in Context._fields if isinstance(settings.get(key), Unset)]
        for key in unset:
            Surroundings.current.notes[key, f"{Mark.read(settings[key]).label} is taken to be unset"] = None
        self._context = context_of({key: value for key, value in settings.items() if key not in unset})
        self._parameters = {
            key.upper(): value for key, value in (settings.get("session_parameters") or {}).items()
        }
        self._parameters |= {"TIMEZONE": settings["timezone"]} if settings.get("timezone") else {}
        commits = self._parameters.pop("AUTOCOMMIT", settings.get("autocommit"))
        self.commits, self._uncommitted = str(commits).upper() != "FALSE", False
        self._enter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.commit()

    def __getattr__(self, name: str) -> Any:
        return (
            Withheld() if name in ("rowcount", "sfqid", "description") else refuse(f"the connector's {name}")
        )

    def autocommit(self, on: bool) -> None:
        self.commit()
        self.commits = on

    def _enter(self) -> bool:
        """A task has one session, so the settings of the first statement stand. Whether these are they."""
        recording, own = self._recording, (self._context, self._parameters)
        if not recording.sql:
            recording.context, recording.parameters = own
            recording.autocommit = self.commits
        return own == (recording.context, recording.parameters)

    def cursor(self, *_: object, **__: object) -> _Cursor:
        return _Cursor(self)

    def close(self) -> None:
        self.rollback()

    def commit(self) -> None:
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def _end(self, statement: str) -> None:
        self._recording.sql += [statement] * self._uncommitted
        self._uncommitted = False

    def execute(self, sql: str, params: Any = None, **_: object) -> Self:
        recording, sql = self._recording, bound(str(sql), params)
        verbs, last = _verbs(sql), recording.last
        if not self._enter() or (recording.moved and last is not self and verbs[:1] != ["USE"]):
            refuse("sessions with different settings, where a task has one")
        if last and last is not self:
            last.close()
        condition = None if recording.sql else stream_condition(sql)
        self._rows = [(recording.has_data,)] if condition else None
        if condition:
            recording.conditions.append(condition)
        else:
            if recording.sql and recording.commits != self.commits:
                recording.sql.append(f"ALTER SESSION SET AUTOCOMMIT = {self.commits}")
            recording.sql.append(sql)
            recording.last, recording.commits = self, self.commits
            recording.moved |= "USE" in verbs
            for verb in verbs:
                opens = verb in ("BEGIN", "START") or not self.commits
                self._uncommitted = (self._uncommitted or opens) and verb not in ("COMMIT", "ROLLBACK")
        if len(recording.sql) + len(recording.conditions) > _MOST_STATEMENTS:
            refuse(f"more than {_MOST_STATEMENTS} statements")
        return self

    def executemany(self, sql: str, seqparams: Any, **_: object) -> Self:
        for params in seqparams:
            self.execute(sql, params)
        return self

    def execute_string(self, sql: str, **_: object) -> list[Self]:
        return [self.execute(sql)]

    def fetchall(self) -> Any:
        return self._rows or Withheld()

    def fetchone(self) -> Any:
        return self._rows[0] if self._rows else Withheld()


class _Cursor:
    """Closing it leaves the session's transaction open."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = close


def _verbs(sql: str) -> list[str]:
    return [header.verb for header, _ in statements(FlowStep("", sql=[MARK.sub("x", settled(sql))]))]
