"""`check --defs` keeps to a job's executor, and to the run queue and pools of its dagster.yaml."""

import pytest

from tests.dagster import test_user_definitions
from tests.dagster.test_user_definitions import PIPELINE

checked = test_user_definitions.checked
FORK = PIPELINE + "CREATE TASK other WAREHOUSE = wh AFTER load AS INSERT INTO log VALUES ('other');"
SLOW = "duration: 15m\ntasks: {report: {takes: 2m}, other: {takes: 2m}}"
JOB = """
def sibling(name):
    return dg.op(name=name, **AFTER, **({op}))(lambda: note(SnowflakeTasksResource(account="x"), name))

@dg.job(**({job}))
def nightly():
    loaded = load()
    sibling("report")(loaded), sibling("other")(loaded)

defs = scheduled(nightly)
"""
BY_TAG = "{'tag_concurrency_limits': [{'key': 'db', 'limit': 1}]}"
POOL = "concurrency: {pools: {default_limit: %d}}"


@pytest.mark.parametrize(
    ("job", "op", "settings", "verdict"),
    [
        ("{}", "{}", "", "equivalent"),
        ("dict(executor_def=dg.in_process_executor)", "{}", "", "diverged"),
        (
            "dict(executor_def=dg.multiprocess_executor.configured({'max_concurrent': 1}))",
            "{}",
            "",
            "diverged",
        ),
        (
            "dict(executor_def=dg.multiprocess_executor.configured({'max_concurrent': 2}))",
            "{}",
            "",
            "equivalent",
        ),
        ("dict(config={'execution': {'config': {'in_process': {}}}})", "{}", "", "diverged"),
        (
            f"dict(config={{'execution': {{'config': {{'multiprocess': {BY_TAG}}}}}}})",
            "dict(tags={'db': 'x'})",
            "",
            "diverged",
        ),
        ("dict(executor_def=dg.executor(name='mine')(lambda _: None))", "{}", "", "inconclusive"),
        ("{}", "dict(pool='db')", "", "inconclusive"),
        ("{}", "dict(pool='db')", POOL % 1, "diverged"),
        ("{}", "dict(pool='db')", POOL % 2, "equivalent"),
    ],
)
def test_siblings_run_side_by_side_only_if_dagster_would_let_them(
    checked, tmp_path, job, op, settings, verdict
):
    if settings:
        (tmp_path / "dagster.yaml").write_text(settings)
    report = checked(JOB.format(job=job, op=op), SLOW, pipeline=FORK)
    assert report.outcomes[0].verdict == verdict, report.text()


@pytest.mark.parametrize(
    ("settings", "starts"),
    [
        ("", [10, 20]),
        ("concurrency: {runs: {max_concurrent_runs: 1}}", [10, 25]),
        ("run_queue: {tag_concurrency_limits: [{key: db, limit: 1}]}", [10, 25]),
        ("run_queue: {tag_concurrency_limits: [{key: another, limit: 1}]}", [10, 20]),
        ("concurrency: {pools: {granularity: run, default_limit: 1}}", [10, 25]),
    ],
)
def test_a_run_waits_in_the_queue(checked, tmp_path, settings, starts):
    (tmp_path / "dagster.yaml").write_text(settings)
    code = JOB.format(job="dict(tags={'db': 'x'})", op="dict(pool=name)" if "pools" in settings else "{}")
    report = checked(code, "duration: 22m\ntasks: {load: {takes: 15m}}", pipeline=FORK)
    assert [run.start // 60 for run in report.outcomes[0].traces["dagster"].graph_runs] == starts
