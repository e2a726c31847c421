"""An adapter that gets one thing wrong is caught by the generated scenarios alone.

Each is our own translation of a pipeline that differs from the native one in that one thing.
"""

import pytest

from flake_orch.files.load import loads
from flake_orch.harness import check
from flake_orch.harness.inputs.sources import feeds
from flake_orch.harness.scenarios.generate import standard_scenarios
from flake_orch.model import Context
from flake_orch.sql.references import Resolver

PIPELINE = """
CREATE TABLE src (id INT, v STRING); CREATE STREAM s ON TABLE src;
CREATE TABLE sink (id INT); CREATE TABLE log (note STRING);
CREATE TASK t SCHEDULE = 'USING CRON 30 * * * * America/New_York' TASK_AUTO_RETRY_ATTEMPTS = 1
  SUSPEND_TASK_AFTER_NUM_FAILURES = 2 TIMEZONE = 'UTC' WHEN SYSTEM$STREAM_HAS_DATA('s')
  AS INSERT INTO sink SELECT id FROM s;
CREATE TASK kid USER_TASK_TIMEOUT_MS = 60000 AFTER t AS INSERT INTO log SELECT COUNT(*) FROM sink;
CREATE TASK idle AFTER t AS SELECT 1; ALTER TASK idle SUSPEND;
CREATE TASK last AFTER kid AS SELECT 1;
CREATE TASK tidy FINALIZE = t AS INSERT INTO log VALUES ('tidy');
"""
FAST = PIPELINE.replace("'USING CRON 30 * * * * America/New_York'", "'5 MINUTE'")
NIGHTLY = PIPELINE.replace("30 * * * *", "30 1 * * *")
TRIGGERED = PIPELINE.replace("SCHEDULE = 'USING CRON 30 * * * * America/New_York'", "WAREHOUSE = wh")
SPACED = TRIGGERED.replace("= wh", "= wh USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS = 170")

# The pipeline, what the adapter changes, the generated scenario that shows it, and the kind of difference.
BROKEN = {
    "no stream gate": (FAST, "WHEN SYSTEM$STREAM_HAS_DATA('s')", "", "changes", "skip"),
    "a wrong interval": (FAST, "5 MINUTE", "6 MINUTE", "changes", "schedule"),
    "overlapping runs": (
        FAST,
        "TIMEZONE",
        "OVERLAP_POLICY = ALLOW_ALL_OVERLAP TIMEZONE",
        "overrun",
        "overlap",
    ),
    "no retry": (FAST, "ATTEMPTS = 1", "ATTEMPTS = 0", "failures", "outcome"),
    "no auto-suspend": (FAST, "FAILURES = 2", "FAILURES = 0", "failing streak", "suspension"),
    "no timeout": (FAST, "USER_TASK_TIMEOUT_MS = 60000", "", "timeout", "outcome"),
    "a suspended child runs": (FAST, "ALTER TASK idle SUSPEND;", "", "changes", "suspension"),
    "a finalizer as a plain leaf": (FAST, "FINALIZE = t", "AFTER last", "failures", "outcome"),
    "a missing edge": (FAST, "last AFTER kid", "last AFTER t", "changes", "schedule"),
    "another time zone in the session": (FAST, "'UTC'", "'Asia/Tokyo'", "changes", "context"),
    "a body that drops rows": (
        FAST,
        "SELECT id FROM s;",
        "SELECT id FROM s WHERE id > 1;",
        "changes",
        "data",
    ),
    "a body that bypasses the stream": (
        FAST,
        "SELECT id FROM s;",
        "SELECT id FROM src;",
        "changes",
        "consumption",
    ),
    "cron that ignores the clock change": (
        NIGHTLY,
        "America/New_York",
        "Etc/GMT+5",
        "clocks go back",
        "schedule",
    ),
    "triggers too close together": (SPACED, "= 170", "= 30", "failing streak", "schedule"),
    "a trigger that waits too long": (
        TRIGGERED,
        "= wh",
        "= wh USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS = 600",
        "changes",
        "schedule",
    ),
}
DEFINITIONS = """
from dagster_plugin import SnowflakeTasksResource, build_definitions
from flake_orch.model import Context
from flake_orch.files.load import loads
defs = build_definitions(loads({!r}, context=Context("LAB", "S")), SnowflakeTasksResource(account="x"))
"""
DAGS = """
from airflow_plugin import build_dags
from flake_orch.model import Context
from flake_orch.files.load import loads
globals().update(build_dags(loads({!r}, context=Context("LAB", "S"))))
"""
pytestmark = pytest.mark.long  # `.ci/airflows` runs them
ON = pytest.mark.parametrize("on", ["dagster", "airflow"])


def checked(backends, on, tmp_path, native, adapted, name):
    project = loads(native, context=Context("LAB", "S"))
    generated = standard_scenarios(project, feeds(project, Resolver(project)), Resolver(project))
    (tmp_path / "defs.py").write_text((DAGS if on == "airflow" else DEFINITIONS).format(adapted))
    chosen = [each for each in generated if name in (each.name, None)]
    return check(project, chosen, [backends(on)], user_code={on: tmp_path / "defs.py"}, experiments=False)


@ON
@pytest.mark.parametrize("case", BROKEN)
def test_it_is_caught(case, on, backends, tmp_path):
    pipeline, right, wrong, scenario, kind = BROKEN[case]
    report = checked(backends, on, tmp_path, pipeline, pipeline.replace(right, wrong), scenario)
    assert kind in {each.kind for each in report.outcomes[0].differences}, report.text()
    assert (report.verdict, report.exit_code) == ("diverged", 3)


@ON
@pytest.mark.parametrize("pipeline", [NIGHTLY, SPACED], ids=["cron", "triggered"])
def test_the_unbroken_adapter_passes_them_all(pipeline, on, backends, tmp_path):
    report = checked(backends, on, tmp_path, pipeline, pipeline, None)
    assert report.exit_code == 0, report.text()
