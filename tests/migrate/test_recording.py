"""A recorded function and its task do the same to the tables, whatever is in them and whatever fails."""

import itertools
import math
import os
import random
import re
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
from snowflake import connector
from snowflake.connector.errors import ProgrammingError

from flake_orch.migrate.flows.bodies import Body
from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.recording.recorder import Outcome, record_step
from flake_orch.model import Context
from flake_orch.usercode import looks, modules
from flake_orch.usercode.marks import NotConvertible

COPY_A, COPY_B = (f"INSERT INTO log SELECT '{each}' || (6 / n)::INT FROM {each}" for each in "ab")


def log(cursor, text):
    cursor.execute("INSERT INTO log VALUES (%s)", [text])


def rolls_back_and_raises():
    cursor = connector.connect().cursor()
    try:
        for each in ("BEGIN", COPY_A, COPY_B, "COMMIT"):
            cursor.execute(each)
    except Exception as error:
        cursor.execute("ROLLBACK")
        raise RuntimeError(f"no load: {error}") from error


def swallows():
    cursor = connector.connect().cursor()
    with suppress(Exception):
        cursor.execute(COPY_A)
        cursor.execute(COPY_B)
    log(cursor, "after")


def audits():
    connection = connector.connect(autocommit=False)
    cursor = connection.cursor()
    try:
        cursor.execute(COPY_A)
        rows = cursor.execute(COPY_B).rowcount
        cursor.execute(f"INSERT INTO log VALUES ('ok ' || {rows})")
        connection.commit()
    except ProgrammingError as error:
        connection.rollback()
        log(cursor, "zero" if "by zero" in str(error).lower() else str(error)[:200])
        connection.commit()
        raise
    finally:
        connection.close()


def cleans_up():
    cursor = connector.connect().cursor()
    try:
        cursor.execute(COPY_A)
    finally:
        log(cursor, "cleaned")


def commits_what_it_can():
    with connector.connect(autocommit=False) as connection:
        for each in (COPY_A, COPY_B):
            with suppress(Exception):
                connection.cursor().execute(each)


def fails_at_the_end():
    cursor, failed = connector.connect().cursor(), []
    for each in (COPY_A, COPY_B, "INSERT INTO log VALUES ('last')"):
        try:
            cursor.execute(each)
        except Exception:
            failed.append(each)
    assert not failed


def tries_again():
    for attempt in range(2):
        try:
            connector.connect().cursor().execute(COPY_A if attempt else COPY_B)
            break
        except Exception:
            if attempt:
                raise


def audits_in_another_session():
    with connector.connect(autocommit=False) as connection:
        try:
            connection.cursor().execute(COPY_A)
            connection.cursor().execute(COPY_B)
        except Exception:
            connection.rollback()
            log(connector.connect().cursor(), "failed")
            raise


def checks_counts():
    cursor = connector.connect().cursor()
    (one,), (other,) = (cursor.execute(f"SELECT COUNT(*) FROM {each}").fetchone() for each in "ab")
    if not one:
        raise ValueError("a is empty")
    if abs(one - other) / one > 0.5:
        log(cursor, f"{one} against {other}")
    else:
        cursor.execute(COPY_A)
    log(cursor, "checked")


def looks_for_null():
    cursor = connector.connect().cursor()
    most = cursor.execute("SELECT MAX(n) FROM a").fetchone()[0]
    log(cursor, "first load" if most is None else "large" if most >= 2 else "small")


def looks_for_a_row():
    cursor = connector.connect().cursor()
    row = cursor.execute("SELECT n, 'x' AS kind FROM a WHERE n IS NOT NULL LIMIT 1").fetchone()
    if row is None:
        return
    if row[0] and row[1] == "x":
        log(cursor, "true")


def only_shows_results():
    cursor = connector.connect().cursor()
    rows = cursor.execute("SELECT n, n + 1 FROM a").fetchall()
    print(f"{len(rows)} rows")
    for number, _ in rows:
        print(number if number else "zero")
    for row in cursor.execute("SHOW TABLES"):
        print(row[1].lower())
    cursor.execute(COPY_B)


def inserts_many():
    connector.connect().cursor().executemany("INSERT INTO log VALUES (%s)", [["it's"], ["100%"]])


def binds_by_position():
    cursor = connector.connect(paramstyle="qmark").cursor()
    cursor.execute("INSERT INTO log SELECT '?' || ? || ?", ["it's", "100%"])


def fails_without_data():
    assert connector.connect().cursor().execute("SELECT SYSTEM$STREAM_HAS_DATA('changes')").fetchone()[0]
    log(connector.connect().cursor(), "has data")


def leaves_it_open():
    with connector.connect() as connection:
        log(connection.cursor(), "kept")
        connection.cursor().execute("BEGIN")
        log(connection.cursor(), "lost")


