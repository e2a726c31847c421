"""`guard` judges a script as `plan` judges the same change, and sees what it does to a started task."""

import pytest

from flake_orch import deploy

FILES = """CREATE WAREHOUSE w; CREATE TABLE src (id INT, v INT); CREATE TABLE dst (id INT, v INT);
CREATE STREAM st ON TABLE src APPEND_ONLY = TRUE; CREATE VIEW vw AS SELECT id, v FROM src;
CREATE TASK t WAREHOUSE = w SCHEDULE = '1 HOUR' AS INSERT INTO dst SELECT id, v FROM st;
ALTER TASK t RESUME;"""
MOVE = "ALTER TASK t MODIFY AS INSERT INTO dst SELECT id, v FROM st2;"
PAUSED = "ALTER TASK t SUSPEND; {} ALTER TASK t RESUME"


@pytest.fixture
def verdict(site, sql, tmp_path):
    sql(FILES + "INSERT INTO src VALUES (1, 1); INSERT INTO dst VALUES (0, 0)")

    def judge(script):
        (tmp_path / "V2.sql").write_text(script)
        return deploy.guard(tmp_path / "V2.sql", site.connection, database="lab", schema="s").verdict

    return judge


@pytest.mark.parametrize("truncated", [False, True])
def test_a_change_of_mode(site, sql, verdict, truncated):
    sql("TRUNCATE TABLE src" if truncated else "SELECT 1")
    assert bool(site.plan(FILES.replace("APPEND_ONLY = TRUE", "")).refusals) is truncated
    script = "CREATE OR REPLACE STREAM st ON TABLE src AT (STREAM => 'st')"
    assert verdict(script) == ("refused" if truncated else "passed")
    assert verdict(f"TRUNCATE TABLE src; {script}") == "refused"


def test_deleting_rows_cancels_the_changes_of_a_standard_stream_only(sql, verdict):
    scripts = [
        "TRUNCATE TABLE src",
        "DELETE FROM src WHERE id = 1",
        "INSERT OVERWRITE INTO src VALUES (2, 2)",
        "MERGE INTO src USING dst ON TRUE WHEN MATCHED THEN DELETE",
    ]
    assert set(map(verdict, scripts)) == {"passed"}
    sql("CREATE STREAM standard ON TABLE src")
    assert set(map(verdict, scripts)) == {"hazardous"}


SCRIPTS = {
    "ALTER WAREHOUSE w RENAME TO w2": "hazardous",
    "ALTER SCHEMA s RENAME TO s2": "hazardous",
    "ALTER DATABASE lab RENAME TO old": "hazardous",
    "ALTER TABLE dst RENAME TO old": "hazardous",
    "DROP TABLE dst": "hazardous",
    "ALTER STREAM st RENAME TO st2": "hazardous",
    "ALTER TABLE dst ADD COLUMN x INT": "hazardous",
    "ALTER TABLE dst DROP COLUMN v": "hazardous",
    "ALTER TABLE dst ALTER COLUMN v SET NOT NULL": "hazardous",
    "ALTER TABLE src ADD COLUMN x INT NOT NULL": "hazardous",
    "CREATE OR REPLACE TABLE dst (v INT, id INT)": "hazardous",
    "CREATE OR REPLACE TABLE dst (id INT, v DATE)": "hazardous",
    "CREATE OR REPLACE TABLE dst AS SELECT 1 AS id": "inconclusive",
    "ALTER TABLE dst RENAME TO old; CREATE TABLE dst (id INT, v INT)": "passed",
    "ALTER TABLE src ADD COLUMN x INT": "passed",
    "ALTER TABLE src RENAME TO old": "passed",
    "DROP VIEW vw": "passed",
    PAUSED.format(f"CREATE STREAM st2 CLONE st; {MOVE} DROP STREAM st;"): "passed",
    PAUSED.format(f"CREATE STREAM st2 ON TABLE src; {MOVE}"): "refused",
    PAUSED.format(f"CREATE STREAM st2 ON VIEW vw; {MOVE}"): "refused",
    PAUSED.format(
        f"CREATE STREAM st2 CLONE st; {MOVE} CREATE OR REPLACE TABLE dst (v INT, id INT);"
    ): "hazardous",
    PAUSED.format(MOVE): "inconclusive",
    "CREATE STREAM st2 CLONE st;" + PAUSED.format(MOVE): "hazardous",
    "CREATE STREAM st2 CLONE st; DROP STREAM st; DROP STREAM st2": "refused",
    "ALTER TABLE dst ADD CONSTRAINT k CHECK (v > 0) ENABLE NOVALIDATE": "hazardous",
    "CREATE OR REPLACE TABLE dst (id INT, v INT CHECK (v > 0))": "hazardous",
    "ALTER TABLE src ADD COLUMN x INT CHECK (x > 0)": "passed",
    "ALTER WAREHOUSE w SET AUTO_SUSPEND = 60 AUTO_RESUME = FALSE": "hazardous",
    "CREATE OR REPLACE WAREHOUSE w AUTO_RESUME = 'false'": "hazardous",
    "ALTER WAREHOUSE w SET AUTO_RESUME = TRUE": "passed",
    "CREATE WAREHOUSE other AUTO_RESUME = FALSE": "passed",
    "INSERT INTO dst SELECT FROM WHERE st )": "inconclusive",
}


