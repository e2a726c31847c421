"""The paths for many rows give what the paths for few give."""

import random
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pytest
from snowflake.connector.errors import DatabaseError

from flake_orch.emulator.objects.tables import merge
from flake_orch.emulator.query.clauses import constant_rows
from flake_orch.emulator.sessions import loading
from flake_orch.emulator.storage import tables
from flake_orch.sql.syntax.tokens import string_literal

UPSERT = """MERGE INTO t USING s ON t.k = s.k
    WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"""
BEFORE = [(1, "a"), (2, "b"), (2, "c")]
AFTER = [(1, "a"), (2, "x"), (2, "x"), (3, "y")]


def outcome(run, *arguments):
    try:
        return run(*arguments)
    except DatabaseError as error:
        return error.errno


@pytest.fixture
def rebuilds(sql, monkeypatch):
    """Tables for UPSERT, which counts as large. Gives what each attempt to write `t` anew returned."""
    found, rebuild = [], tables.Table.rebuild
    monkeypatch.setattr(merge, "MANY_ROWS", 1)
    monkeypatch.setattr(tables.Table, "rebuild", lambda *given: found.append(rebuild(*given)) or found[-1])
    sql("""CREATE TABLE t (k INT, v VARCHAR(3)) CHANGE_TRACKING = TRUE; CREATE TABLE s (k INT, v VARCHAR);
        INSERT INTO s VALUES (2, 'x'), (3, 'y'); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (2, 'c');
        SET filled = LAST_QUERY_ID()""")
    return found


def test_a_large_upsert_keeps_history(sql, rebuilds):
    assert sql(UPSERT) == [(1, 2)]
    assert sql(UPSERT) == [(0, 3)]
    assert rebuilds == [(1, 2), (0, 3)]
    assert sorted(sql("SELECT * FROM t")) == AFTER
    assert sorted(sql("SELECT * FROM t AT (STATEMENT => $filled)")) == BEFORE
    changes = "SELECT v, METADATA$ACTION FROM t CHANGES (INFORMATION => {}) AT (STATEMENT => $filled)"
    assert sql(changes.format("APPEND_ONLY")) == [("y", "INSERT")]
    assert sorted(sql(changes.format("DEFAULT"))) == [
        *[(each, "DELETE") for each in "bc"],
        *[(each, "INSERT") for each in "xxy"],
    ]
    assert sql("ALTER TABLE t ADD COLUMN n INT; DELETE FROM t WHERE k = 2") == [(2,)]


def test_a_large_upsert_is_isolated_and_can_be_rolled_back(account, sql, rebuilds):
    other = account.connect(database="LAB", schema="S").cursor()
    sql(f"BEGIN; {UPSERT}")
    assert rebuilds == [(1, 2)]
    assert sorted(other.execute("SELECT * FROM t")) == BEFORE
    other.execute("INSERT INTO t VALUES (9, 'z')")
    assert sorted(sql("ROLLBACK; SELECT * FROM t")) == [*BEFORE, (9, "z")]


def test_a_large_upsert_leaves_the_uncommitted_rows_of_others(account, sql, rebuilds):
    other = account.connect(database="LAB", schema="S", autocommit=False)
    other.cursor().execute("INSERT INTO t VALUES (9, 'z')")
    sql(UPSERT)
    other.commit()
    assert sorted(sql("SELECT * FROM t")) == [*AFTER, (9, "z")]


@pytest.mark.parametrize(("row", "errno"), [("(2, 'z')", 100090), ("(4, 'long')", 100078)])
def test_a_large_upsert_that_fails_changes_nothing(sql, rebuilds, row, errno):
    assert outcome(sql, f"INSERT INTO s VALUES {row}; {UPSERT}") == errno
    assert sorted(sql("SELECT * FROM t")) == BEFORE
    assert sql(f"DELETE FROM s WHERE (k, v) = {row}; {UPSERT}") == [(1, 2)]


