"""Small folders that imitate what public repositories hold, each given whole and unedited."""

from pathlib import Path

import pytest

import flake_orch
from flake_orch.harness import check
from flake_orch.lint import lint

CASES = Path(__file__).with_name("repositories")


def simulated(folder):
    report = check(flake_orch.load(folder), None, (), experiments=False)
    found = report.to_json()
    kinds = {each["kind"] for scenario in found["scenarios"] for each in scenario["findings"]}
    return report.exit_code, kinds, found


@pytest.mark.parametrize(
    ("case", "target", "invented"),
    [
        ("cleanup-drop-at-end", "LAB.ETL.DST", None),
        ("cloud-stage-no-data", "LAB.ETL.SHOPS", "file"),
        ("computed-schedule", "LAB.ETL.DST", "variable"),
        ("connect-by-without-start", "LAB.ETL.PATHS", None),
        ("cortex", "LAB.ETL.SCORED", "function"),
        ("execute-dbt-project", None, "dbt project"),
        ("false-never-consumed-placeholder", "DB_STAND_IN.ETL.DST", "placeholder"),
        ("false-task-error-outside-object", "LAB.ETL.AUDIT", "procedure"),
        ("get-ddl-bare-source", "PROD.EVENTS.FACT", None),
        ("lesson-order", "LESSON.PUBLIC.KEPT", None),
        ("masking-policy", "LAB.ETL.DST", None),
        ("placeholder-in-other-file", "LAB.ETL.DST", None),
        ("scratch-in-other-file", "LAB.ETL.DST", None),
        ("seed-call-sleeps", "LAB.ETL.DST", None),
        ("table-defined-nowhere", "LAB.ETL.HIGHS", "table"),
        ("using-template", "LAB.ETL.COST", "table"),
        ("utf16-other-file", "LAB.ETL.DST", None),
        ("vacuous-rows-filtered", "LAB.ETL.LOCAL_VISITS", None),
    ],
)
def test_it_gets_a_verdict_with_rows_written(case, target, invented):
    code, kinds, report = simulated(CASES / case)
    assert (code, kinds) == (0, set()), report["inconclusive"]
    assert not target or report["written"][target]
    made_up = {each["kind"] for each in report["invented"]}
    assert invented in made_up if invented else not made_up


@pytest.mark.parametrize(
    ("case", "code", "kinds"),
    [
        ("false-task-error-after-gap", 5, set()),
        ("vacuous-empty-stage", 5, set()),
        ("vacuous-suspended-children", 3, {"task-error"}),
        ("stage-stream-cursor", 3, {"never-consumed"}),
    ],
)
def test_it_gets_no_all_clear(case, code, kinds):
    assert simulated(CASES / case)[:2] == (code, kinds)


@pytest.mark.parametrize(
    ("case", "codes"),
    [
        ("computed-schedule", set()),
        ("false-never-consumed-placeholder", {"placeholder"}),
        ("stage-stream-cursor", {"never-consumed"}),
    ],
)
def test_lint_gives_the_true_errors_only(case, codes):
    assert {each.code for each in lint(flake_orch.load(CASES / case)) if each.severity == "error"} == codes


def test_many_tasks_with_many_json_paths_get_rows(tmp_path):
    paths = ", ".join(f"doc:f{n}::STRING c{n}" for n in range(60))
    (tmp_path / "p.sql").write_text(
        "".join(
            f"CREATE TABLE src{n} (doc VARIANT); CREATE STREAM s{n} ON TABLE src{n} APPEND_ONLY = TRUE;"
            f"CREATE TASK t{n} SCHEDULE = '5 MINUTE' AS "
            f"CREATE OR REPLACE TABLE d{n} AS SELECT {paths} FROM s{n};"
            for n in range(2)
        )
    )
    assert len(simulated(tmp_path)[2]["written"]) == 2