def test_what_a_started_task_needs(verdict):
    assert {script: verdict(script) for script in SCRIPTS} == SCRIPTS


def test_a_stream_behind_a_case_in_a_join_is_seen_to_be_consumed(verdict):
    join = "JOIN vw ON CASE WHEN vw.id > 0 THEN TRUE END, st"
    assert verdict(f"INSERT INTO dst SELECT st.id, 1 FROM src {join}") == "hazardous"


@pytest.mark.parametrize(
    ("body", "fails"),
    [
        ("INSERT INTO dst SELECT id FROM st", True),
        ("INSERT INTO dst SELECT * FROM st", True),
        ("INSERT INTO dst SELECT id, w FROM st", True),
        ("MERGE INTO dst USING (SELECT id FROM st) s ON s.v = dst.v WHEN MATCHED THEN DELETE", True),
        ("INSERT INTO dst SELECT id AS n, n FROM st s WHERE s.METADATA$ACTION = 'INSERT'", False),
        ("INSERT INTO dst SELECT id, f.index FROM st, LATERAL FLATTEN([v]) f", False),
        ("INSERT INTO dst (id) SELECT id, v FROM st UNION ALL SELECT 1, 2", True),
        ("INSERT INTO dst (id, w) SELECT id, v FROM st", True),
        ("MERGE INTO dst USING st ON FALSE WHEN NOT MATCHED THEN INSERT VALUES (st.id)", True),
        ("MERGE INTO dst USING st ON FALSE WHEN NOT MATCHED THEN INSERT (dst.id) VALUES (st.id)", False),
        ("INSERT INTO dst SELECT * FROM (SELECT id, v FROM st)", False),
        (
            "INSERT INTO dst SELECT * EXCLUDE (METADATA$ACTION, METADATA$ISUPDATE, METADATA$ROW_ID) FROM st",
            False,
        ),
        ("BEGIN CREATE TEMP TABLE dst (id INT); INSERT INTO dst SELECT id FROM st; END", False),
    ],
)
def test_a_new_body_with_the_wrong_number_of_columns(site, verdict, body, fails):
    assert bool(site.plan(FILES.replace("INSERT INTO dst SELECT id, v FROM st", body)).refusals) is fails
    for change in ("ALTER TASK t MODIFY AS", "CREATE OR REPLACE TASK t WAREHOUSE = w SCHEDULE = '1 HOUR' AS"):
        assert verdict(PAUSED.format(f"{change} {body};")) == ("hazardous" if fails else "passed")
