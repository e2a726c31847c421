"""What a script does to a started task from a distance: by its procedures, joins and streams."""

import pytest

from flake_orch import deploy

FILES = """CREATE WAREHOUSE w; CREATE TABLE src (id INT); CREATE TABLE dst (id INT); CREATE TABLE dim (k INT);
CREATE STREAM st ON TABLE src;
CREATE PROCEDURE p(x INT) RETURNS INT AS BEGIN RETURN 1; END;
CREATE TASK t WAREHOUSE = w SCHEDULE = '1 HOUR' AS INSERT INTO dst SELECT id FROM st JOIN dim ON k = id;
CREATE TASK c WAREHOUSE = w AFTER t AS CALL p(1);
CREATE TASK idle WAREHOUSE = w SCHEDULE = '1 HOUR' AS INSERT INTO dim SELECT id FROM st;
ALTER TASK c RESUME; ALTER TASK t RESUME;"""
REPLACE = "CREATE OR REPLACE PROCEDURE p({}) RETURNS INT AS BEGIN {}; END"
NEW = "CREATE TASK n WAREHOUSE = w SCHEDULE = '1 HOUR' AS INSERT INTO dim SELECT id FROM"
SCRIPTS = {
    REPLACE.format("x INT", "CREATE OR REPLACE TABLE src (id INT)"): "refused",
    REPLACE.format("x INT", "INSERT INTO dim SELECT id FROM st"): "hazardous",
    REPLACE.format("x INT", "RETURN 2"): "passed",
    "DROP PROCEDURE p(INT); " + REPLACE.format("", "RETURN 2"): "hazardous",
    "DROP PROCEDURE p(INT); " + REPLACE.format("x INT", "RETURN 2"): "passed",
    "DROP PROCEDURE p(INT); " + REPLACE.format("x INT, y INT DEFAULT 1", "RETURN 2"): "passed",
    f"{NEW} st; ALTER TASK n RESUME": "hazardous",
    f"{NEW} st; EXECUTE TASK n": "hazardous",
    "ALTER TASK idle RESUME": "hazardous",
    f"{NEW} st": "passed",
    f"CREATE STREAM own ON TABLE src; {NEW} own; ALTER TASK n RESUME": "passed",
    "INSERT OVERWRITE ALL INTO dim INTO src SELECT 1": "hazardous",
    "ALTER TABLE dim ADD COLUMN id INT": "hazardous",
    "ALTER TABLE src ADD COLUMN k INT": "hazardous",
    "ALTER TABLE dim ADD COLUMN z INT": "passed",
    "ALTER TASK t SUSPEND; ALTER TASK t SET WAREHOUSE = typo; ALTER TASK t RESUME": "inconclusive",
    "CREATE WAREHOUSE v; ALTER TASK t SUSPEND; ALTER TASK t SET WAREHOUSE = v; ALTER TASK t RESUME": "passed",
}


@pytest.mark.parametrize(("script", "verdict"), SCRIPTS.items())
def test_a_script(site, sql, tmp_path, script, verdict):
    sql(FILES)
    (tmp_path / "V2.sql").write_text(script)
    assert deploy.guard(tmp_path / "V2.sql", site.connection, database="lab", schema="s").verdict == verdict
