"""Run a user's function against a connection that only records, and notice whatever else it does."""

from __future__ import annotations

import _strptime  # type: ignore[import-not-found]
import dis
import logging
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from importlib.util import find_spec
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any, NamedTuple
from unittest.mock import patch

from flake_orch.migrate.flows import dates
from flake_orch.migrate.flows.clock import undated
from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.recording import values
from flake_orch.migrate.recording.connection import Connection, Run, Session, runs
from flake_orch.migrate.recording.paths import RAISES, RETURNS, UNLIKELY, End, Explorer, Node, Path, Send
from flake_orch.migrate.recording.scripting import Writer
from flake_orch.migrate.report import changed
from flake_orch.model import Context
from flake_orch.usercode import looks
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, fragile, readable
from flake_orch.usercode.modules import is_users
from flake_orch.usercode.sandbox import refuse, watching

_CHANGES_FILES = frozenset({"os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "shutil.rmtree"})
_LOOKS_AT_FILES = frozenset(
    {"os", "genericpath", "posixpath", "glob", "pathlib", "pathlib._local", "pathlib._abc", __name__}
)
_UNSTEADY = frozenset({"now", "utcnow", "today", "yesterday", "localtime", "gmtime", "random"})
_TIMERS = _UNSTEADY | {"time", "monotonic", "perf_counter"}
_KNOWN_LIBRARIES = (
    "airflow",
    "dagster",
    "snowflake",
    "flake_orch",
    "pendulum",
    "dateutil",
    "pytz",
    "jinja2",
    "yaml",
    "structlog",
)
_SLOW = timedelta(days=1, hours=1, minutes=1, seconds=1)
_ROUTINE = (StopIteration, GeneratorExit, values.Fails)


class Outcome(NamedTuple):
    """What a function that is recorded returns."""

    value: Any = None
    skipped: frozenset[str] = frozenset()  # the later steps that do not run


@dataclass
class Recording:
    program: list[Node] = field(default_factory=list)
    sends: bool = False
    conditions: list[str] = field(default_factory=list)  # its opening questions about streams
    settings: tuple[Context, dict[str, Any]] = field(default_factory=lambda: (Context(), {}))
    results: list[Any] = field(default_factory=list)  # one for each way in which it returns
    skips: set[frozenset[str]] = field(default_factory=set)  # the later steps, likewise
    reads_clock: bool = False
    libraries: set[str] = field(default_factory=set)  # which may write or connect unseen, in native code

    def give(self, step: FlowStep) -> None:
        if libraries := ", ".join(sorted(self.libraries)):
            if not self.sends:
                raise NotConvertible(f"it sends no SQL, and works with {libraries}")
            step.notes.append(changed("libraries", f"whatever it does with {libraries} is left out"))
        Writer(self.program, step, self.skips)
        step.context, step.reads_clock = self.settings[0], self.reads_clock
        step.set_session(self.settings[1])
        how = "it was run with each statement failing and with different results. Review what it sent"
        if not (self.sends or self.conditions):
            how = "it sends no SQL, and what it writes to the log is left out"
        step.notes.append(changed("recorded", how))
        lines = [text for _, text in step.layout if text]
        if any(text.startswith("EXCEPTION") for text in lines):
            how = "they are exception handlers, which do not run after a timeout or a cancellation"
            step.notes.append(changed("except and finally", how))
        if step.skips:
            step.pinned = True
            step.notes.append(changed("branch", "its return value tells the steps below it whether to run"))
        if not lines:
            step.layout = []


def record_step(function: Callable[[], Outcome], step: FlowStep, below: set[str]) -> Recording:
    """A step that does nothing unless streams have data, and nor do those `below` it, gets a WHEN."""
    run = record(function)
    if run.conditions:
        if len(run.conditions) == 1 and _stops_without_data(function, below):
            step.when, step.pinned = run.conditions[0], True
        else:
            run = record(function, has_data=None)
    run.give(step)
    return run


def _stops_without_data(function: Callable[[], Outcome], below: set[str]) -> bool:
    with suppress(NotConvertible):
        empty = record(function, has_data=False)
        return not empty.sends and all(below <= each for each in empty.skips)
    return False


def record(function: Callable[[], Outcome], has_data: bool | None = True) -> Recording:
    """Raises NotConvertible if the SQL is not the whole story."""
    import time_machine

    recording, now, names = Recording(), datetime.now(UTC), set[str]()

    def follow(path: Path, takes: timedelta = timedelta()) -> None:
        clock.move_to(now)
        run = Run(path, has_data, partial(clock.shift, takes))
        _call(function, run)
        names.update(run.names)
        recording.libraries |= run.libraries
        recording.sends |= bool(run.sent)
        recording.conditions = max(recording.conditions, run.conditions, key=len)
        if run.settings and (run.sent or not recording.sends):
            recording.settings = run.settings

    with time_machine.travel(now, tick=False) as clock, _isolated():
        explorer = Explorer(follow)
        recording.program = explorer.program()
        for path in list(explorer.paths.values())[:50] if names & _TIMERS else ():
            follow(slow := Path(path.turn), _SLOW)
            if _outline(slow) != _outline(path):
                raise NotConvertible(
                    "what it sends depends on how long its statements take, by Python's clock"
                )
    ends = [(end, path) for path in explorer.paths.values() if isinstance(end := path.events[-1], End)]
    recording.results = [path.result for end, path in ends if end.how == RETURNS]
    recording.skips = {end.skipped for end, _ in ends if end.how == RETURNS}
    recording.reads_clock = bool(names & _UNSTEADY)
    if not recording.results:
        raise NotConvertible(f"it raised {readable(ends[0][0].message)}")
    return recording


def _outline(path: Path) -> list[object]:
    return [undated(e.sql) if isinstance(e, Send) else type(e) for e in path.events] + [path.events[-1]]


def _call(function: Callable[[], Outcome], run: Run) -> None:
    path, needs, caught = run.path, list[str](), list[BaseException]()
    is_theirs = cache(is_users)

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if not is_theirs(frame.f_code.co_filename, frame.f_globals.get("__name__", "")):
            return None
        frame.f_trace_lines = False
        if not run.names.issuperset(frame.f_code.co_names):
            run.names.update(frame.f_code.co_names)
            run.libraries.update(_libraries(frame))
        if event == "exception" and not _meant(argument[1], argument[2], run):
            caught.append(argument[1])
        return trace

    runs.append(run)
    values.paths.append(path)
    try:
        with watching(lambda what: needs.append(f"it needs {what}")):
            sys.settrace(trace)
            try:
                path.result, skipped = function()
            finally:
                sys.settrace(None)
        end = End(RETURNS, skipped=skipped)
    except BaseException as error:  # Airflow defers and times out with these
        end = End(RAISES, "" if run.failures else _described(error))
        if isinstance(error, NotConvertible):
            needs.append(str(error))
        elif not _meant(error, error.__traceback__, run):  # then what it last looked at is the likely cause
            seen = [Mark.read(each[0]) for each in map(MARK.match, path.answers) if each]
            data = [each.label for each in seen if not each.sql and each.label != values.EARLIER_RUN]
            needs.append(f"it needs {data[-1]}" if data else f"it raised {readable(_described(error))}")
    finally:
        if run.last:
            run.last.close()
        runs.pop()
        values.paths.pop()
    # A stand-in may have caused an error that the code then swallowed.
    needs += [str(e) if isinstance(e, NotConvertible) else f"it catches {_described(e)}" for e in caught]
    if needs:
        raise NotConvertible(readable("when a statement fails, " * bool(run.failures) + needs[0]))
    path.events.append(End(UNLIKELY) if path.unlikely and run.tripped else end)


def _libraries(frame: FrameType) -> Iterator[str]:
    """The installed packages that a function names, but for those that only steer it or send its SQL."""
    for each in dis.get_instructions(frame.f_code):
        if each.opname == "IMPORT_NAME":
            module = each.argval
        elif each.opname == "LOAD_GLOBAL":
            named = frame.f_globals.get(each.argval)
            maker = named if type(named) in (type, FunctionType, BuiltinFunctionType) else type(named)
            module = named.__name__ if type(named) is ModuleType else maker.__module__ or ""
        else:
            continue
        if not (package := module.partition(".")[0]).startswith(_KNOWN_LIBRARIES) and _installed(package):
            yield package


@cache
def _installed(package: str) -> bool:
    with suppress(ImportError, ValueError):
        return "site-packages" in (getattr(find_spec(package), "origin", None) or "")
    return False


def _described(error: BaseException) -> str:
    text = " ".join(f"{error}".split())
    return text if isinstance(error, values.Fails) else f"{type(error).__name__}: {text}"


def _meant(error: BaseException, trail: TracebackType | None, run: Run) -> bool:
    """Whether it would be raised in a real run too: by Snowflake, by a `raise`, or over a NULL."""
    if isinstance(error, _ROUTINE) or any(error is each for each in run.failures):
        return True
    while trail and trail.tb_next and trail.tb_next.tb_frame.f_globals is not vars(looks):
        trail = trail.tb_next
    if not trail or not is_users(
        (code := trail.tb_frame.f_code).co_filename, trail.tb_frame.f_globals["__name__"]
    ):
        return False
    if run.path.turns and isinstance(error, TypeError | AttributeError) and "NoneType" in f"{error}":
        run.tripped = True
        return True
    unbound = bool(run.failures) and isinstance(error, UnboundLocalError)
    return unbound or dis.opname[code.co_code[trail.tb_lasti]] == "RAISE_VARARGS"


@contextmanager
def _isolated() -> Iterator[None]:
    _guard_files()
    stat, quiet = os.stat, logging.root.manager.disable

    def guarded_stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        _look_at(path, stat)
        return stat(path, *arguments, **options)

    with (
        patch.multiple("snowflake.connector", connect=Connection, SnowflakeConnection=Connection),
        patch.multiple(time, sleep=lambda _: refuse("to sleep"), monotonic=time.time, perf_counter=time.time),
        patch("os.stat", guarded_stat),
        patch("threading.Thread.start", lambda _: refuse("a thread, where a task does one thing at a time")),
        patch("traceback.format_exc", lambda *_, **__: str(Mark("a Python traceback"))),
        patch("socket.gethostname", lambda: str(Mark("the worker's name"))),
        patch("getpass.getuser", lambda: str(Mark("the worker's user"))),
        patch("builtins.print", lambda *_, **__: None),
        patch("_strptime._strptime_datetime", partial(dates.parsed, _strptime._strptime_datetime)),
        _snowpark(),
        fragile(),
    ):
        logging.disable()
        try:
            yield
        finally:
            logging.disable(quiet)


def _snowpark() -> ExitStack:
    """Only if the user's code has imported it, which is slow."""
    if not (module := sys.modules.get("snowflake.snowpark.session")):
        return ExitStack()

    def create(builder: Any) -> Session:
        return Session(builder._options.get("connection") or Connection(**builder._options))

    stack = ExitStack()
    for name in ("create", "getOrCreate"):
        stack.enter_context(patch.object(module.Session.SessionBuilder, name, create))
    return stack


def _look_at(path: object, stat: Callable[[str], object]) -> None:
    """Only the project's own files are here as they would be on a worker."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    asker = next(each for each in frames if each.f_globals.get("__name__") not in _LOOKS_AT_FILES)
    if runs and is_users(asker.f_code.co_filename, asker.f_globals.get("__name__", "")):
        try:
            there = is_users(f"{os.path.abspath(str(path))}/") and stat(str(path))  # noqa: PTH100
        except OSError:
            there = False
        if not there:
            refuse(f"to look for {os.path.basename(readable(str(path)))} on the worker's disk")  # noqa: PTH119


@cache
def _guard_files() -> None:
    stat = os.stat

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if not runs:
            return
        writes = (
            event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        )
        if writes or event in _CHANGES_FILES or event == "sqlite3.connect":
            refuse("to write files")
        if event in ("os.listdir", "os.scandir"):
            _look_at(arguments[0], stat)

    sys.addaudithook(audit)
