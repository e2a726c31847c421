"""What an experiment reports, and what it finds under a user's own scenario."""

import json

import pytest

from flake_orch import load
from flake_orch.files.load import loads
from flake_orch.harness import check, read_scenario, simulate
from flake_orch.harness.findings import experiments
from flake_orch.harness.play import branching
from flake_orch.harness.play.native import run_native
from flake_orch.harness.report.junit import junit_xml
from flake_orch.harness.report.page import html_page
from flake_orch.harness.scenario import Event, Scenario, Sql
from flake_orch.model import Context

TABLES = """CREATE TABLE src (id INT, v INT); CREATE TABLE dst (id INT, v INT);
CREATE TABLE audit (id INT, v INT); CREATE STREAM s ON TABLE src APPEND_ONLY = TRUE;
CREATE TASK t SCHEDULE = '10 MINUTE'"""
PARKED = """AS BEGIN
  CREATE OR REPLACE TEMP TABLE batch AS SELECT id, v FROM s;
  INSERT INTO audit SELECT * FROM batch;
  INSERT INTO dst SELECT * FROM batch;
END"""
UPSERT = (
    "ON dst.id = c.id WHEN MATCHED THEN UPDATE SET v = c.v WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.v)"
)
DRAIN = (
    "AS DECLARE top INT; BEGIN SELECT MAX(id) INTO :top FROM src; "
    f"MERGE INTO dst USING (SELECT * FROM src WHERE id <= :top) c {UPSERT}; "
    "DELETE FROM src WHERE id <= :top; END"
)
COPY = "INSERT INTO dst SELECT id, v FROM"


def rows(**at):
    events = [{"at": time[1:], "sql": f"INSERT INTO src VALUES {values}"} for time, values in at.items()]
    return {"duration": "30m", "events": events}


@pytest.fixture
def run(tmp_path):
    def run(body, scenario=None):
        (tmp_path / "p.sql").write_text(f"{TABLES} {body}")
        project = load(tmp_path / "p.sql", database="LAB")
        if scenario:
            (tmp_path / "s.yaml").write_text(scenario if isinstance(scenario, str) else json.dumps(scenario))
        report = simulate(project, scenario and [read_scenario(tmp_path / "s.yaml", project)])
        return [finding for outcome in report.outcomes for finding in outcome.findings], report

    return run


def test_one_cause_is_one_finding_with_its_evidence_and_a_small_scenario_that_replays(run):
    (found,), report = run(PARKED)
    assert (found.kind, found.needs, report.exit_code) == ("lost-changes", "failure", 3)
    assert {name.name for name in found.objects} >= {
        "AUDIT",
        "DST",
        "T",
        "S",
    } and "one transaction" in found.cure
    (listed,) = (each for each in report.to_json()["scenarios"] if each["findings"])
    evidence = listed["findings"][0]["evidence"]
    assert (evidence["table"], evidence["line"]) == ("LAB.PUBLIC.AUDIT", 5) and "ID = " in evidence["row"]
    assert evidence["statement"] == "INSERT INTO audit SELECT * FROM batch" and evidence["file"].endswith(
        "p.sql"
    )
    assert found.scenario.count("INSERT") == 1
    assert "statement 2 of LAB.PUBLIC.T fails" in html_page(report)
    (again,), _ = run(PARKED, found.scenario)
    assert (again.identity, again.needs, again.evidence[1:]) == (
        found.identity,
        "failure",
        found.evidence[1:],
    )


GIVEN = {
    "a failure after the stream has moved": (
        PARKED,
        rows(t1m="(1, 1)", t11m="(2, 2)") | {"tasks": {"t": {"fails": [1]}}},
        ("lost-changes", "failure", "DST"),
    ),
    "a second reader with a filter of its own": (
        f"AS BEGIN {COPY} s WHERE v = 1; {COPY} s /* was: LIMIT 0 */ WHERE 1 = 0 OR v = 2; END",
        rows(t1m="(1, 1), (2, 2)"),
        ("lost-changes", "always", "DST"),
    ),
    "a low key arrives in a slow body": (
        DRAIN,
        rows(t1m="(5, 50)", t11m="(3, 30)") | {"tasks": {"t": {"takes": "3m"}}},
        ("lost-changes", "arrival", "DST"),
    ),
    "a row arrives between the copy and a child's purge": (
        f"AS {COPY} src; CREATE TASK c AFTER t AS TRUNCATE TABLE src",
        rows(t1m="(1, 1)", t11m="(2, 2)") | {"tasks": {"t": {"takes": "2m"}}},
        ("lost-changes", "arrival", "DST"),
    ),
    "runs overlap": (
        f"OVERLAP_POLICY = ALLOW_ALL_OVERLAP AS {COPY} src WHERE id > (SELECT COALESCE(MAX(id), 0) FROM dst)",
        rows(t1m="(1, 1)") | {"tasks": {"t": {"takes": ["15m", "1s"]}}},
        ("doubled-changes", "overlap", "DST"),
    ),
    "a new key comes twice": (
        f"AS MERGE INTO dst USING s c {UPSERT}",
        rows(t1m="(1, 1)", t2m="(1, 2)"),
        ("doubled-changes", "always", "DST"),
    ),
    "a batch is cut short": (
        f"AS {COPY} s LIMIT 1",
        rows(t1m="(1, 1)", t2m="(2, 2)"),
        ("lost-changes", "always", "DST"),
    ),
}


