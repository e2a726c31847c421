"""One interface, twice: the real connector over HTTP, and the connection in process."""

import gzip
import io
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
import snowflake.connector
from snowflake.connector import DictCursor
from snowflake.connector.errors import Error, IntegrityError, ProgrammingError

from tests.support.clients import ENDLESS, eventually, make_digits

TYPED = """CREATE TABLE typed (i INT, d NUMBER(5,2), f FLOAT, s STRING, b BOOLEAN, x BINARY, day DATE, t TIME,
    ts TIMESTAMP)"""
ROW = (
    10**30,
    Decimal("-2.50"),
    0.1,
    "it's \\ 100% ? é\n",
    True,
    b"\x00\xff",
    date(1960, 1, 2),
    time(3, 4, 5, 6),
    datetime(1969, 12, 31, 23, 59, 58, 500),
)


@pytest.fixture(params=["http", "in process"])
def connect(request, account, served):
    opened = []

    def connect(**options):
        if request.param == "http":
            opened.append(snowflake.connector.connect(**served, **options))
        else:
            opened.append(account.connect(database="LAB", schema="S", **options))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()


@pytest.fixture
def cursor(connect):
    cursor = connect().cursor()
    cursor.execute("CREATE TABLE t (n INT NOT NULL)")
    return cursor


def numbers(cursor):
    return [n for (n,) in cursor.execute("SELECT n FROM t ORDER BY n")]


@pytest.mark.parametrize("style", ["pyformat", "qmark", "numeric"])
def test_every_type_survives_binding(connect, style):
    cursor = connect(paramstyle=style).cursor()
    cursor.execute(TYPED)
    marks = ", ".join({"pyformat": "%s", "qmark": "?", "numeric": f":{n}"}[style] for n in range(1, 10))
    assert cursor.execute(f"INSERT INTO typed VALUES ({marks})", ROW).rowcount == 1
    assert cursor.executemany(f"INSERT INTO typed VALUES ({marks})", [ROW, ROW]).rowcount == 2
    cursor.execute(f"INSERT INTO typed VALUES ({marks})", [None] * 9)
    assert cursor.execute("SELECT * FROM typed ORDER BY i").fetchall() == [ROW] * 3 + [(None,) * 9]


def test_named_and_list_parameters(cursor):
    cursor.executemany("INSERT INTO t VALUES (%(n)s)", [{"n": n} for n in range(4)])
    assert cursor.execute("SELECT sum(n) FROM t WHERE n IN (%s)", [[1, 3]]).fetchone() == (4,)
    assert cursor.executemany("DELETE FROM t WHERE n = %s", [[0], [1], [9]]).rowcount == 2


@pytest.mark.parametrize("style, mark", [("qmark", "?"), ("pyformat", "%s")])
def test_a_bulk_insert_is_atomic(connect, cursor, style, mark):
    with pytest.raises(Error, match="non-nullable"):
        connect(paramstyle=style).cursor().executemany(f"INSERT INTO t VALUES ({mark})", [[1], [None]])
    assert numbers(cursor) == []


def test_instants_come_in_the_session_zone(connect):
    cursor = connect(session_parameters={"timezone": "Asia/Tokyo"}).cursor()
    (now,) = cursor.execute("SELECT CURRENT_TIMESTAMP").fetchone()
    assert (now, now.utcoffset()) == (datetime(2027, 3, 1, tzinfo=UTC), timedelta(hours=9))


def test_fetching(connect, cursor):
    cursor.execute("INSERT INTO t VALUES (1), (2), (3), (4)")
    cursor.execute("SELECT n FROM t ORDER BY n")
    assert (cursor.rowcount, cursor.fetchone(), cursor.fetchmany(2), list(cursor)) == (
        4,
        (1,),
        [(2,), (3,)],
        [(4,)],
    )
    assert cursor.fetchone() is None
    assert connect().cursor(DictCursor).execute("SELECT max(n) AS top FROM t").fetchall() == [{"TOP": 4}]


def test_describe_runs_nothing(cursor):
    (column,) = cursor.describe("SELECT n::NUMBER(5,2) AS half FROM t")
    assert (column.name, column.type_code, column.precision, column.scale) == ("HALF", 0, 5, 2)
    cursor.describe("INSERT INTO t VALUES (1)")
    assert numbers(cursor) == []


