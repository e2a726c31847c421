"""Rule scripts: SQL with expected rows and clock steps, in the manner of sqllogictest.

    -- case: what it shows [T-SKIP-1 T-SKIP-2]     starts a case, in an empty schema LAB.S
    SELECT n FROM t;  -- => (1, a) (2, NULL)        rows in any order; `none` is no rows
    SELECT 1 / 0;     -- => error 100051: Division  the number is optional, the text a substring
    B: COMMIT;                                      runs in a second session
    -- advance 10m                                  moves the clock; `-- settle` runs what is due now

An expectation may also stand on the lines after its statement, each starting `-- =>`.
ACT and UPD stand for the stream metadata columns, HIST for the task history without planned runs,
GRAPHS for the completed graph runs, and SHOWN for the previous statement's result.
"""

import re
from dataclasses import dataclass
from datetime import timedelta

from snowflake.connector.errors import Error

from flake_orch.sql.syntax.split import split, statement_text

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


@dataclass
class Case:
    title: str
    rules: list
    text: str
    file: str
    line: int


def read_cases(path):
    text = path.read_text(encoding="utf-8")
    for match in re.finditer(r"^-- case: (.*?) \[(.*?)\]\n(.*?)(?=^-- case:|\Z)", text, re.M | re.S):
        yield Case(match[1], match[2].split(), match[3], path.name, text.count("\n", 0, match.start(3)) + 1)


def show(row):
    def value(each):
        if isinstance(each, bool):
            return str(each).lower()
        return "NULL" if each is None else re.sub(r"\n *", "", str(each))

    return f"({', '.join(map(value, row))})"


def clock_steps(text):
    steps = re.findall(r"-- (?:settle|advance (\d+)([smhd]))", text)
    return [timedelta(seconds=int(amount or 0) * _UNITS[unit or "s"]) for amount, unit in steps]


def run_case(case, connect, advance):
    """`connect()` gives a new session in the case's schema, and `advance(timedelta)` lets time pass."""
    sessions = {}
    try:
        _play(case, sessions, connect, advance)
    finally:
        for session in sessions.values():
            session.close()


def _play(case, sessions, connect, advance):
    labelled = re.sub(r"(?m)^([A-Z]): ", r"/*\1*/", case.text)
    statements = list(split(labelled))
    starts = [cursor.peek().start for cursor in statements]
    for cursor, start, following in zip(statements, starts, [*starts[1:], len(labelled)], strict=True):
        label = re.match(r"/\*([A-Z])\*/", labelled[labelled.rfind("\n", 0, start) + 1 :])
        name = label[1] if label else "A"
        if name not in sessions:
            sessions[name] = connect()
        text = re.sub(
            rf"\b({'|'.join(_SHORTHAND)})\b", lambda match: _SHORTHAND[match[1]], statement_text(cursor)
        )
        after = labelled[cursor.tokens[-1].start : following]
        expected = " ".join(re.findall(r"-- => (.*)", after)).strip()
        place = f"{case.file}:{case.line + labelled.count(chr(10), 0, start)}: {text}"
        _check(sessions[name].cursor(), text, expected, place)
        for step in clock_steps(after):
            advance(step)


def _check(cursor, text, expected, place):
    wanted_error = re.fullmatch(r"error ?(\d*):? ?(.*)", expected)
    try:
        rows = cursor.execute(text).fetchall()
    except Error as error:
        assert wanted_error, f"{place}\nfailed: {error}"
        assert wanted_error[2] in error.msg, f"{place}\nfailed differently: {error}"
        assert int(wanted_error[1] or error.errno) == error.errno, f"{place}\nfailed differently: {error}"
        return
    assert not wanted_error, f"{place}\ndid not fail"
    if expected:
        wanted = [] if expected == "none" else [f"({row})" for row in expected[1:-1].split(") (")]
        found = sorted(map(show, rows))
        assert found == sorted(wanted), f"{place}\nexpected {expected}\n     got {' '.join(found) or 'none'}"
