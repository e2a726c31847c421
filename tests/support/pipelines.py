"""Sound pipelines of many shapes. Each takes rows from `src (id, v)`; `result` queries what it stores."""

from typing import NamedTuple

from flake_orch.files.load import loads
from flake_orch.model import Context


class Pipeline(NamedTuple):
    sql: str
    result: str = "SELECT id, v FROM dst"
    edits: str = ""  # what its source does besides new keys: "update", or "repeat" a key

    def project(self):
        return loads(self.sql, context=Context("LAB", "S"))


def _tables(*names):
    return "".join(f"CREATE TABLE {name} (id INT, v INT);\n" for name in ("src", "dst", *names))


def _block(*statements):
    return "BEGIN\n" + "".join(f"  {each};\n" for each in statements) + "END"


def _atomic(*statements):
    return _block("BEGIN TRANSACTION", *statements, "COMMIT")


STANDARD = "CREATE STREAM s ON TABLE src;\n"
APPENDS = "CREATE STREAM s ON TABLE src APPEND_ONLY = TRUE;\n"
SECOND = "CREATE STREAM s2 ON TABLE src APPEND_ONLY = TRUE;\n"
UNGATED = "CREATE TASK t WAREHOUSE = wh SCHEDULE = '5 MINUTE'"
ROOT = f"{UNGATED} WHEN SYSTEM$STREAM_HAS_DATA('s') AS\n"
CHILD = "CREATE TASK u WAREHOUSE = wh AFTER t AS\n"
BOTH = "SELECT 1, id, v FROM dst UNION ALL SELECT 2, id, v FROM audit"
TO_DST, TO_AUDIT = "INSERT INTO dst SELECT id, v FROM s", "INSERT INTO audit SELECT id, v FROM s"
TO_WORK, FROM_WORK = "INSERT INTO wrk SELECT id, v FROM s", "INSERT INTO dst SELECT id, v FROM wrk"
HALVES = " WHERE NOT (METADATA$ACTION = 'DELETE' AND METADATA$ISUPDATE)"
LATEST = " QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY v DESC) = 1"
UPSERT = (
    "ON dst.id = c.id {}WHEN MATCHED THEN UPDATE SET v = c.v WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.v)"
)
DELETES = "WHEN MATCHED AND c.METADATA$ACTION = 'DELETE' THEN DELETE "
_TWO_READS = ("BEGIN TRANSACTION", TO_DST, TO_AUDIT, "COMMIT")
_JAVASCRIPT = "".join(f'  snowflake.execute({{sqlText: "{each}"}});\n' for each in _TWO_READS)
_PYTHON = "".join(f'    session.sql("{each}").collect()\n' for each in _TWO_READS)