@pytest.mark.parametrize("case", GIVEN)
def test_a_fault_is_found_in_a_user_s_scenario(run, case):
    body, scenario, wanted = GIVEN[case]
    found, report = run(body, scenario)
    assert [(each.kind, each.needs, each.evidence.table.name) for each in found] == [wanted], report.text()


def test_a_scenario_is_not_blamed_for_a_fault_that_it_does_not_show(run):
    assert run(PARKED, rows(t1m="(1, 1)", t11m="(2, 2)"))[0] == []


def test_a_source_that_is_overwritten_between_runs_loses_nothing(run):
    events = [{"at": f"{n}m", "sql": f"INSERT OVERWRITE INTO src VALUES ({n}, {n})"} for n in (1, 2)]
    body = f"AS {COPY} src WHERE id NOT IN (SELECT id FROM dst)"
    assert run(body, {"duration": "10m", "events": events})[0] == []


def test_no_absence_is_claimed_across_a_stub(run, tmp_path):
    gated = "WHEN SYSTEM$STREAM_HAS_DATA('s') AS SELECT 1; CREATE TASK c AFTER t AS CALL build()"
    scenario = rows(t1m="(1, 1)")
    found, _ = run(f"{gated}; CREATE PROCEDURE build() RETURNS INT AS 'BEGIN RETURN 1; END'", scenario)
    assert [each.kind for each in found] == ["never-consumed"]
    (tmp_path / "flake-orch.toml").write_text('[stubs]\nc = ""\n')
    stubbed = simulate(load(tmp_path, database="LAB"), [tmp_path / "s.yaml"])
    assert stubbed.outcomes[0].traces["native"].executions and not stubbed.outcomes[0].findings


def test_a_repeated_key_on_an_append_only_stream_gets_a_cure_that_fits(run):
    (found,), _ = run(f"AS MERGE INTO dst USING s c {UPSERT}", rows(t1m="(1, 1)", t11m="(1, 2), (1, 2)"))
    assert found.kind == "task-error" and "de-duplicate" in found.cure


def test_a_dynamic_table_whose_source_is_replaced_fails_to_refresh(run):
    dynamic = "CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh REFRESH_MODE = INCREMENTAL"
    body = f"AS CREATE OR REPLACE TABLE dst AS SELECT * FROM src; {dynamic} AS SELECT id FROM dst"
    (found,), _ = run(body, {"duration": "15m"})
    assert (found.kind, found.objects[0].name) == ("task-error", "D") and "INSERT OVERWRITE" in found.cure


def test_what_the_budget_leaves_out_is_named(run, monkeypatch):
    monkeypatch.setattr(experiments, "FLOW_BUDGET", 70)
    found, report = run(PARKED)
    (cut,) = report.to_json()["left_out"]
    assert not found and "left out for the budget" in cut and "a failure" in cut
    assert report.text().endswith("is incomplete") and "<skipped" in junit_xml(report)
    assert "search incomplete" in html_page(report) and "no findings" not in html_page(report)
    whole = check(report.project, on=(), thorough=True)
    assert (whole.exit_code, whole.left_out) == (3, [])


@pytest.mark.skipif(not branching.FORKS, reason="needs fork")
@pytest.mark.parametrize("setting", ["LANES_AFTER", "COPIES_FROM"])
def test_a_play_in_a_fork_gives_the_same_trace(monkeypatch, setting):
    project = loads(
        f"{TABLES} AS INSERT INTO dst SELECT id, UNIFORM(1, 999, RANDOM()) FROM s", context=Context("D", "S")
    )
    scenarios = [
        Scenario("", 600, events=(Event(1, Sql(f"INSERT INTO src SELECT {n}, 0")),)) for n in range(3)
    ]
    here = [run_native(project, each) for each in scenarios]
    monkeypatch.setattr(branching, setting, -1)
    with branching.NativePlays(project) as plays:
        plays.one(scenarios[0])
        parent = branching.os.getpid()
        monkeypatch.setattr(
            branching, "run_native", lambda *play: branching.os.getpid() != parent and run_native(*play)
        )
        monkeypatch.setattr(branching.os, "sched_getaffinity", lambda _: {0, 1})
        forked = plays.many([(each, None) for each in scenarios])
    assert [(t.tables, t.graph_runs, t.written) for t in forked] == [
        (t.tables, t.graph_runs, t.written) for t in here
    ]


def test_a_process_with_no_thread_to_spare_is_inconclusive(monkeypatch):
    from flake_orch.harness.play import runaway
    from flake_orch.harness.play.loop import play
    from flake_orch.harness.play.native import NativeDriver
    from flake_orch.harness.play.world import World

    monkeypatch.setattr(runaway, "HEADROOM", float("inf"))
    monkeypatch.setattr(runaway, "_headroom", lambda: 0)
    world = World(loads(f"{TABLES} AS {COPY} s", context=Context("D", "S")), Scenario("", 600))
    start = NativeDriver.start
    monkeypatch.setattr(
        NativeDriver, "start", lambda *given: (start(*given), runaway.threading.Thread().start())
    )
    trace = play(world, NativeDriver(), served=True)
    assert not trace.complete and "ran out of memory" in trace.gaps[0]
