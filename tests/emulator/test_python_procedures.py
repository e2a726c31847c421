import json
import socket
import textwrap
from datetime import timedelta

import pytest
from snowflake.connector.errors import ProgrammingError


@pytest.fixture
def create(sql):
    def create(body, returns="STRING", parameters="", names=""):
        code = f"def run(session, {names}):\n" + textwrap.indent(textwrap.dedent(body), "    ")
        sql(f"""CREATE OR REPLACE PROCEDURE p({parameters}) RETURNS {returns} LANGUAGE PYTHON
            RUNTIME_VERSION = 3.11 PACKAGES = ('snowflake-snowpark-python') HANDLER = 'run' AS $${code}$$""")

    return create


def test_dataframes_run_in_the_callers_transaction(sql, create):
    sql("CREATE TABLE t (k STRING, n INT); CREATE TABLE totals (k STRING, n INT)")
    body = """
        from snowflake.snowpark.functions import col, sum as total
        from snowflake import telemetry
        print("this goes nowhere", telemetry.add_event("nor this"))
        sums = session.table(source).filter(col("n") > floor).group_by("k").agg(total("n").alias("n"))
        rows = sums.sort("k").collect()
        for row in rows:
            session.sql("INSERT INTO totals VALUES (?, ?)", params=[row.K, row["N"]]).collect()
        session.close()
        return {"rows": [list(row) for row in rows], "columns": sums.columns}
    """
    create(body, "VARIANT", "source STRING, floor INT", "source, floor")
    [(returned,)] = sql("BEGIN; INSERT INTO t VALUES ('a', 1), ('a', 2), ('a', 3), ('b', 4); CALL p('t', 1)")
    assert json.loads(returned) == {"rows": [["a", 5], ["b", 4]], "columns": ["K", "N"]}
    assert sql("SELECT COUNT(*) FROM totals") == [(2,)]
    assert sql("ROLLBACK; SELECT COUNT(*) FROM totals") == [(0,)]


def test_a_table_is_returned(sql, create):
    create("return session.sql('SELECT 1 AS a, 2 AS b').select('b')", "TABLE()")
    assert sql("CALL p()") == [(2,)]


def test_errors(sql, create):
    create("""
        try:
            session.sql("SELECT 1 / 0").collect()
        except Exception as error:
            raise ValueError(error.sql_error_code)
    """)
    with pytest.raises(ProgrammingError, match=r"(?s)100357.*_udf_code.py.*ValueError: 100051"):
        sql("CALL p()")


def test_a_gap_in_the_emulator_cannot_be_caught(sql, create):
    create("""
        try:
            session.sql("EXECUTE NOTEBOOK n()").collect()
        finally:
            return "fine"
    """)
    with pytest.raises(ProgrammingError, match="unsupported"):
        sql("CALL p()")


def test_time_is_virtual(account, sql, create):
    create("""
        import datetime, time
        time.sleep(90)
        session.sql("INSERT INTO t VALUES (?)", [datetime.datetime.now(datetime.UTC).isoformat()]).collect()
    """)
    sql("CREATE TABLE t (at STRING); CREATE TASK naps AS CALL p(); EXECUTE TASK naps")
    account.advance(timedelta(minutes=2))
    assert sql("SELECT at FROM t") == [("2027-03-01T00:01:30+00:00",)]


def test_a_missing_module_is_a_gap(sql, create):
    create("try:\n    import not_installed\nexcept Exception:\n    return 'fine'")
    with pytest.raises(ProgrammingError, match=r"unsupported.*not_installed"):
        sql("CALL p()")


def test_other_languages_fail_when_called(sql):
    sql("CREATE PROCEDURE j() RETURNS INT LANGUAGE JAVA HANDLER = 'A.b' AS 'class A {}'")
    with pytest.raises(ProgrammingError, match="unsupported: Java procedures"):
        sql("CALL j()")


