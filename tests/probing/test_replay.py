import json
from dataclasses import replace
from datetime import timedelta

import pytest

from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads
from flake_orch.harness import check
from flake_orch.harness.scenario import Behaviour, Control, Event, Scenario, Sql
from flake_orch.harness.scenarios.file import read_scenario
from flake_orch.model import Context, Name
from flake_orch.probing.replay import NothingToReplay, read_csv, replay
from tests.support.clients import with_connections
from tests.support.histories import history_of, queued, write_csv
from tests.support.random_pipelines import random_case

FILES = """
CREATE TABLE raw (n INT); CREATE TABLE landed (n INT); CREATE STREAM s ON TABLE raw;
CREATE TASK root WAREHOUSE = wh SCHEDULE = '5 MINUTE' TASK_AUTO_RETRY_ATTEMPTS = 1
  USER_TASK_TIMEOUT_MS = 500000
  WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO landed SELECT n FROM s;
CREATE TASK a WAREHOUSE = wh AFTER root
  AS CALL SYSTEM$SET_RETURN_VALUE(TO_CHAR(MINUTE(CURRENT_TIMESTAMP())));
CREATE TASK b WAREHOUSE = wh AFTER a WHEN SYSTEM$GET_PREDECESSOR_RETURN_VALUE() <> '35' AS SELECT 1;
CREATE TASK c WAREHOUSE = wh AFTER b AS SELECT 1;
CREATE TASK off WAREHOUSE = wh AFTER root AS SELECT 1; ALTER TASK off SUSPEND;
CREATE TASK fin WAREHOUSE = wh FINALIZE = root AS SELECT 1;
"""
PROJECT = loads(FILES, context=Context("LAB", "S"))


def named(task):
    return Name("LAB", "S", task)


@pytest.fixture(scope="module")
def night():
    """5m: fine. 10m: skipped. 15m: slow, so 20m is lost. 25m: fails twice. 35m: B skipped. Then suspended."""
    events = [Event(60 * m, Sql("INSERT INTO raw VALUES (1)")) for m in (1, 11, 21, 31, 46, 58)]
    controls = {"suspend": 42, "execute": 48, "resume": 57}
    events += [Event(60 * minute, Control(verb, named("ROOT"))) for verb, minute in controls.items()]
    tasks = {named("A"): Behaviour((10, 400, 10), frozenset({3, 4})), named("ROOT"): Behaviour((20,))}
    return history_of(
        PROJECT, Scenario("night", 4100, events=tuple(sorted(events, key=lambda e: e.at)), tasks=tasks)
    )


def agrees(seed):
    case = random_case(seed)
    try:
        report = replay(case.project, queued(history_of(case.project, case.scenario), seed)).report
    except NothingToReplay:
        return
    assert report.verdict == "equivalent", f"{case.sql}\n{report.text()}"


@pytest.mark.parametrize("seed", range(12))
def test_it_agrees_with_random_graphs_that_queued(seed):
    agrees(seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(12, 500))
def test_it_agrees_with_many_more(seed):
    agrees(seed)


def at(rows, minute, task=None, attempt=None):
    """The rows of the run that was due then."""
    roots = (
        row
        for row in rows
        if row.task.name == "ROOT" and row.scheduled.hour * 60 + row.scheduled.minute == minute
    )
    group = next(roots).group_id
    return [
        r
        for r in rows
        if r.group_id == group and task in (None, r.task.name) and attempt in (None, r.attempt)
    ]


def moved(rows, seconds, **changes):
    by = timedelta(seconds=seconds)
    return [
        replace(
            r,
            scheduled=r.scheduled + by,
            started=r.started and r.started + by,
            completed=r.completed + by,
            **changes,
        )
        for r in rows
    ]


def without(rows, gone):
    return [row for row in rows if row not in gone]


def also(rows, beside, task, **changes):
    """One more row, just after another."""
    times = {
        "scheduled": beside.completed,
        "started": beside.completed,
        "completed": beside.completed + timedelta(seconds=1),
    }
    return [*rows, replace(beside, task=named(task), state="SUCCEEDED", **times, **changes)]


def changed(rows, old, **changes):
    return [replace(row, **changes) if row == old else row for row in rows]


DOCTORED = [
    ("T-OVERLAP-1", lambda h: h + moved(at(h, 5), 900, group_id="x")),
    ("T-SCHED-3", lambda h: h + moved(at(h, 5), 120, group_id="x")),
    ("T-SCHED-3", lambda h: without(h, at(h, 10))),
    ("T-SCHED-3", lambda h: without(h, at(h, 10)) + moved(at(h, 10), -60)),
    ("T-SKIP-1", lambda h: changed(h, at(h, 5, "C")[0], state="SKIPPED", started=None)),
    ("T-SKIP-2", lambda h: also(h, at(h, 10)[0], "A")),
    ("T-SKIP-2", lambda h: also(h, at(h, 10)[0], "FIN")),
    ("T-SKIP-3", lambda h: also(h, at(h, 35, "B")[0], "C")),
    ("T-SKIP-4", lambda h: without(h, at(h, 5, "C"))),
    ("T-SKIP-4", lambda h: without(h, at(h, 15, "B")) + moved(at(h, 15, "B"), -200)),
    ("T-SKIP-4", lambda h: without(h, at(h, 35, "ROOT"))),
    ("T-SKIP-5", lambda h: also(h, at(h, 25, "A", 2)[0], "B")),
    ("T-SKIP-6", lambda h: also(h, at(h, 5, "ROOT")[0], "OFF")),
    ("T-FIN-2", lambda h: without(h, at(h, 5, "FIN"))),
    ("T-FIN-3", lambda h: without(h, at(h, 25, "FIN", 1))),
    ("T-RETRY-1", lambda h: without(h, at(h, 25, attempt=2))),
    ("T-RETRY-1", lambda h: h + moved(at(h, 25, attempt=2), 11, attempt=3)),
    ("T-RETRY-2", lambda h: also(h, at(h, 25, "FIN", 1)[0], "ROOT", attempt=2)),
    (
        "T-TIME-1",
        lambda h: changed(h, (r := at(h, 35, "FIN")[0]), completed=r.completed + timedelta(seconds=600)),
    ),
]


