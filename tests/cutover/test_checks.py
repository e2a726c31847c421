"""What a cutover refuses, before it changes anything."""

from datetime import timedelta

import pytest

from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.migrate import cutover
from flake_orch.runtime.handover import fingerprint
from tests.support.cutting import StandInRun


def assert_refused(stage, to, reason):
    before = stage.active
    stage.connection.sent.clear()
    with pytest.raises(Refused, match=reason):
        stage.cut(to)
    assert (stage.connection.writes, stage.active) == ([], before)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("DROP STREAM changes", "CHANGES does not exist"),
        ("CREATE OR REPLACE TABLE raw (id INT)", "CHANGES is (broken|stale)"),
        ("ALTER TASK root SUSPEND; ALTER TASK load MODIFY AS SELECT 1", "LOAD differs in the body"),
        ("ALTER TASK root SUSPEND; DROP TASK extra", "EXTRA is not in the account"),
        (
            "ALTER TASK root SUSPEND; USE ROLE pipeline; CREATE TASK new WAREHOUSE = wh "
            "AFTER root AS SELECT 1",
            "NEW is not in the files",
        ),
    ],
)
def test_the_account_must_be_healthy_and_match_the_files(stage, script, reason):
    stage.sql(script)
    assert_refused(stage, "airflow", reason)


def test_a_stale_stream_is_refused_and_one_that_is_nearly_stale_is_noted(stage):
    stage.sql("ALTER TASK root SUSPEND; INSERT INTO raw VALUES (1)")
    stage.account.advance(timedelta(days=13))
    assert "goes stale" in stage.plan("dagster").notes[0]
    stage.account.advance(timedelta(days=2))
    assert_refused(stage, "dagster", "is stale")


def test_the_destination_must_be_loaded_from_the_same_files(stage):
    stage.airflow.loaded = False
    assert_refused(stage, "airflow", "not loaded")
    stage.dagster.fingerprint = "0" * 16
    assert_refused(stage, "dagster", "does not match the files")


def test_the_fingerprint_ignores_layout_and_nothing_that_matters(stage):
    def after(old, new):
        stage.write(stage.text.replace(old, new))
        return fingerprint(stage.graph)

    original = fingerprint(stage.graph)
    assert after("SELECT id FROM", "SELECT id\n    FROM") == original
    edits = [("*/10", "*/5"), ("id FROM", "-id FROM"), ("load RESUME", "load SUSPEND"), ("= wh", "= big")]
    assert len({original, *(after(*edit) for edit in edits)}) == 5


def test_a_run_frozen_by_a_pause_is_named(stage):
    stage.cut("airflow")
    stage.airflow.runs.append(StandInRun("manual", None, "running"))
    stage.airflow.set_active(False)
    assert_refused(stage, "native", "paused during a run")


def test_states_that_an_orchestrator_cannot_follow_come_with_the_lines_to_add(make_stage):
    stage = make_stage(
        more="CREATE TASK join_ WAREHOUSE = wh AFTER load, extra AS SELECT 1; ALTER TASK join_ RESUME;"
    )
    stage.sql("ALTER TASK root SUSPEND; ALTER TASK extra SUSPEND; ALTER TASK root RESUME")
    assert_refused(stage, "airflow", r"JOIN_ would stop running.*ALTER TASK LAB.S.EXTRA SUSPEND;")


def test_the_owner_must_be_able_to_run_tasks_before_the_orchestrator_is_stopped(stage):
    stage.cut("airflow")
    stage.sql("REVOKE EXECUTE TASK ON ACCOUNT FROM ROLE pipeline")
    assert_refused(stage, "native", "GRANT EXECUTE TASK ON ACCOUNT TO ROLE PIPELINE")


def test_a_graph_that_the_role_cannot_see_is_not_taken_for_absent(stage):
    stage.sql("GRANT OWNERSHIP ON ALL TASKS IN SCHEMA s TO ROLE sysadmin; ALTER TASK root RESUME")
    assert_refused(stage, "airflow", "this role has no privilege on it")


def test_only_a_root_can_be_named(stage):
    with pytest.raises(FlakeOrchError, match=r"its graph is LAB\.S\.ROOT"):
        cutover.plan(stage.connection, stage.project, "load", "airflow")


@pytest.mark.parametrize("trigger", ["WHEN SYSTEM$STREAM_HAS_DATA('changes')", ""])
def test_a_graph_without_a_schedule_goes_there_and_back(make_stage, trigger):
    def edit(text):
        text = text.replace("SCHEDULE = 'none'", trigger)
        return text if trigger else text.replace("ALTER TASK root RESUME;", "")

    stage = make_stage("none", edit=edit)
    stage.cut("dagster", by_hand=True)
    assert (stage.record.scheduler, stage.started) == ("dagster", {"LOAD", "EXTRA"})
    stage.sql("INSERT INTO raw VALUES (1)")
    stage.cut("native", by_hand=True)
    stage.go_to(5)
    assert (stage.record.scheduler, stage.sql("SELECT id FROM landed")) == ("native", [(1,)] * bool(trigger))
