"""What holds while a block or procedure runs: its rights, its transaction scope and its time limit."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result, StatementType
from flake_orch.emulator.scripting.values import Variable
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context
from flake_orch.sql.syntax.scripting import Procedure
from flake_orch.sql.syntax.tokens import Cursor

MAX_DEPTH = 16
MAX_WAITS = 20_000
LIMIT_VARIABLE = "FLAKE_ORCH_LOOP_SECONDS"
_FREE_STEPS = 100  # a few heavy statements are no endless loop
_SESSION_CHANGE = re.compile(r"\b(use|session|list|ls)\b", re.IGNORECASE)


class _Frame(NamedTuple):
    callers: tuple[Procedure, ...] = ()
    owners_rights: bool = False
    may_list: bool = True
    recursion: Budget | None = None  # handlers that call again could take for ever to reach MAX_DEPTH
    passed: Sequence[Variable | None] | None = None  # by the block's CALL that is now running


# Each statement runs on a thread of its own, so this is the innermost procedure of one statement.
_frame: ContextVar[_Frame] = ContextVar("frame", default=_Frame())  # noqa: B039


class _Calls(Counter[str]):
    """How often each procedure of an account has been called."""


class _Endless(set[str]):
    """An account's statements that ran out of time."""


def catchable(error: SqlError) -> bool:
    """A gap in the emulator that a handler swallowed would be a silent wrong result."""
    return not isinstance(error, errors.Aborted | Unsupported)


@contextmanager
def procedure_frame(session: Session, owner: Context | None, procedure: Procedure) -> Iterator[None]:
    """`owner` is the context of an owner's rights procedure."""
    outer, context, variables = _frame.get(), session.context, session.variables
    if len(outer.callers) >= MAX_DEPTH:
        message = f"Stored procedure execution error: calls are nested more than {MAX_DEPTH} deep."
        raise SqlError(message, 90237, "P0000")
    recursion = outer.recursion or (Budget(session) if procedure in outer.callers else None)
    if recursion:
        recursion.step()
    rights = outer.owners_rights or bool(owner)
    token = _frame.set(_Frame((*outer.callers, procedure), rights, procedure.language == "PYTHON", recursion))
    if owner:
        session.context, session.variables = owner, {}
    try:
        caller = session.transaction
        with session.transactions.call(caller) if caller else nullcontext(), session.scope():
            yield
    finally:
        _frame.reset(token)
        if owner:
            session.context, session.variables = context, variables


def execute(
    session: Session,
    text: str,
    binds: Mapping[str, str] | None = None,
    passed: Sequence[Variable | None] | None = None,
) -> Result:
    """Run one statement of a block or procedure. A CALL has `passed` variables, for its OUT arguments."""
    admit(text)
    token = _frame.set(_frame.get()._replace(passed=passed))
    try:
        return session.execute(text, binds)
    finally:
        _frame.reset(token)


def output_variable(position: int) -> Variable:
    """The one that the running CALL gives as that argument."""
    if (passed := _frame.get().passed) is None:
        raise Unsupported("OUT arguments, but for a plain CALL in a block or a SQL procedure")
    if not (variable := passed[position]):
        raise errors.compilation(f"Argument {position + 1} is an OUT argument, so it must be a variable.")
    return variable


def admit(text: str) -> None:
    """Refuse what an owner's rights procedure may not do."""
    frame = _frame.get()
    if frame.owners_rights and _SESSION_CHANGE.search(text):
        cursor = Cursor(text)
        refused = {("USE",): "USE", ("ALTER", "SESSION"): "ALTER_SESSION"}
        if not frame.may_list:
            refused |= {("LIST",): "LIST_FILES", ("LS",): "LIST_FILES"}
        for words, kind in refused.items():
            if cursor.at(*words):
                raise SqlError(
                    f"Stored procedure execution error: Unsupported statement type '{kind}'.", 90236
                )


def rows_changed(result: Result) -> int | None:
    """None unless the statement was DML."""
    if result.type == StatementType.COPY:
        loaded = [index for index, each in enumerate(result.fields) if each.name.lower() == "rows_loaded"]
        return sum(row[index] or 0 for row in result.rows for index in loaded)
    if not StatementType.INSERT <= result.type < StatementType.COPY:
        return None
    counts = zip(result.fields, result.rows[0], strict=True)
    return int(sum(count for field, count in counts if "multi-joined" not in field.name))


def seed(session: Session, name: str) -> str:
    """For a procedure's random numbers: different from call to call, whichever scheduler makes the calls."""
    calls = session.service(_Calls)
    calls[name] += 1
    return f"{name} {calls[name]}"


class Budget:
    """Code takes no virtual time, so an endless loop would never reach its timeout. This ends it."""

    def __init__(self, session: Session, factor: int = 1) -> None:
        self._session = session
        given = os.environ.get(LIMIT_VARIABLE, "")
        limit = (float(given) if re.fullmatch(r"[0-9]*\.?[0-9]+", given) else 10) * factor
        if session.jobs.job.query.text in session.service(
            _Endless
        ):  # a task would take as long at every tick
            limit /= 10
        self._limit = min(limit, int(session.parameter("STATEMENT_TIMEOUT_IN_SECONDS")) or limit)
        self._steps = self._waits = 0
        self._restart()

    def _restart(self) -> None:
        self._since, self._instant, self._elsewhere = time.thread_time(), self._session.clock.now, 0.0

    def step(self) -> None:
        """One more turn of a loop."""
        self._steps += 1
        self._session.jobs.job.checkpoint()
        if self._instant != self._session.clock.now:  # it waits, so the real timeout will come
            self._waits += 1
            if self._waits > MAX_WAITS:
                raise Unsupported(f"a loop that waits more than the limit of {MAX_WAITS:,} times")
            self._restart()
        elif self._steps > _FREE_STEPS:
            self._check(time.thread_time() - self._since + self._elsewhere)

    def waited(self, seconds: float) -> None:
        """Time that a procedure's own process took."""
        self._elsewhere += seconds
        self._session.jobs.job.checkpoint()
        self._check(self._elsewhere)

    def _check(self, spent: float) -> None:
        if spent > self._limit:
            self._session.service(_Endless).add(self._session.jobs.job.query.text)
            error = errors.timed_out(self._limit)
            hint = f"The emulator took the code for an endless loop; {LIMIT_VARIABLE} sets its limit."
            raise errors.Aborted(f"{error.message} {hint}", error.errno, error.sqlstate)