def keeps_each_error():
    cursor, errors = connector.connect().cursor(), []
    for each in (COPY_A, "INSERT INTO log SELECT ('b' || n)::INT FROM b"):
        try:
            cursor.execute(each)
        except Exception as error:
            errors.append("zero" if "by zero" in str(error).strip() else "other")
            first = error if len(errors) == 1 else first  # noqa: F821
    if errors:
        log(cursor, f"{errors} {'Numeric' in str(first)}")


def asks_each_error():
    cursor = connector.connect().cursor()
    for each in (COPY_A, "INSERT INTO log SELECT ('b' || n)::INT FROM b"):
        try:
            cursor.execute(each)
            break
        except Exception as error:
            if "by zero" not in str(error):
                raise


def asks_for_the_very_value():
    cursor = connector.connect().cursor()
    positive, most = cursor.execute("SELECT MAX(n) > 0, MAX(n) FROM a").fetchone()
    log(cursor, "true" if positive is True else "false" if positive is False else "neither")
    log(cursor, most is False)


def converts_counts():
    cursor = connector.connect().cursor()
    if int(cursor.execute("SELECT COUNT(*) FROM a, TABLE(FLATTEN([1, 2, 3]))").fetchone()[0]) == 3:
        log(cursor, "three")
    rows = cursor.execute("SELECT n FROM b").fetchall()
    print(round(len(rows) * 1.5 + 1, 2))
    log(cursor, f"{len(rows) >= 1} {rows == []}")


@pytest.fixture(autouse=True)
def users_code(monkeypatch):
    monkeypatch.setattr(modules, "_folders", [Path(__file__).parent])


@cache
def as_users_code():
    exec(looks.compiled(Path(__file__).read_bytes(), __file__), names := {"__name__": __name__})
    return names


def body_of(function, *makers):
    function = as_users_code().get(function.__name__, function)
    record_step(lambda: Outcome(function(*(each() for each in makers))), step := FlowStep("step"), set())
    return Body(step, Context()).text


@pytest.mark.parametrize(
    "function",
    [
        *(rolls_back_and_raises, swallows, audits, cleans_up, commits_what_it_can, fails_at_the_end),
        *(tries_again, audits_in_another_session, checks_counts, looks_for_null, looks_for_a_row),
        *(only_shows_results, inserts_many, binds_by_position, fails_without_data, leaves_it_open),
        *(keeps_each_error, asks_each_error, asks_for_the_very_value, converts_counts),
    ],
)
def test_the_task_does_what_the_function_does(function, sql, account, monkeypatch):
    sql("CREATE TABLE log (text STRING); CREATE TABLE a (n INT); CREATE TABLE b (n INT)")
    sql(f"CREATE STREAM changes ON TABLE a; CREATE TASK step WAREHOUSE = wh AS {body_of(function)}")
    opened = []

    def connect(**options):
        opened.append(account.connect(database="lab", schema="s", warehouse="wh", **options))
        return opened[-1]

    def directly():
        try:
            function()
        except Exception:
            return "FAILED"
        finally:
            while opened:
                opened.pop().close()
        return "SUCCEEDED"

    def as_a_task():
        sql("EXECUTE TASK step")
        account.advance(timedelta(minutes=1))
        return sql("SELECT state FROM TABLE(information_schema.task_history()) ORDER BY scheduled_time")[-1][
            0
        ]

    monkeypatch.setattr(connector, "connect", connect)
    for a, b in itertools.product([None, 0, 2], [None, 0, 3]):
        for table, n in (("a", a), ("b", b)):
            sql(f"INSERT OVERWRITE INTO {table} SELECT {n or 0} WHERE {n is not None}")
        seen = []
        for run in (directly, as_a_task):
            sql("DELETE FROM log")
            seen.append((run(), sorted(sql("SELECT text FROM log"))))
        assert seen[0] == seen[1], (a, b)


@pytest.mark.long
def test_a_snowpark_session_leads_to_the_recorder():
    from snowflake.snowpark import Session

    def function():
        with Session.builder.configs({"account": "a"}).create() as session:
            session.sql("never collected")
            session.sql(COPY_A).collect()

    assert body_of(function) == COPY_A


def test_a_handler_that_only_rolls_back_needs_none():
    assert body_of(rolls_back_and_raises).split(";")[1:3] == [f"\n  {COPY_A}", f"\n  {COPY_B}"]
    assert "EXCEPTION" not in body_of(rolls_back_and_raises)


def loops_over_rows(cursor):
    for (name,) in cursor.execute("SELECT name FROM tables").fetchall():
        cursor.execute(f"DROP TABLE {name}")


def counts_rows(cursor):
    if len([row for row in cursor.execute("SELECT n FROM a") if row[0]]) > 100:
        log(cursor, "many")


