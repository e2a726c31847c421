"""EXECUTE IMMEDIATE FROM, and XML files."""

from datetime import timedelta

import pytest
from snowflake.connector.errors import ProgrammingError


def test_a_task_runs_a_template_that_runs_its_neighbour(account, sql):
    sql("CREATE STAGE code")
    sql("CREATE TABLE t (n INT)")
    account.put(
        "@lab.s.code/a",
        "main.sql",
        b"INSERT INTO t VALUES ({{ first }});\nEXECUTE IMMEDIATE FROM '../more.sql';",
    )
    account.put("@lab.s.code", "more.sql", b"INSERT INTO t VALUES (2); SELECT COUNT(*) FROM t")
    run = "EXECUTE IMMEDIATE FROM @code/a/main.sql USING (first => 1)"
    assert "VALUES (1)" in sql(f"{run} DRY_RUN = TRUE")[0][0]
    assert sql(run) == [(2,)]
    sql(f"CREATE TASK again AS BEGIN {run}; END")
    sql("EXECUTE TASK again")
    account.advance(timedelta(minutes=1))
    assert sql("SELECT SUM(n) FROM t") == [(6,)]
    with pytest.raises(ProgrammingError, match="'first' is undefined"):
        sql("EXECUTE IMMEDIATE FROM @code/a/main.sql USING (other => 1)")
    with pytest.raises(ProgrammingError, match="not found"):
        sql("EXECUTE IMMEDIATE FROM @code/absent.sql")


def test_an_xml_file_gives_a_row_for_each_element(account, sql):
    sql("CREATE STAGE box")
    sql("CREATE TABLE t (v VARIANT)")
    account.put(
        "@lab.s.box", "a.xml", b'<?xml version="1.0"?>\n<all><row id="1"><n>5</n></row><row id="2"/></all>'
    )
    sql("COPY INTO t FROM @box FILE_FORMAT = (TYPE = XML STRIP_OUTER_ELEMENT = TRUE)")
    assert sql("""SELECT v:"@id"::INT, XMLGET(v, 'n'):"$"::INT FROM t""") == [(1, 5), (2, None)]
