import pytest
from snowflake.connector import ProgrammingError

from flake_orch import deploy
from flake_orch.files.load import loads
from tests.support.deploying import PIPELINE, RESUME

FILES = f"""{PIPELINE} {RESUME}
CREATE TABLE base (id INT); CREATE VIEW inner_v AS SELECT id FROM base;
CREATE VIEW v AS SELECT id FROM inner_v;
CREATE TABLE public.lone (id INT); CREATE VIEW unwatched AS SELECT id FROM raw;
CREATE STAGE files; CREATE PIPE ingest AS COPY INTO landed FROM @files;
CREATE STAGE listed DIRECTORY = (ENABLE = TRUE); CREATE STREAM arrivals ON STAGE listed;
CREATE FUNCTION peek() RETURNS TABLE (id INT) AS 'SELECT id FROM lab.s.changes';
CREATE DATABASE far; CREATE STREAM on_view ON VIEW lab.s.v; CREATE STREAM remote ON TABLE lab.public.lone;
CREATE TASK rebuild WAREHOUSE = wh SCHEDULE = '1 HOUR' AS CREATE OR REPLACE TABLE lab.s.raw (id INT);
USE SCHEMA lab.s;
"""
NEW_ROOT = "CREATE OR REPLACE TASK root SCHEDULE = '5 MINUTE' AS SELECT 5;"
SCRIPTS = {
    "refused": [
        "BEGIN SHOW TASKS ->> -- then\n DROP TABLE raw; END",
        "CREATE OR REPLACE TABLE raw (id INT)",
        'drop table if exists LAB.S."RAW"',
        "ALTER TABLE landed SWAP WITH raw",
        "ALTER TABLE raw RENAME TO old; CREATE TABLE raw (id INT)",
        "ALTER TABLE raw RENAME TO old; ALTER TABLE landed RENAME TO raw",
        "ALTER TABLE raw RENAME TO old; DROP TABLE old",
        "ALTER TABLE base RENAME TO old",
        "CREATE OR REPLACE VIEW inner_v AS SELECT 1 AS id",
        "DROP TABLE base",
        "CREATE TEMP TABLE raw (id INT); CREATE OR REPLACE TABLE raw (id INT)",
        "USE SCHEMA public; DROP TABLE lone",
        "DROP SCHEMA public",
        "CREATE SCHEMA next; ALTER SCHEMA next SWAP WITH s",
        "CREATE OR REPLACE DATABASE far",
        "CREATE OR REPLACE STREAM changes ON TABLE raw",
        "CREATE OR REPLACE STREAM changes ON TABLE landed AT (STREAM => 'changes')",
        "DROP STREAM far.public.remote",
        "ALTER TABLE raw SET CHANGE_TRACKING = FALSE",
        "ALTER SCHEMA s SET DATA_RETENTION_TIME_IN_DAYS = 0 MAX_DATA_EXTENSION_TIME_IN_DAYS = 0",
        "SET t = 'raw'; DROP TABLE IDENTIFIER($t)",
        "BEGIN IF (TRUE) THEN EXECUTE IMMEDIATE 'DROP TABLE raw'; END IF; END",
        "CREATE PROCEDURE p() RETURNS INT AS BEGIN DROP TABLE raw; END; CALL p()",
        "CALL unknown(); DROP STREAM changes",
        "CREATE OR REPLACE HYBRID TABLE raw (id INT PRIMARY KEY)",
        "CREATE TEMP TABLE raw (id INT); ALTER TABLE raw RENAME TO kept; DROP TABLE raw",
        "BEGIN IF (FALSE) THEN CREATE TEMP TABLE raw (id INT); END IF; DROP TABLE raw; END",
        "CREATE OR ALTER TABLE raw (id INT) CHANGE_TRACKING = 'false'",
        "ALTER STREAM changes RENAME TO moved; DROP STREAM moved",
        "CREATE OR REPLACE TASK root SCHEDULE = '1 HOUR' AS CREATE OR REPLACE TABLE raw AS SELECT 1 AS id",
        "CREATE TASK t AS CREATE OR REPLACE STREAM changes ON TABLE raw",
        "CREATE TASK t AS ALTER TABLE raw SWAP WITH landed",
        "CREATE ALERT a SCHEDULE = '1 MINUTE' IF (EXISTS (SELECT 1)) THEN DROP TABLE raw",
        "CREATE OR ALTER STAGE listed DIRECTORY = (ENABLE = FALSE)",
        "EXECUTE TASK far.public.rebuild",
        "ALTER TASK far.public.rebuild RESUME",
        "SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('far.public.rebuild')",
        "BEGIN IF (FALSE) THEN ALTER TABLE raw RENAME TO old; END IF; DROP TABLE raw; END",
        "BEGIN IF (FALSE) THEN ALTER SCHEMA s RENAME TO old; END IF; END; DROP STREAM changes",
        "CREATE STREAM k CLONE changes; CREATE TABLE t AS SELECT id FROM k; "
        "CREATE OR REPLACE STREAM changes CLONE k",
    ],
    "hazardous": [
        "CREATE STREAM fresh ON TABLE raw; ALTER TASK root SUSPEND; "
        "ALTER TASK load MODIFY WHEN SYSTEM$STREAM_HAS_DATA('fresh'); ALTER TASK root RESUME",
        "CREATE TEMP VIEW q AS SELECT id FROM changes; CREATE TABLE kept AS SELECT * FROM q",
        "CREATE HYBRID TABLE kept (id INT PRIMARY KEY) AS SELECT id FROM changes",
        "CREATE TABLE kept AS SELECT * FROM TABLE(TO_QUERY('SELECT id FROM changes'))",
        "ALTER FUNCTION peek() RENAME TO look; CREATE TABLE kept AS SELECT * FROM TABLE(look())",
        "CREATE ALERT a IF (EXISTS (SELECT 1)) THEN CREATE TABLE kept AS SELECT * FROM changes",
        "ALTER TASK root SUSPEND; DROP TASK root",
        "INSERT INTO landed SELECT id FROM TABLE(peek())",
        "CREATE OR REPLACE PIPE ingest AS COPY INTO landed FROM @files",
        "ALTER TABLE raw SET MAX_DATA_EXTENSION_TIME_IN_DAYS = 3",
        NEW_ROOT,
        "ALTER TASK root SUSPEND; ALTER TASK load MODIFY AS SELECT 1",
        "CREATE TABLE copied AS SELECT * FROM changes",
        "ALTER TABLE raw DROP COLUMN note",
        "GRANT OWNERSHIP ON ALL TASKS IN SCHEMA s TO ROLE sysadmin",
        "ALTER TASK root SUSPEND; GRANT OWNERSHIP ON TASK root TO ROLE sysadmin; ALTER TASK root RESUME",
        "DROP WAREHOUSE wh",
    ],
    "inconclusive": [
        "CREATE TABLE kept AS SELECT * FROM TABLE(TO_QUERY('SELECT * FROM IDENTIFIER(:t)', t => 'changes'))",
        "CREATE OR ALTER STAGE listed",
        "CREATE TASK t AS CALL unknown(); EXECUTE TASK t",
        "CALL unknown()",
        "DECLARE t TEXT DEFAULT (SELECT MAX(note) FROM raw); BEGIN EXECUTE IMMEDIATE 'DROP TABLE ' || t; END",
        "DECLARE t TEXT DEFAULT 'raw'; BEGIN DROP TABLE IDENTIFIER(:t); END",
        "SET t = (SELECT max(note) FROM raw); DROP TABLE IDENTIFIER($t)",
        "EXECUTE IMMEDIATE FROM @files/migrate.sql",
        "DROP TABLE {{ name }}",
        "DORP TABLE raw",
        "SELECT 'unclosed",
        "SELECT 1 ->> DROP TABLE raw",
        "SELECT 1 ->> /* then */ DROP TABLE raw",
        "ALTER SESSION SET SEARCH_PATH /* first */ = 'lab.public'; DROP TABLE lone",
        "BEGIN USE SCHEMA public; END; DROP TABLE lone",
        'ALTER SESSION SET QUOTED_IDENTIFIERS_IGNORE_CASE = TRUE; DROP TABLE "raw"',
        "CREATE OR REPLACE NOVEL TABLE raw (id INT)",
    ],
    "passed": [
        "EXECUTE TASK root",
        "CREATE TASK again AS EXECUTE TASK again",
        "ALTER TASK root SUSPEND; DROP TASK root; DROP TASK load; DROP TASK tidy",
        "ALTER TABLE raw ADD COLUMN more INT; CREATE TABLE IF NOT EXISTS raw (id INT)",
        "ALTER TABLE raw RENAME TO renamed",
        "ALTER TABLE raw DROP ALL ROW ACCESS POLICIES; ALTER TABLE raw SET CHANGE_TRACKING = TRUE",
        "GRANT OWNERSHIP ON ALL TASKS IN DATABASE lab TO ops; CALL SYSTEM$TASK_DEPENDENTS_ENABLE('root')",
        "CALL SYSTEM$TASK_DEPENDENTS_ENABLE",
        "CREATE OR REPLACE STREAM changes ON TABLE raw AT (STREAM => 'changes')",
        "CREATE STREAM IF NOT EXISTS changes ON TABLE raw; CREATE OR REPLACE STREAM new ON TABLE raw",
        "CREATE OR REPLACE VIEW unwatched AS SELECT 1 AS a; CREATE OR REPLACE TABLE landed (id INT)",
        "CREATE OR REPLACE TEMPORARY TABLE raw (id INT); DROP TABLE raw",
        "CREATE OR REPLACE TABLE public.raw (id INT) -- DROP TABLE raw;",
        "ALTER TABLE raw SET DATA_RETENTION_TIME_IN_DAYS = 30",
        "CREATE PROCEDURE p() RETURNS INT AS BEGIN DROP TABLE raw; END",
        f"{NEW_ROOT} ALTER TASK root RESUME",
        f"{NEW_ROOT} SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('root')",
        f"{NEW_ROOT} CALL SYSTEM$TASK_DEPENDENTS_ENABLE('root')",
    ],
}