def looks_at_any_row(cursor):
    assert all(n > 0 for (n,) in cursor.execute("SELECT n FROM a"))


def writes_a_value(cursor):
    log(cursor, cursor.execute("SELECT MAX(day) FROM a").fetchone()[0])


def takes_the_first_in_order(cursor):
    if cursor.execute("SELECT n FROM a ORDER BY day").fetchall()[0][0] == 1:
        log(cursor, "one")


def calls_out_on_failure(cursor):
    try:
        cursor.execute(COPY_A)
    except Exception:
        Path("failed").touch()


def counts_failures(cursor):
    failed = 0
    for number in range(12):
        try:
            log(cursor, number)
        except Exception:
            failed += 1
    assert failed < 5


def times_itself(cursor):
    began = time.time()
    cursor.execute(COPY_A)
    log(cursor, round(time.time() - began))


def times_itself_by_dates(cursor):
    began = datetime.now()
    cursor.execute(COPY_A)
    log(cursor, (datetime.now() - began).seconds)


def lists_files(cursor):
    for each in Path("/data/in").glob("*.csv"):
        log(cursor, each.name)
    cursor.execute(COPY_A)


def looks_for_a_file(cursor):
    log(cursor, os.path.exists("/data/ready"))  # noqa: PTH110


def overlaps_sessions(cursor):
    with connector.connect(autocommit=False) as connection:
        log(connection.cursor(), "in a transaction")
        log(cursor, "beside it")


def alters_one_session(cursor):
    cursor.execute("ALTER SESSION SET TIMEZONE = 'Asia/Tokyo'")
    connector.connect().cursor().execute(COPY_A)


def hides_a_table(cursor):
    cursor.execute("CREATE TEMP TABLE a (n INT)")
    connector.connect().cursor().execute(COPY_A)


def throws_dice(cursor):
    log(cursor, random.random())


def wants_a_band(cursor):
    log(cursor, abs(float(cursor.execute("SELECT AVG(n) FROM a").fetchone()[0]) - 100) < 5)


def wants_four_rows(cursor):
    log(cursor, len(cursor.execute("SELECT n FROM a").fetchall()) == 4)


def wants_it_close(cursor):
    log(cursor, math.isclose(cursor.execute("SELECT COUNT(*) FROM a").fetchone()[0], 100, rel_tol=0.1))


def tidies_text(cursor):
    log(cursor, f" {cursor.execute('SELECT MAX(flag) FROM a').fetchone()[0]}".title() in {" Y", " Yes"})


def searches_an_error(cursor):
    try:
        cursor.execute(COPY_A)
    except Exception as error:
        if not re.search("does not exist", str(error)):
            raise


def keeps_a_traceback(cursor):
    try:
        cursor.execute(COPY_A)
    except Exception:
        log(cursor, traceback.format_exc())


def cuts_a_message(cursor):
    try:
        cursor.execute(COPY_A)
    except Exception as error:
        log(cursor, f"no load: {error}"[:500])


def uses_threads(cursor):
    with ThreadPoolExecutor() as pool:
        list(pool.map(cursor.execute, (COPY_A, COPY_B)))


def scans_after_a_look(cursor):
    if cursor.execute("SHOW TABLES").fetchone():
        cursor.execute('INSERT INTO log SELECT "name" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))')


def scans_in_a_transaction(_):
    connector.connect(autocommit=False).execute_string(
        'SHOW TABLES; INSERT INTO log SELECT "name" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())); COMMIT'
    )


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        *((each, "the result of its SQL") for each in (loops_over_rows, counts_rows, looks_at_any_row)),
        *((each, "the result of its SQL") for each in (writes_a_value, takes_the_first_in_order)),
        (calls_out_on_failure, "when a statement fails, it needs to write files"),
        (counts_failures, "how several errors or results combine"),
        *((each, "how long its statements take") for each in (times_itself, times_itself_by_dates)),
        *((each, "on the worker's disk") for each in (lists_files, looks_for_a_file)),
        (overlaps_sessions, "two sessions at once"),
        (alters_one_session, "different settings"),
        (hides_a_table, "temporary object's in another session"),
        (throws_dice, "by chance"),
        *((each, "the result of its SQL") for each in (wants_a_band, wants_four_rows, tidies_text)),
        (wants_it_close, "the result of its SQL"),
        (searches_an_error, "when a statement fails, it needs the result"),
        (keeps_a_traceback, "a Python traceback"),
        (cuts_a_message, "to cut text"),
        (uses_threads, "a thread"),
        *((each, "LAST_QUERY_ID") for each in (scans_after_a_look, scans_in_a_transaction)),
    ],
)
def test_what_a_task_cannot_do_is_refused(function, reason):
    with pytest.raises(NotConvertible, match=reason):
        body_of(function, lambda: connector.connect().cursor())