@pytest.mark.parametrize(("rule", "doctor"), DOCTORED, ids=[rule for rule, _ in DOCTORED])
def test_a_history_that_breaks_a_rule_is_reported_by_it(night, rule, doctor):
    report = replay(PROJECT, doctor(night)).report
    assert (report.exit_code, [each.rule for each in report.outcomes[0].differences]) == (3, [rule])
    assert rule in report.text()


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ("OVERLAP_POLICY = ALLOW_CHILD_OVERLAP", "T-OVERLAP-2"),
        ("OVERLAP_POLICY = ALLOW_ALL_OVERLAP", "T-OVERLAP-3"),
        ("SUSPEND_TASK_AFTER_NUM_FAILURES = 1", "T-SUSP-1"),
    ],
)
def test_so_is_one_that_ignores_a_setting(night, setting, rule):
    project = loads(FILES.replace("SCHEDULE", f"{setting} SCHEDULE"), context=Context("LAB", "S"))
    assert [each.rule for each in replay(project, night).report.outcomes[0].differences] == [rule]


def test_the_scenario_repeats_the_night_on_the_real_files(night, tmp_path):
    found = replay(PROJECT, queued(night, 1))
    assert found.report.exit_code == 0
    assert (
        "taken to be suspended from 2027-03-01 00:44:59 UTC to 2027-03-01 00:57:00 UTC"
        in found.report.notes[0]
    )
    (file := tmp_path / "night.yaml").write_text(found.scenario)
    scenario = read_scenario(file, PROJECT)
    (outcome,) = check(PROJECT, [scenario], (), experiments=False).outcomes
    assert (len(scenario.states), outcome.traces["native"].unmet) == (5, [])


def test_what_no_scenario_can_hold_is_left_out_by_name(night):
    cancelled = changed(night, at(night, 5, "C")[0], state="CANCELLED")
    report = replay(
        PROJECT, cancelled + moved(at(night, 25, attempt=2), 60, attempt=3, origin="MANUAL RETRY")
    ).report
    assert report.exit_code == 0
    assert [note.split(" of ")[0] for note in report.notes[:2]] == ["a cancelled run", "a manual retry"]


def test_a_task_that_the_files_lack_or_a_cut_off_end_is_inconclusive(night):
    assert replay(PROJECT, also(night, at(night, 5, "ROOT")[0], "STRANGER")).report.exit_code == 5
    cut = [row for row in night if row.scheduled < at(night, 15, "A")[0].scheduled]
    assert replay(PROJECT, cut).report.exit_code == 5


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (" -0800", "", r"csv:2: SCHEDULED_TIME .* no offset"),
        ("2027-02-28 16:05:00.000 -0800", "2/28/2027 16:05", "not a time such as"),
        ("LAB,S,ROOT,SKIPPED", "LAB.,S,ROOT,SKIPPED", "almost, but not quite, LAB.S.ROOT"),
        ("SKIPPED", "SKIPED", "STATE is 'SKIPED'"),
        ("GRAPH_RUN_GROUP_ID", "ID", "must name GRAPH_RUN_GROUP_ID"),
    ],
)
def test_a_csv_that_cannot_be_read_says_where(night, tmp_path, old, new, problem):
    file = write_csv(tmp_path / "history.csv", night)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(FlakeOrchError, match=problem):
        read_csv(file, PROJECT)


def test_the_command_replays_a_csv_on_an_orchestrator(night, cli, tmp_path):
    (tmp_path / "p.sql").write_text(FILES)
    write_csv(tmp_path / "history.csv", queued(night, 2))
    place = ("--database", "lab", "--schema", "s", "--report", "page.html", "--junit", "out.xml")
    done = cli(
        "replay", "p.sql", *place, "--history", "history.csv", "--hours", "0.6", "--on", "dagster", "--json"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert list(json.loads(done.stdout)["scenarios"][0]["backends"]) == ["native", "dagster", "account"]
    assert len(list(tmp_path.glob("replay-*.yaml"))) == 1


def test_the_command_reads_an_account(account, sql, served, cli, tmp_path):
    (tmp_path / "p.sql").write_text(
        files := "CREATE TASK t SCHEDULE = '1 MINUTE' AS SELECT 1; ALTER TASK t RESUME"
    )
    words = ("replay", "p.sql", "--connection", "prod", "--on", "native")
    environment = with_connections(tmp_path, prod=served)
    assert cli(*words, env=environment).returncode == 5
    sql(files)
    account.advance(timedelta(minutes=5))
    done = cli(*words, env=environment)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "equivalent: native, account (1 scenario)")