@pytest.mark.parametrize("live", [True, False], ids=["live", "offline"])
@pytest.mark.parametrize("verdict", SCRIPTS)
def test_verdicts(site, sql, tmp_path, verdict, live):
    sql(FILES)
    against, file, found = site.connection if live else site.load(FILES), tmp_path / "script.sql", {}
    for script in SCRIPTS[verdict]:
        file.write_text(script)
        found[script] = deploy.guard(file, against, database="lab", schema="s").verdict
    assert found == dict.fromkeys(SCRIPTS[verdict], verdict)
    assert site.connection.writes == []


def test_a_finding_names_its_line_and_the_stream(site, sql, tmp_path):
    sql(FILES)
    (tmp_path / "V2.sql").write_text("USE DATABASE lab;\nBEGIN\n  SELECT 1;\n  DROP TABLE lone;\nEND;")
    worst = deploy.guard(tmp_path / "V2.sql", site.connection).to_json()["statements"][-1]
    assert (worst["line"], worst["risk"]) == (4, "UNRECOVERABLE")
    assert "FAR.PUBLIC.REMOTE" in worst["reason"]


def test_a_change_under_a_started_root_is_a_hazard(site, sql, tmp_path):
    sql(FILES)
    (tmp_path / "V2.sql").write_text("CREATE TASK lab.s.more AFTER load AS SELECT 1")
    (finding,) = deploy.guard(tmp_path / "V2.sql", site.connection).findings
    assert "while the root LAB.S.ROOT is started" in finding.label.reason


