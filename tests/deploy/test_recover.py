"""A stale or broken stream is recovered without doubling a row, or not at all."""

from datetime import timedelta

import pytest

from flake_orch.deploy.recovering import plan_recovery, recover
from flake_orch.errors import Refused
from flake_orch.harness.rehearsal.redelivery import harm_of_redelivery

pytestmark = pytest.mark.usefixtures("least_privilege")

FILES = """
CREATE TABLE raw (id INT, amount INT); CREATE TABLE mart (id INT, amount INT, at_ TIMESTAMP_LTZ);
CREATE TABLE log (note STRING); CREATE TABLE rare (id INT); CREATE VIEW v AS SELECT * FROM raw;
CREATE STREAM s ON {source} APPEND_ONLY = TRUE;
CREATE TASK load WAREHOUSE = wh SCHEDULE = '10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('s') AS {body};
CREATE TASK note WAREHOUSE = wh AFTER load AS INSERT INTO log VALUES ('ran');
SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('load');
"""
APPEND = "INSERT INTO mart SELECT id, amount, CURRENT_TIMESTAMP() FROM s"
MERGE = """MERGE INTO mart m USING s ON m.id = s.id
  WHEN MATCHED THEN UPDATE SET amount = {}, at_ = CURRENT_TIMESTAMP()
  WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.amount, CURRENT_TIMESTAMP())"""


@pytest.fixture
def incident(account, site, sql):
    """Row 1 is delivered, and row 2 is pending as the stream is harmed."""

    def make(source, body, harm="", days=0):
        site.apply(files := FILES.format(source=source, body=body))
        sql("INSERT INTO raw VALUES (1, 10)")
        account.advance(timedelta(minutes=15))
        sql(f"ALTER TASK load SUSPEND; INSERT INTO raw VALUES (2, 20); {harm}")
        account.advance(timedelta(days=days))
        project = site.load(files)
        return plan_recovery(
            site.connection, project, "s", lambda each: harm_of_redelivery(project, each.name)
        )

    return make


@pytest.mark.parametrize(
    ("given", "method"),
    [
        (("VIEW v", APPEND, "CREATE OR REPLACE VIEW v AS SELECT * FROM raw"), "time-travel"),
        (("TABLE raw", MERGE.format("s.amount"), "", 20), "redelivery"),
        (
            ("TABLE raw", MERGE.format("s.amount"), "CREATE OR REPLACE TABLE raw AS SELECT * FROM raw"),
            "redelivery",
        ),
        (("TABLE raw", APPEND, "DROP STREAM s"), "time-travel"),
        (("TABLE raw", APPEND), "none"),
    ],
)
@pytest.mark.usefixtures("administrator")
def test_each_row_arrives_once(incident, account, site, sql, given, method):
    recovery = incident(*given)
    assert (recovery.method, recovery.refusal, bool(recovery.lost)) == (method, None, method == "redelivery")
    recover(site.connection, recovery)
    sql("ALTER TASK load RESUME")
    account.advance(timedelta(minutes=25))
    assert sql("SELECT id, amount FROM mart ORDER BY id") == [(1, 10), (2, 20)]


@pytest.mark.parametrize(
    "body",
    [
        f"BEGIN BEGIN TRANSACTION; {APPEND}; ROLLBACK; END",
        f"BEGIN FOR n IN 1 TO 0 DO {APPEND}; END FOR; END",
    ],
)
def test_a_run_that_may_succeed_without_consuming_gives_no_offset(incident, body):
    assert incident("TABLE raw", body, "DROP STREAM s").method == "redelivery"


def test_an_insert_that_no_row_reached_is_not_taken_to_be_harmless(incident):
    rare = "INSERT INTO rare SELECT id FROM s WHERE MD5(amount::STRING) LIKE 'd3d9446%'"
    body = f"BEGIN BEGIN TRANSACTION; {MERGE.format('s.amount')}; {rare}; COMMIT; END"
    assert "LAB.S.RARE" in incident("TABLE raw", body, "", 20).refusal


@pytest.mark.parametrize("body", [APPEND, MERGE.format("m.amount + s.amount")])
def test_a_consumer_that_would_double_is_refused(incident, site, body):
    with pytest.raises(Refused, match=r"doubled or changed rows of LAB.S.MART"):
        recover(site.connection, incident("TABLE raw", body, days=20))


def test_a_dropped_source_must_come_back_first(incident):
    assert "UNDROP" in incident("TABLE raw", APPEND, "DROP TABLE raw").refusal