SOUND = {
    "append": Pipeline(f"{_tables()}{APPENDS}{ROOT}{TO_DST};"),
    "mirror": Pipeline(
        f"{_tables()}{STANDARD}{ROOT}MERGE INTO dst USING (SELECT * FROM s{HALVES}) c "
        f"{UPSERT.format(DELETES)};",
        edits="update",
    ),
    "upsert": Pipeline(
        f"{_tables()}{APPENDS}{ROOT}MERGE INTO dst USING (SELECT id, v FROM s{LATEST}) c "
        f"{UPSERT.format('')};",
        edits="repeat",
    ),
    "delete and insert": Pipeline(
        f"{_tables()}{STANDARD}{ROOT}"
        + _atomic(
            "DELETE FROM dst WHERE id IN (SELECT id FROM s)", f"{TO_DST} WHERE METADATA$ACTION = 'INSERT'"
        ),
        edits="update",
    ),
    "history of type 2": Pipeline(
        "CREATE TABLE src (id INT, v INT);\n"
        "CREATE TABLE dst (sk INT AUTOINCREMENT, id INT, v INT, since TIMESTAMP_LTZ, until TIMESTAMP_LTZ);\n"
        f"{STANDARD}{ROOT}"
        + _atomic(
            "UPDATE dst SET until = CURRENT_TIMESTAMP() FROM s "
            "WHERE dst.id = s.id AND until IS NULL AND METADATA$ACTION = 'DELETE'",
            "INSERT INTO dst (id, v, since) SELECT id, v, CURRENT_TIMESTAMP() FROM s "
            "WHERE METADATA$ACTION = 'INSERT'",
        ),
        "SELECT id, v FROM dst WHERE until IS NULL",
        "update",
    ),
    "two targets": Pipeline(f"{_tables('audit')}{APPENDS}{ROOT}{_block(*_TWO_READS)};", BOTH),
    "a stream for each child": Pipeline(
        f"{_tables('audit')}{APPENDS}{SECOND}{UNGATED} AS\n{TO_DST};\n{CHILD}{TO_AUDIT}2;", BOTH
    ),
    "a stream for each graph": Pipeline(
        f"{_tables('audit')}{APPENDS}{SECOND}{ROOT}{TO_DST};\n"
        f"CREATE TASK u WAREHOUSE = wh SCHEDULE = '10 MINUTE' "
        f"WHEN SYSTEM$STREAM_HAS_DATA('s2') AS\n{TO_AUDIT}2;",
        BOTH,
    ),
    "a work table": Pipeline(
        f"{_tables('wrk')}{APPENDS}{UNGATED} AS\n{TO_WORK};\n{CHILD}{_atomic(FROM_WORK, 'DELETE FROM wrk')};"
    ),
    "a temporary table": Pipeline(
        f"{_tables('audit')}{APPENDS}{ROOT}"
        + _block(
            "CREATE OR REPLACE TEMP TABLE wrk (id INT, v INT)",
            *("BEGIN TRANSACTION", TO_WORK, FROM_WORK, "INSERT INTO audit SELECT id, v FROM wrk", "COMMIT"),
        ),
        BOTH,
    ),
    "a watermark": Pipeline(
        f"{_tables()}CREATE TABLE mark (id INT);\nINSERT INTO mark VALUES (-1);\n{UNGATED} AS\n"
        + _atomic(
            "INSERT INTO dst SELECT id, v FROM src WHERE id > (SELECT id FROM mark)",
            "UPDATE mark SET id = (SELECT COALESCE(MAX(id), -1) FROM dst)",
        )
    ),
    "the target as watermark": Pipeline(
        f"{_tables()}{UNGATED} AS\n"
        "INSERT INTO dst SELECT id, v FROM src WHERE id > (SELECT COALESCE(MAX(id), -1) FROM dst);"
    ),
    "a landing table": Pipeline(
        f"{_tables()}{UNGATED} AS\n"
        + _atomic("INSERT INTO dst SELECT id, v FROM src", "DELETE FROM src WHERE id IN (SELECT id FROM dst)")
    ),
    "a flag": Pipeline(
        "CREATE TABLE src (id INT, v INT, done BOOLEAN DEFAULT FALSE);\nCREATE TABLE dst (id INT, v INT);\n"
        f"{UNGATED} AS\n"
        + _atomic(
            "INSERT INTO dst SELECT id, v FROM src WHERE NOT done",
            "UPDATE src SET done = TRUE WHERE id IN (SELECT id FROM dst)",
        )
    ),
    "three hops": Pipeline(
        f"{_tables('wrk', 'mid')}{APPENDS}CREATE STREAM sw ON TABLE wrk APPEND_ONLY = TRUE;\n"
        f"CREATE STREAM sm ON TABLE mid APPEND_ONLY = TRUE;\n{ROOT}{TO_WORK};\n"
        f"{CHILD}INSERT INTO mid SELECT id, v * 2 FROM sw;\n"
        "CREATE TASK w WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('sm') AS\n"
        "INSERT INTO dst SELECT id, v FROM sm;"
    ),
    "a running total": Pipeline(
        f"{_tables('audit')}{APPENDS}{ROOT}"
        + _atomic(
            "MERGE INTO dst USING (SELECT id % 2 AS id, SUM(v) AS v FROM s GROUP BY 1) c ON dst.id = c.id "
            "WHEN MATCHED THEN UPDATE SET v = dst.v + c.v WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.v)",
            TO_AUDIT,
        ),
        BOTH,
    ),
    "a full refresh and a log": Pipeline(
        f"{_tables()}CREATE TABLE log (n INT, at TIMESTAMP_LTZ);\n{UNGATED} AS\n"
        + _block("TRUNCATE TABLE dst", "INSERT INTO dst SELECT id, v FROM src")
        + f";\n{CHILD}INSERT INTO log SELECT COUNT(*), CURRENT_TIMESTAMP() FROM dst;"
    ),
    "a cursor": Pipeline(
        f"{_tables('audit')}{APPENDS}{ROOT}DECLARE c CURSOR FOR SELECT id, v FROM s; i INT; n INT;\n"
        + _atomic(
            "FOR r IN c DO i := r.id; n := r.v; INSERT INTO dst VALUES (:i, :n); END FOR",
            TO_AUDIT,
        ),
        BOTH,
    ),
    "a SQL procedure": Pipeline(
        f"{_tables('wrk')}{APPENDS}CREATE PROCEDURE p() RETURNS STRING LANGUAGE SQL AS $$\n"
        + _atomic("DELETE FROM wrk", TO_WORK, FROM_WORK).removesuffix("END")
        + f"EXCEPTION WHEN OTHER THEN ROLLBACK; RAISE;\nEND $$;\n{ROOT}CALL p();"
    ),
    "a JavaScript procedure": Pipeline(
        f"{_tables('audit')}{APPENDS}CREATE PROCEDURE p() RETURNS STRING LANGUAGE JAVASCRIPT AS $$\n"
        f"{_JAVASCRIPT}$$;\n{ROOT}CALL p();",
        BOTH,
    ),
    "a Python procedure": Pipeline(
        f"{_tables('audit')}{APPENDS}CREATE PROCEDURE p() RETURNS STRING LANGUAGE PYTHON "
        "RUNTIME_VERSION = '3.11' "
        f"PACKAGES = ('snowflake-snowpark-python') HANDLER = 'run' AS $$\ndef run(session):\n{_PYTHON}$$;\n"
        f"{ROOT}CALL p();",
        BOTH,
    ),
}
