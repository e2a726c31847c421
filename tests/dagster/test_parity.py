"""Our translation, on Dagster's real engine, against native tasks."""

from pathlib import Path

import pytest

import flake_orch
from flake_orch.harness import check

CASES = sorted(path.parent for path in (Path(__file__).parents[1] / "parity").glob("*/pipeline.sql"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_scheduling_rule_carries_over(backends, case):
    report = check(flake_orch.load(case), on=[backends("dagster")], experiments=False)
    assert report.verdict == "equivalent", report.text()
    assert not [finding for outcome in report.outcomes for finding in outcome.findings]


def test_a_suspended_cron_schedule_resumes_and_integrations_change_nothing(backends, tmp_path):
    """This pins `schedule_started`, which reads a part of the instance that is not public."""
    (tmp_path / "pipeline.sql").write_text("""
        CREATE DATABASE lab; CREATE TABLE log (n INT);
        CREATE TASK root WAREHOUSE = wh SCHEDULE = 'USING CRON */10 * * * * UTC' ERROR_INTEGRATION = pager
          SUCCESS_INTEGRATION = pager SUSPEND_TASK_AFTER_NUM_FAILURES = 1 AS INSERT INTO log VALUES (1);
        CREATE TASK child WAREHOUSE = wh AFTER root AS INSERT INTO log VALUES (2);
    """)
    (tmp_path / "resumed.yaml").write_text(
        "duration: 40m\nevents: [{at: 35m, resume: root}]\ntasks: {child: {fails: [1]}}\n"
        "expect: [{sql: SELECT n FROM log, rows: [[1], [1], [2]]}]"
    )
    report = check(
        flake_orch.load(tmp_path), [tmp_path / "resumed.yaml"], [backends("dagster")], experiments=False
    )
    assert report.exit_code == 0, report.text()