def test_the_network_is_not_reached_by_accident(sql, create):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        create(f"import socket\nsocket.create_connection({listener.getsockname()})")
        with pytest.raises(ProgrammingError, match="unsupported: network access"):
            sql("CALL p()")


def test_pandas_both_ways(sql, create):
    create("""
        frame = session.sql("SELECT 1 AS n UNION ALL SELECT 2").to_pandas()
        frame["TEN"] = frame["N"] * 10
        session.write_pandas(frame, "T", auto_create_table=True)
        return len(frame)
    """)
    assert sql("CALL p()") == [("2",)]
    assert sorted(sql("SELECT n, ten FROM t")) == [(1, 10), (2, 20)]


def test_threads_share_the_session(sql, create):
    create("""
        from concurrent.futures import ThreadPoolExecutor
        return list(ThreadPoolExecutor(3).map(lambda n: session.sql(f"SELECT {n}").collect()[0][0], range(9)))
    """)
    assert sql("CALL p()") == [(str(list(range(9))),)]


def test_rows_are_iterated(sql, create):
    create("""
        rows = session.sql("SELECT 1 AS n UNION ALL SELECT 2")
        return sum(row.N for row in rows.to_local_iterator()), sum(map(len, rows.to_pandas_batches()))
    """)
    assert sql("CALL p()") == [("(3, 2)",)]


def test_write_pandas_fills_variants_without_a_warning(sql, create):
    sql("CREATE TABLE t (a VARIANT, b VARIANT)")
    create("""
        import numpy, pandas, warnings
        frame = pandas.DataFrame({"A": ["x", "y"], "B": [numpy.array([1]), None]})
        with warnings.catch_warnings(record=True) as caught:
            session.write_pandas(frame, "T", use_logical_type=True)
        return sum("use_logical_type" in str(each.message) for each in caught)
    """)
    assert sql("CALL p()") == [("0",)]
    assert sql("SELECT a::STRING, TO_JSON(b) FROM t ORDER BY 1") == [("x", "[1]"), ("y", None)]


def test_files_go_to_and_from_a_stage(sql, create, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    body = f"""
        import io
        stream = io.BytesIO()
        stream.write(b"2")
        puts = session.file.put("{tmp_path}/*.csv", "box/in")
        puts += [session.file.put_stream(stream, "@box/in/it's.csv", auto_compress=False) for _ in "12"]
        got = session.file.get("@box/in/it", "{tmp_path}/out") + session.file.get("@box/none", "{tmp_path}")
        unpacked = session.file.get_stream("@box/in/a.csv.gz", decompress=True).read().decode()
        return [[each.target, each.status] for each in puts] + [[each.file for each in got], unpacked]
    """
    create(body, "VARIANT")
    [(returned,)] = sql("CREATE STAGE box; CALL p()")
    puts = [["a.csv.gz", "UPLOADED"], ["it's.csv", "UPLOADED"], ["it's.csv", "SKIPPED"]]
    assert json.loads(returned) == [*puts, ["it's.csv"], "1\n"]
    assert (tmp_path / "out/it's.csv").read_text() == "2"
    assert sql("SELECT $1 FROM @box ORDER BY 1") == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("file.get_stream('@box/none.csv')", "caught.*not found"),
        ("file.get('@nowhere', 'unused')", "caught.*does not exist"),
        ("file.get('@outside', 'unused')", "caught.*external stage"),
        ("file.put('none.csv', '@box')", "caught.*doesn't exist"),
        ("file.get('@box', 'unused', pattern='.*')", "unsupported.*pattern"),
        ("sql('/* own */ GET @box file://unused').collect()", "unsupported: a PUT or GET statement"),
    ],
)
def test_transfers_that_fail(sql, create, call, message):
    create(
        f"try:\n    session.{call}\nexcept Exception as error:\n    raise ValueError('caught', str(error))"
    )
    with pytest.raises(ProgrammingError, match=message):
        sql("CREATE STAGE box; CREATE STAGE outside URL = 's3://bucket'; CALL p()")