def texts(chance):
    def digits(most):
        return "".join(chance.choices("0459", k=chance.randint(1, most)))

    numbers = [f"{chance.choice(['', '-'])}{digits(5)}.{digits(18)}" for _ in range(150)]
    numbers += [digits(20) for _ in range(20)] + ["999.995", "-0.005", " 1", "1e2", "1_0", "0x1", ""]
    days = ["2027-02-28", "2027-02-29", "0001-01-01", "9999-12-31", "2027-13-01", "1/2/2027", "epoch"]
    clocks = ["", " 23:59:59", "T01:02:03.5", " 24:00:00", " 01:02:03.1234560", " 01:02:03+02", " 1:2:60"]
    moments = [day + clock for day in days for clock in clocks]
    return {
        **dict.fromkeys(("NUMBER(5, 2)", "NUMBER(18, 4)", "INT", "FLOAT"), numbers),
        **dict.fromkeys(("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_NTZ(0)"), moments),
        "BOOLEAN": ["true", "False", "TRUE", "on", "2"],
    }


def test_a_column_of_texts_converts_as_constants_do(sql):
    for kind, given in texts(random.Random(1)).items():
        literals = list(map(string_literal, given))
        (constants,) = sql(f"SELECT {', '.join(f'TRY_CAST({each} AS {kind})' for each in literals)}")
        rows = ", ".join(f"({n}, {each})" for n, each in enumerate(literals))
        column = sql(f"SELECT TRY_CAST($2 AS {kind}) FROM VALUES {rows} ORDER BY $1")
        assert [each for (each,) in column] == list(constants), kind


@pytest.mark.parametrize("paramstyle", ["pyformat", "qmark"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("NUMBER(5, 2)", [1, Decimal("-2.345"), None]),
        ("NUMBER(5, 2)", [1, 1000]),
        ("INT", [10**37, "7"]),
        ("INT NOT NULL", [None]),
        ("INT", ["seven"]),
        ("FLOAT", [0.1, 1e-30, 2 / 3]),
        ("VARCHAR", ["it's", "a\\b\0\1\n", "", "é😀", None]),
        ("VARCHAR", [Decimal("1.50"), 2]),
        ("VARCHAR(2)", ["long"]),
        ("BOOLEAN", [True, False, None]),
        ("DATE", [date(2027, 3, 1)]),
        ("TIMESTAMP_LTZ", [datetime(2027, 3, 1, 2, 3, 4, 5), None]),
        ("VARIANT", ["text"]),
    ],
)
def test_many_constants_are_stored_as_few_are(account, sql, monkeypatch, paramstyle, kind, values):
    cursor = account.connect(database="LAB", schema="S", paramstyle=paramstyle).cursor()

    def load(many):
        monkeypatch.setattr(constant_rows, "MANY", many)
        sql(f"CREATE OR REPLACE TABLE t (n INT IDENTITY, v {kind})")
        mark = "?" if paramstyle == "qmark" else "%s"
        cursor.executemany(f"INSERT INTO t (v) VALUES ({mark})", [(each,) for each in values])
        return sql("SELECT * FROM t ORDER BY n")

    assert outcome(load, 1) == outcome(load, 100)


@pytest.mark.parametrize(
    "statements",
    [
        ["SELECT SYSTEM$CURRENT_USER_TASK_NAME()"],
        ["CREATE DATABASE d", "SELECT * FROM information_schema.tables"],
        ["CREATE DATABASE d", "CREATE TABLE t (n INT)", "SELECT * FROM @%t"],
        ["SELECT * FROM TABLE(snowflake.information_schema.task_history())"],
        ["SHOW TASKS"],
    ],
)
def test_a_new_process_loads_what_a_statement_needs(statements):
    code = f"""from flake_orch.emulator import Emulator
cursor = Emulator().connect().cursor()
print([cursor.execute(each).description for each in {statements}][-1] is not None)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def test_common_statements_are_where_they_are_looked_for():
    from flake_orch.emulator.sessions.dispatch import HANDLERS

    loading.load_all()
    assert {key: HANDLERS[key].__module__.split(".", 2)[2] for key in loading.COMMON} == loading.COMMON
