import json
from datetime import timedelta

import dagster as dg
import pytest

from dagster_plugin import Translator
from dagster_plugin.assets import observing
from flake_orch.warehouse import history

PIPELINE = """
CREATE TABLE raw (n INT); CREATE TABLE out (n INT); CREATE TABLE "Odd one" (n INT);
CREATE STREAM changes ON TABLE raw;
CREATE VIEW large AS SELECT n FROM out WHERE n > 1;
INSERT INTO out VALUES (9);
INSERT INTO raw VALUES (1), (2);
CREATE TASK root WAREHOUSE = wh AS INSERT INTO out SELECT n FROM changes WHERE n NOT IN (SELECT n FROM out);
CREATE TASK child WAREHOUSE = wh AFTER root AS BEGIN
  CREATE TEMPORARY TABLE scratch AS SELECT n FROM large;
  INSERT INTO "Odd one" SELECT n FROM scratch;
  DELETE FROM raw WHERE n IN (SELECT n FROM out);
END;
"""
NATIVE = """
CREATE TABLE out (n INT);
CREATE TASK quick WAREHOUSE = wh SCHEDULE = '1 MINUTE' AS INSERT INTO log VALUES ('quick');
CREATE TASK slow WAREHOUSE = wh SCHEDULE = '2 MINUTE' AS
  BEGIN CALL SYSTEM$WAIT(1500); INSERT INTO out VALUES (1); END;
ALTER TASK quick RESUME; ALTER TASK slow RESUME;
"""


def short(key):
    return key.path[-1].partition("_one")[0]


def test_lineage_goes_through_views_and_temporary_tables_and_has_no_cycle(build):
    defs = build(PIPELINE)
    dg.Definitions.validate_loadable(defs)
    assert {short(spec.key): [short(dep.asset_key) for dep in spec.deps] for spec in defs.assets} == {
        "log": [],
        "raw": [],
        "changes": ["raw"],
        "out": ["changes"],
        "large": ["out"],
        "odd": ["large"],
    }


def test_a_translator_gives_keys_and_groups_and_leaves_assets_to_others(build):
    class Mine(Translator):
        def asset_key(self, name):
            return dg.AssetKey(super().asset_key(name).path[-1])

        def group_name(self, name):
            return "mine"

        def declares(self, name):
            return name.name == "CHANGES"

    (spec,) = build(PIPELINE, translator=Mine()).assets
    assert (spec.key.path, spec.group_name, spec.deps[0].asset_key.path) == (["changes"], "mine", ["raw"])


def test_a_run_materializes_what_it_writes(build, run, sql):
    events = run(build(PIPELINE)).get_asset_materialization_events()
    found = {
        short(event.asset_key): {k: v.value for k, v in event.materialization.metadata.items()}
        for event in events
    }
    assert {name: (each.get("rows changed"), each["dagster/row_count"]) for name, each in found.items()} == {
        "out": (2, 3),
        "odd": (None, 2),
        "raw": (None, 0),
    }
    history = "TABLE(information_schema.query_history())"
    ((text,),) = sql(f"SELECT query_text FROM {history} WHERE query_id = '{found['out']['query id']}'")
    assert text.startswith("INSERT INTO out")


def test_a_stream_s_check_warns_48_hours_ahead_and_then_fails(build, run, account, sql):
    defs = build(f"{PIPELINE} CREATE STREAM gone ON TABLE raw", staleness_cron="0 * * * *")
    sql("DROP STREAM gone")
    seen = []
    for hours in (14 * 24 - 49, 1, 48):
        account.advance(timedelta(hours=hours))
        changes, gone = run(defs, job=defs.schedules[0].job_name).get_asset_check_evaluations()
        seen.append((changes.passed, changes.severity.value, gone.passed))
    assert seen == [(True, "WARN", False), (False, "WARN", False), (False, "ERROR", False)]


@pytest.fixture
def observe(tick, instance, account):
    """Let some minutes pass, then tick and store the events, as the daemon does. Gives the cursor."""

    def run(defs, minutes, cursor):
        account.advance(timedelta(minutes=minutes))
        result = tick(defs, "history", cursor=cursor)
        for event in result.asset_events:
            instance.report_runless_asset_event(event)
        return result.cursor

    return run


def test_native_runs_are_reported_once_across_limits_and_crashes(build, observe, instance, sql, monkeypatch):
    monkeypatch.setattr(history, "MAX_ROWS", 20)
    monkeypatch.setattr(observing, "BATCH", 25)
    defs = build(NATIVE, native=True)
    assert not defs.jobs
    cursor = None
    for minutes in (0, 3, 20, 40, 0, 0, 17):
        observe(defs, minutes, cursor)  # the daemon dies before it saves the cursor
        cursor = observe(defs, 0, cursor)
    for table, task in [("log", "quick"), ("out", "slow")]:
        records = instance.fetch_materializations(dg.AssetKey(["lab", "s", table]), 1000).records
        ran = sql(
            "SELECT query_id FROM TABLE(information_schema.task_history(RESULT_LIMIT => 999)) "
            f"WHERE state = 'SUCCEEDED' AND name ILIKE '{task}'"
        )
        assert len(ran) >= 3
        assert sorted((each.asset_materialization.metadata["query id"].value,) for each in records) == sorted(
            ran
        )
    assert len(json.loads(cursor)["seen"]) < 40


def test_observing_begins_with_the_latest_run_and_shows_a_failure(build, observe, instance, sql):
    defs, key = build(NATIVE, native="quick"), dg.AssetKey(["lab", "s", "log"])
    assert [job.name for job in defs.jobs] == ["lab__s__slow"]
    cursor = observe(defs, 5.5, None)
    sql("DROP TABLE log")
    observe(defs, 1, cursor)
    (failure,) = instance.fetch_observations(key, 10).records
    assert "does not exist" in failure.asset_observation.metadata["error"].value
    assert len(instance.fetch_materializations(key, 10).records) == 1
