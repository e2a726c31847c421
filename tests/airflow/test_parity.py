"""Our translation, on Airflow's real scheduler, against native tasks."""

from importlib.metadata import version
from pathlib import Path

import pytest

import flake_orch
from flake_orch.harness import check

CASES = sorted(path.parent for path in (Path(__file__).parents[1] / "parity").glob("*/pipeline.sql"))
# Airflow 3.3 cannot drain, so what should run during a suspension waits for the resume: (task, minute).
CAN_DRAIN = not version("apache-airflow").startswith("3.3.")
WITHOUT_DRAINING = {
    ("all_overlap", "suspended_mid_run"): [("ROOT", 10), ("CHILD", 45), ("ROOT", 20), ("CHILD", 45)],
    ("no_overlap", "suspension"): [("ROOT", 33), ("ROOT", 43)],
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_scheduling_rule_carries_over(airflow, case):
    report = check(flake_orch.load(case), on=[airflow], experiments=False)
    for outcome in report.outcomes:
        if not CAN_DRAIN and (late := WITHOUT_DRAINING.get((case.name, outcome.scenario.name))):
            runs = [run for graph_run in outcome.traces["airflow"].graph_runs for run in graph_run.runs]
            assert (outcome.verdict, [(run.task.name, run.start // 60) for run in runs]) == ("diverged", late)
        else:
            assert (outcome.verdict, outcome.findings) == ("equivalent", []), report.text()
    assert report.outcomes
    assert "Error while calling listener" not in airflow.log()  # Airflow swallows these


def test_a_refused_translation_is_inconclusive(airflow):
    task = flake_orch.task(
        "LAB.S.T", "SELECT * FROM TABLE(information_schema.task_history())", schedule="1 H"
    )
    report = check(flake_orch.project(task), on=[airflow], experiments=False)
    assert report.verdict == "inconclusive"
    assert "[task-history]" in report.outcomes[0].unknown[0]