def test_pandas(connect):
    cursor = connect(paramstyle="qmark").cursor()
    cursor.execute(TYPED)
    cursor.execute("INSERT INTO typed VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (7, *ROW[1:]))
    frame = cursor.execute("SELECT i, f, s, day, ts FROM typed").fetch_pandas_all()
    assert frame.iloc[0].to_dict() == {"I": 7, "F": 0.1, "S": ROW[3], "DAY": ROW[6], "TS": ROW[8]}
    assert frame["I"].dtype.kind == "i"
    assert list(cursor.execute("SELECT i FROM typed WHERE FALSE").fetch_pandas_all().columns) == ["I"]


def test_a_large_result(cursor):
    make_digits(cursor)
    rows = cursor.execute("SELECT a.n, b.n FROM digits a, digits b WHERE a.n < 100").fetchall()
    assert len(set(rows)) == 50_000


def test_errors(cursor):
    with pytest.raises(ProgrammingError) as caught:
        cursor.execute("SELECT * FROM absent")
    assert (caught.value.errno, caught.value.sqlstate) == (2003, "42S02")
    assert "ABSENT" in caught.value.msg
    assert len(caught.value.sfqid) == 36
    with pytest.raises(IntegrityError):
        cursor.execute("INSERT INTO t VALUES (NULL)")


def test_several_statements(cursor):
    script = "INSERT INTO t VALUES (1), (2); SELECT count(*) FROM t;"
    with pytest.raises(ProgrammingError, match="count 2 did not match"):
        cursor.execute(script)
    assert cursor.execute(script, num_statements=2).rowcount == 2
    assert cursor.nextset().fetchall() == [(2,)]
    assert cursor.nextset() is None
    with pytest.raises(ProgrammingError, match="Division by zero"):
        cursor.execute("INSERT INTO t VALUES (3); SELECT 1 / 0; INSERT INTO t VALUES (4)", num_statements=0)
    assert numbers(cursor) == [1, 2, 3]
    assert [each.fetchall() for each in cursor.connection.execute_string("SELECT ';'; SELECT 2")] == [
        [(";",)],
        [(2,)],
    ]


def test_statement_parameters_last_one_statement(account, connect):
    cursor = connect(session_parameters={"QUERY_TAG": "session"}).cursor()
    ids = [cursor.execute("SELECT 1", _statement_params=each).sfqid for each in ({"QUERY_TAG": "own"}, None)]
    assert [account.engine.jobs.queries[each].tag for each in ids] == ["own", "session"]


def test_without_autocommit_a_block_commits_or_rolls_back(connect, cursor):
    with connect(autocommit=False) as connection:
        connection.cursor().execute("INSERT INTO t VALUES (1)")
        assert numbers(cursor) == []
    with pytest.raises(KeyError), connect(autocommit=False) as connection:
        connection.cursor().execute("INSERT INTO t VALUES (2)")
        raise KeyError
    assert numbers(cursor) == [1]


def test_an_async_query_ends_by_the_virtual_clock(account, cursor):
    connection = cursor.connection
    cursor.execute_async("SELECT SYSTEM$WAIT(1, 'HOURS')")
    query_id = cursor.sfqid
    assert connection.is_still_running(connection.get_query_status(query_id))
    account.advance(timedelta(hours=1))
    assert connection.get_query_status_throw_if_error(query_id).name == "SUCCESS"
    cursor.get_results_from_sfqid(query_id)
    assert cursor.fetchall() == [("waited 1 hours",)]


@pytest.mark.parametrize("query", [ENDLESS, "SELECT SYSTEM$WAIT(1000)"], ids=["computing", "waiting"])
def test_cancel_and_timeout(cursor, query):
    make_digits(cursor)
    connection = cursor.connection
    cursor.execute_async(query)
    query_id = cursor.sfqid
    assert cursor.abort_query(query_id)
    eventually(lambda: not connection.is_still_running(connection.get_query_status(query_id)))
    with pytest.raises(ProgrammingError, match="canceled"):
        connection.get_query_status_throw_if_error(query_id)
    with pytest.raises(Error) as caught:
        cursor.execute(query, timeout=1)
    assert caught.value.errno in (604, 630)  # connector 5 leaves the timeout to the server
    assert numbers(cursor) == []


def test_put_and_get(cursor, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("a b.csv", "c.csv"):
        (tmp_path / name).write_text(name)
    cursor.execute("CREATE STAGE files")
    put = f"PUT 'file://{tmp_path}/*.csv' @files/in"
    rows = sorted((row[1], row[6]) for row in cursor.execute(put))
    assert rows == [("a b.csv.gz", "UPLOADED"), ("c.csv.gz", "UPLOADED")]
    first = cursor.execute("LIST @files").fetchall()
    (tmp_path / "c.csv").write_text("changed")
    assert cursor.execute(put.replace("*", "c")).fetchone()[6] == "SKIPPED"
    assert cursor.execute(put).execute("LIST @files").fetchall() == first
    assert cursor.execute(f"{put} OVERWRITE = TRUE").execute("LIST @files").fetchall() != first
    cursor.execute("PUT file://d.txt @files AUTO_COMPRESS = FALSE", file_stream=io.BytesIO(b"streamed"))
    names = [row[0] for row in cursor.execute("LIST @files")]
    assert names == ["files/d.txt", "files/in/a b.csv.gz", "files/in/c.csv.gz"]
    assert len(cursor.execute(f"GET @files 'file://{tmp_path}/out' PATTERN = '.*[bd][.].*'").fetchall()) == 2
    assert gzip.decompress(next((tmp_path / "out").rglob("a b.csv.gz")).read_bytes()) == b"a b.csv"
    assert (tmp_path / "out/d.txt").read_bytes() == b"streamed"
    with pytest.raises(Error, match="exist"):
        cursor.execute(f"PUT 'file://{tmp_path}/absent.csv' @files")


def test_a_bind_may_name_its_type(connect):
    moment = datetime(2027, 1, 2, 3, 4, tzinfo=timezone(timedelta(hours=2)))
    binds = [("TIMESTAMP_TZ", moment), ("TIMESTAMP_LTZ", moment)]
    assert connect(paramstyle="qmark").cursor().execute("SELECT ?, ?", binds).fetchall() == [(moment, moment)]
