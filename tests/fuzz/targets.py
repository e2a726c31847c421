"""What the fuzzer feeds. Each target takes any text, and may raise only our own errors."""

import itertools
from contextlib import suppress
from datetime import UTC, datetime

from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads
from flake_orch.files.reading.worksheet import pieces
from flake_orch.lint import lint
from flake_orch.model import Context, Name, Task
from flake_orch.model.schedule import parse_schedule
from flake_orch.sql.syntax.condition import parse_condition
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.render import render_stream, render_task
from flake_orch.sql.syntax.scripting import read_procedure, sql_statements
from flake_orch.sql.syntax.split import split, statement_text
from flake_orch.sql.syntax.streams import read_stream
from flake_orch.sql.syntax.tasks import alter_task, read_task
from flake_orch.sql.syntax.tokens import Cursor

CONTEXT = Context("D", "S")
NAME = Name("D", "S", "T")


def splitter(text):
    with suppress(FlakeOrchError):
        for cursor in split(text):
            assert statement_text(cursor).strip()
    list(pieces(text))


def _round_trip(read, render, text):
    made = read(Cursor(text), NAME, CONTEXT)
    cursor = Cursor(written := render(made))
    read_header(cursor)
    try:
        again = read(cursor, NAME, CONTEXT)
    except FlakeOrchError as error:
        raise AssertionError(written) from error
    assert again == made, written


def task(text):
    with suppress(FlakeOrchError):
        _round_trip(read_task, render_task, text)
    with suppress(FlakeOrchError):
        alter_task(Cursor(text), Task(NAME, "SELECT 1"))


def stream(text):
    _round_trip(read_stream, render_stream, text)


def scripting(text):
    with suppress(FlakeOrchError):
        read_procedure(Cursor(text), NAME)
    sql_statements(text)


def schedule(text):
    after = datetime(2027, 3, 13, tzinfo=UTC)
    ticks = [after, *itertools.islice(parse_schedule(text).ticks(after), 3)]
    assert ticks == sorted(set(ticks))


def when(text):
    parse_condition(text).streams(CONTEXT)


def script(text):
    """All the parsers together, with the replay and the lint rules."""
    lint(loads(text, context=CONTEXT))


_BLOCK = """DECLARE c CURSOR FOR SELECT 1; e EXCEPTION (-20001, 'x');
BEGIN FOR r IN c DO IF (r.a) THEN RAISE e; END IF; END FOR;
LET n := (SELECT 1); EXECUTE IMMEDIATE 'CALL p()'; EXCEPTION WHEN OTHER THEN RETURN 1; END"""
_TASK = "SCHEDULE = '5 M' CONFIG = '{}' TIMEZONE = 'UTC' WHEN SYSTEM$STREAM_HAS_DATA('s') AS CALL p()"
_STREAM = "ON TABLE a AT (OFFSET => -1) APPEND_ONLY = TRUE COMMENT = 'c'"
SEEDS = {
    splitter: [
        _BLOCK,
        "SELECT 'a;' /* ; */, $$;$$\nCREATE TASK t AS BEGIN SELECT CASE WHEN a THEN 1 END; END;",
    ],
    task: [
        _TASK,
        'WAREHOUSE = "w" AFTER a, s.b EXECUTE AS USER u AS SELECT 1',
        "SET FINALIZE = a, LOCK_TIMEOUT = 5",
    ],
    stream: [
        _STREAM,
        "COPY GRANTS ON DIRECTORY(@s)",
        "WITH TAG (a = 'b') ON EXTERNAL TABLE e INSERT_ONLY = TRUE",
    ],
    scripting: [
        _BLOCK,
        "(a INT DEFAULT 1) RETURNS TABLE (b TEXT) LANGUAGE SQL AS BEGIN LOOP BREAK; END LOOP; END",
    ],
    schedule: ["10 MINUTES", "USING CRON */5 1-3 L,2 JAN-MAR 5L,SUN America/New_York"],
    when: ["NOT SYSTEM$STREAM_HAS_DATA('a.b') OR SYSTEM$GET_PREDECESSOR_RETURN_VALUE()::INT IN (-1, 2e3)"],
    script: [
        f"CREATE TABLE a (n NUMBER(3)); CREATE STREAM s {_STREAM}; CREATE TASK t {_TASK}",
        f"CREATE PROCEDURE p(a INT) RETURNS INT AS {_BLOCK}; CALL p(1); DROP PROCEDURE p(INT)",
        "SET v = UPPER('a') || 1; CREATE SCHEMA IDENTIFIER($v) CLONE s; ALTER SCHEMA a1 SWAP WITH s; USE d.s",
        "CREATE VIEW v AS WITH w AS (SELECT * FROM a JOIN @b) SELECT q.NEXTVAL; ALTER VIEW v RENAME TO u",
        "DEFINE TASK t STARTED AS MERGE INTO a USING s WHEN MATCHED THEN DELETE; CREATE STREAM s ON VIEW v",
        "EXECUTE IMMEDIATE $$BEGIN CREATE TASK t AS CALL p; END$$; SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('t')",
        "CREATE TASK t AS SELECT 1; CREATE TASK u CLONE t; GRANT OWNERSHIP ON TASK t TO ROLE r; DROP TASK t",
    ],
}


def run(target, text):
    with suppress(FlakeOrchError):
        target(text)
