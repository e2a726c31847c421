"""Rule scripts: SQL with expected rows and clock steps, in the manner of sqllogictest.

    -- case: what it shows [T-SKIP-1 T-SKIP-2]     starts a case
    SELECT n FROM t;  -- => (1, a) (2, NULL)        rows in any order; `none` is no rows
    SELECT n FROM t;  -- => soon (1)                asks again for a while
    SELECT 1 / 0;     -- => error 100051: Division  the number is optional, the text a substring
    USE ROLE r;       -- => maybe error 3013|3107   it may also succeed
    B: COMMIT;                                      runs in a second session
    B&: CALL slow();                                and does not wait for it
    RUN root;                                       executes a task, and waits for its run to end in any way
    -- advance 10m                                  moves the clock; `-- settle` runs what is due now

An expectation may also stand on the lines after its statement, each starting `-- =>`.
ACT and UPD stand for the stream metadata columns, HIST for the task history without planned runs,
GRAPHS for the completed graph runs, and SHOWN for the previous statement's result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from snowflake.connector.errors import Error

from flake_orch.sql.syntax.split import split, statement_text
from flake_orch.warehouse.connection import answered, send
from flake_orch.warehouse.polling import polls

PATIENCE = 20.0  # seconds, for `soon`
_SHORTHAND = {
    "ACT": "METADATA$ACTION",
    "UPD": "METADATA$ISUPDATE",
    "HIST": "(SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(RESULT_LIMIT => 10000)) "
    "WHERE state <> 'SCHEDULED' AND schema_name = CURRENT_SCHEMA())",
    "GRAPHS": "(SELECT * FROM TABLE(INFORMATION_SCHEMA.COMPLETE_TASK_GRAPHS()) "
    "WHERE schema_name = CURRENT_SCHEMA())",
    "SHOWN": "TABLE(RESULT_SCAN(LAST_QUERY_ID()))",
}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_SYNTAX_ERROR = 1003


@dataclass(frozen=True)
class Case:
    title: str
    rules: list[str]
    text: str
    file: str
    line: int


class Result(NamedTuple):
    """Of a statement that has an expectation, or that failed."""

    line: int
    text: str
    expected: str
    rows: Sequence[Sequence[object]] = ()
    error: Any = None

    @property
    def met(self) -> bool:
        wanted = re.fullmatch(r"(maybe )?error ?([\d|]*):? ?(.*)", self.expected)
        if not wanted:
            rows = [] if self.expected == "none" else [f"({row})" for row in self.expected[1:-1].split(") (")]
            return not self.error and sorted(map(show, self.rows)) == sorted(rows)
        if not self.error:
            return bool(wanted[1])
        numbers = [int(each) for each in wanted[2].split("|") if each]
        return wanted[3] in self.error.msg and self.error.errno in (numbers or [self.error.errno])


def read_cases(path: Path) -> Iterator[Case]:
    text = path.read_text(encoding="utf-8")
    for match in re.finditer(
        r"^-- case: ([^\n]*?)(?: \[([^]\n]*)\])?\n(.*?)(?=^-- case:|\Z)", text, re.M | re.S
    ):
        yield Case(
            match[1], (match[2] or "").split(), match[3], path.name, text.count("\n", 0, match.start(3)) + 1
        )


def show(row: Sequence[object]) -> str:
    def value(each: object) -> str:
        if isinstance(each, bool):
            return str(each).lower()
        return "NULL" if each is None else re.sub(r"\n *", "", str(each))

    return f"({', '.join(map(value, row))})"


def clock_steps(text: str) -> list[timedelta]:
    steps = re.findall(r"-- (?:settle|advance (\d+)([smhd]))", text)
    return [timedelta(seconds=int(amount or 0) * _UNITS[unit or "s"]) for amount, unit in steps]


def play(
    case: Case, connect: Callable[[], Any], advance: Callable[[timedelta], object], tag: str = "BODY"
) -> list[Result]:
    """As far as the first result that is not met.

    `connect()` gives a new session in the case's schema. `advance` lets time pass, or with no time lets
    runs end. What is not waited for is sent as a task's body is, under `tag`.
    """
    sessions: dict[str, Any] = {}
    results, busy = [], set()
    with ThreadPoolExecutor() as background:
        try:
            for label, step, after in _steps(case):
                if label[0] not in sessions:
                    sessions[label[0]] = connect()
                session = sessions[label[0]]
                if label.endswith("&"):
                    busy.add(session)
                    background.submit(send, session, step.text, tag, body=True)
                    continue
                result = _run(session, step, advance) if step.text.startswith("RUN ") else _ask(session, step)
                if result.expected or result.error:
                    results.append(result)
                    if not result.met:
                        break
                for span in clock_steps(after):
                    advance(span)
        finally:
            for session in sessions.values():
                with suppress(Error):
                    if session in busy:
                        session.cursor().execute(
                            f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(session.session_id)})"
                        )
                with suppress(Error):
                    session.close()
    return results


def _steps(case: Case) -> Iterator[tuple[str, Result, str]]:
    """Each statement, with its session and the comments that follow it."""
    labelled = re.sub(r"(?m)^([A-Z]&?): ", r"/*\1*/", case.text)
    statements = list(split(labelled))
    starts = [cursor.peek().start for cursor in statements]
    for cursor, start, following in zip(statements, starts, [*starts[1:], len(labelled)], strict=True):
        label = re.match(r"/\*([A-Z]&?)\*/", labelled[labelled.rfind("\n", 0, start) + 1 :])
        text = re.sub(
            rf"\b({'|'.join(_SHORTHAND)})\b", lambda match: _SHORTHAND[match[1]], statement_text(cursor)
        )
        after = labelled[cursor.tokens[-1].start : following]
        expected = " ".join(re.findall(r"-- => (.*)", after)).strip()
        yield (
            label[1] if label else "A",
            Result(case.line + labelled.count("\n", 0, start), text, expected),
            after,
        )


def _ask(session: Any, step: Result) -> Result:
    patience = PATIENCE * step.expected.startswith("soon ")
    step = result = step._replace(expected=step.expected.removeprefix("soon "))
    for _ in polls(patience, 1):
        try:
            result = step._replace(rows=session.cursor().execute(step.text).fetchall())
        except Error as error:
            if not (answered(error) or step.expected):  # a lost connection says nothing about the rules
                raise
            result = step._replace(error=error)
        if result.met:
            break
    return result


def _run(session: Any, step: Result, advance: Callable[[timedelta], object]) -> Result:
    """AWAIT fails if the run does, and some accounts may not have it."""
    execute = f"EXECUTE TASK {step.text.removeprefix('RUN ')}"
    awaited = _ask(session, step._replace(text=f"{execute} AWAIT"))
    if awaited.error and awaited.error.errno == _SYNTAX_ERROR:
        step = _ask(session, step._replace(text=execute))
    advance(timedelta())
    return step
