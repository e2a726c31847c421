import threading
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from snowflake.connector.errors import ProgrammingError

from flake_orch.emulator import Emulator
from flake_orch.emulator.scripting.shortcuts import Declined, shortcut
from flake_orch.emulator.scripting.values import Scope


@pytest.mark.parametrize(
    "statement", ["EXECUTE NOTEBOOK n()", "CALL gap()", "ASYNC (SELECT 1)", "ASYNC (CALL gap()); AWAIT ALL"]
)
def test_no_handler_catches_a_gap_in_the_emulator(sql, statement):
    sql("CREATE PROCEDURE gap() RETURNS INT AS BEGIN EXECUTE NOTEBOOK n(); END")
    with pytest.raises(ProgrammingError, match="unsupported"):
        sql(f"BEGIN {statement}; EXCEPTION WHEN OTHER THEN RETURN 1; END")


def test_no_handler_catches_a_timeout(account, sql):
    sql("""
        CREATE TABLE caught (n INT);
        CREATE TASK polls USER_TASK_TIMEOUT_MS = 300000 AS
        BEGIN LOOP CALL SYSTEM$WAIT(60); END LOOP;
        EXCEPTION WHEN OTHER THEN INSERT INTO caught VALUES (1); END;
        EXECUTE TASK polls
    """)
    account.advance(timedelta(minutes=6))
    [(state, message)] = sql("SELECT state, error_message FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())")
    assert (state, sql("SELECT * FROM caught")) == ("FAILED", [])
    assert "timeout of 300 second" in message


@pytest.mark.parametrize(
    "loop",
    ["LOOP NULL; END LOOP", "WHILE (TRUE) DO SELECT 1 / 0; END WHILE", "FOR i IN 1 TO 1e30 DO NULL; END FOR"],
)
def test_an_endless_loop_times_out(sql, monkeypatch, loop):
    monkeypatch.setenv("FLAKE_ORCH_LOOP_SECONDS", "0.1")
    with pytest.raises(ProgrammingError, match=r"000630.*endless loop"):
        sql(f"BEGIN {loop}; EXCEPTION WHEN OTHER CONTINUE THEN NULL; END")


def test_a_loop_can_be_cancelled(account, sql):
    engine = account.engine
    cancel = threading.Timer(0.2, lambda: [engine.cancel(job) for job in list(engine.jobs.running.values())])
    cancel.start()
    with pytest.raises(ProgrammingError, match="000604"):
        sql("BEGIN LOOP NULL; END LOOP; EXCEPTION WHEN OTHER THEN RETURN 1; END")
    cancel.join()


def test_counting_runs_no_query(account, sql, monkeypatch):
    monkeypatch.setattr(account.engine.storage, "run", None)
    block = """DECLARE n := 0; BEGIN
        FOR i IN 1 TO 1000 DO IF (i % 2 = 0 AND NOT n < 0) THEN n := n + i; END IF; END FOR;
        RETURN 'sum ' || n;
    END"""
    assert sql(block) == [("sum 250500",)]


def _joined(left, operators, right):
    pairs = st.tuples(left, st.sampled_from(operators), right).map(" ".join)
    return pairs | pairs.map("({})".format)


NUMBERS = st.recursive(st.integers(-50, 50).map(str), lambda each: _joined(each, "+-*%", each), max_leaves=5)
STRINGS = st.recursive(
    st.sampled_from(["''", "'a'", "'B'", "'é'", "'10'"]),
    lambda each: _joined(each, ["||"], each | NUMBERS),
    max_leaves=3,
)
COMPARISONS = ["=", "<>", "<", ">="]
TESTS = st.recursive(
    _joined(NUMBERS, COMPARISONS, NUMBERS) | _joined(STRINGS, COMPARISONS, STRINGS),
    lambda each: _joined(each, ["AND", "OR"], each) | each.map("NOT {}".format),
    max_leaves=4,
)


def test_shortcuts_agree_with_the_query_engine():
    compared = []

    @given(NUMBERS | STRINGS | TESTS)
    def check(expression):
        if quick := shortcut(expression):
            try:
                value = quick(Scope()).value
            except Declined:
                return
            assert cursor.execute(f"SELECT {expression}").fetchall() == [(value,)]
            compared.append(expression)

    with Emulator() as account:
        cursor = account.connect().cursor()
        check()
    assert len(compared) > 20


def test_a_procedure_can_be_made_again_from_its_ddl(sql):
    sql(r"""CREATE PROCEDURE p("a b" NUMBER(5, 2), s STRING DEFAULT 'x') RETURNS STRING COMMENT = '(it''s)'
        EXECUTE AS CALLER AS $$ BEGIN RETURN "a b" || s || '\\'; END $$""")
    [(ddl,)] = sql("SELECT GET_DDL('PROCEDURE', 'p(NUMBER, VARCHAR)')")
    sql("DROP PROCEDURE p(NUMBER, STRING)")
    sql(ddl)
    assert sql("CALL p(1.5)") == [("1.50x\\",)]
    assert sql("SELECT GET_DDL('PROCEDURE', 'p(NUMBER, VARCHAR)')") == [(ddl,)]


DOUBLES = """CREATE PROCEDURE doubles(n OUT NUMBER, kept INT, note OUTPUT STRING) RETURNS INT AS
BEGIN n := n * 2; kept := 0; note := NVL(note, '') || '!'; RETURN 1 / (n - 2); END"""


def test_out_arguments_come_back_in_the_callers_types(sql):
    sql(DOUBLES)
    block = """DECLARE x FLOAT := 500.662; y INT := 7; z STRING; BEGIN
        CALL doubles(:x, :y, :z);
        LET result INT := (CALL IDENTIFIER('doubles')(note => :z, kept => :y, n => :x));
        RETURN CONCAT_WS(' ', x, SYSTEM$TYPEOF(x), y, z); END"""
    assert sql(block) == [("2004 FLOAT[DOUBLE] 7 !!",)]
    failing = (
        "DECLARE x INT := 1; z STRING; BEGIN CALL doubles(:x, 0, :z); EXCEPTION WHEN OTHER THEN RETURN x; END"
    )
    assert sql(failing) == [(1,)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CALL doubles(:x + 2, 0, :z)", "must be a variable"),
        ("CALL doubles(:x, 0, :x)", "same variable"),
        ("ASYNC (CALL doubles(:x, 0, :z)); AWAIT ALL", "unsupported: OUT"),
        ("EXECUTE IMMEDIATE 'CALL doubles(?, 0, ?)' USING (x, z)", "unsupported: OUT"),
        ("CREATE PROCEDURE p(n OUT INT DEFAULT 1) RETURNS INT AS 'BEGIN RETURN 1; END'", "DEFAULT"),
        ("CREATE PROCEDURE p(n OUT FLOAT) RETURNS FLOAT LANGUAGE JAVASCRIPT AS ''", "LANGUAGE SQL"),
    ],
)
def test_what_out_arguments_refuse(sql, statement, message):
    sql(DOUBLES)
    with pytest.raises(ProgrammingError, match=message):
        sql(f"DECLARE x INT := 5; z STRING; BEGIN {statement}; END")