def test_a_view_over_a_stream_consumes_it(site, sql, tmp_path):
    sql(PIPELINE + "CREATE VIEW pending AS SELECT id FROM changes")
    (tmp_path / "V2.sql").write_text("USE lab.s; INSERT INTO landed SELECT id FROM pending")
    assert deploy.guard(tmp_path / "V2.sql", site.connection).verdict == "hazardous"


@pytest.mark.parametrize(("role", "verdict"), [("sysadmin", "passed"), ("stranger", "inconclusive")])
def test_it_looks_through_the_roles_that_the_script_uses(site, tmp_path, role, verdict):
    def refuse(sql):
        if sql == "USE ROLE STRANGER":
            raise ProgrammingError("not assigned to this user", errno=3013, sfqid="1")

    site.connection.after = refuse
    (tmp_path / "V2.sql").write_text(f"USE ROLE {role}; DROP TABLE IF EXISTS lab.s.raw")
    assert deploy.guard(tmp_path / "V2.sql", site.connection).verdict == verdict
    assert "USE ROLE " + role.upper() in site.connection.sent


def test_files_without_a_database_cannot_clear_a_qualified_name(tmp_path):
    (tmp_path / "V2.sql").write_text("DROP TABLE prod.public.raw")
    assert deploy.guard(tmp_path / "V2.sql", loads(PIPELINE)).verdict == "inconclusive"


@pytest.mark.parametrize("script", ["ALTER TASK root RESUME", "EXECUTE TASK root"])
def test_starting_an_orchestrators_graph_is_a_hazard(site, tmp_path, script):
    site.apply(PIPELINE + RESUME, scheduler="airflow")
    (tmp_path / "V2.sql").write_text(f"USE lab.s; {script}")
    (finding,) = deploy.guard(tmp_path / "V2.sql", site.connection).findings
    assert finding.label.hazard
    assert "airflow drives it" in finding.label.reason


@pytest.mark.parametrize(
    ("revoked", "verdict"),
    [
        ("EXECUTE TASK ON ACCOUNT FROM ROLE accountadmin", "hazardous"),
        ("USAGE ON WAREHOUSE wh FROM accountadmin", "hazardous"),
        ("EXECUTE MANAGED TASK ON ACCOUNT FROM ROLE accountadmin", "passed"),
        ("USAGE ON WAREHOUSE other FROM ROLE accountadmin", "passed"),
        ("EXECUTE TASK ON ACCOUNT FROM ROLE sysadmin", "passed"),
    ],
)
def test_an_owner_needs_its_privileges(site, sql, tmp_path, revoked, verdict):
    sql(PIPELINE + RESUME)
    (tmp_path / "V2.sql").write_text(f"REVOKE {revoked}")
    assert deploy.guard(tmp_path / "V2.sql", site.connection).verdict == verdict
