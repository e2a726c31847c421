import json
from pathlib import Path

import pytest

from flake_orch.files.load import loads
from flake_orch.harness import check, simulate
from flake_orch.harness.scenario import Behaviour, Event, Scenario, Sql
from flake_orch.model import Context

ORDERS = Path(__file__).parents[2] / "examples" / "orders"
BOTH = ("airflow", "dagster")
SETUP = "CREATE TABLE src (n INT); CREATE TABLE sink (n INT); CREATE STREAM s ON TABLE src;"


def project(sql):
    return loads(SETUP + sql, context=Context("LAB", "S"))


def inserts(*times):
    return tuple(Event(at, Sql(f"INSERT INTO src VALUES ({at})")) for at in times)


def test_the_demo_is_equivalent_on_all_three(cli):
    done = cli("check", ORDERS, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (0, "equivalent"), done.stdout
    overlap = next(each for each in report["scenarios"] if each["name"] == "overlap")
    assert list(overlap["backends"]) == ["native", *BOTH]
    for backend in overlap["backends"].values():
        assert [run for run in backend["runs"] if run["task"] == "SHOP.ETL.LOAD"] == [
            {"task": "SHOP.ETL.LOAD", "state": "SUCCEEDED", "start": 600, "end": 2100, "attempt": 1},
            {"task": "SHOP.ETL.LOAD", "state": "SUCCEEDED", "start": 2400, "end": 2401, "attempt": 1},
        ]
    assert "T-OVERLAP-5" in report["assumptions"]


def test_overlapping_consumers_wait_for_the_lock_and_deliver_each_change_once(backends):
    it = project(
        "CREATE TASK t SCHEDULE = '10 MINUTE' OVERLAP_POLICY = ALLOW_ALL_OVERLAP "
        "AS INSERT INTO sink SELECT n FROM s"
    )
    scenario = Scenario(
        "lock", 1200, events=inserts(60, 900), tasks={it.task("t").name: Behaviour((1500, 1))}
    )
    report = check(it, [scenario], map(backends, BOTH))
    assert report.verdict == "equivalent", report.text()
    for trace in report.outcomes[0].traces.values():
        assert [(run.start, run.end) for run in trace.graph_runs] == [(600, 2100), (1200, 2101)]
        assert json.loads(trace.tables[it.context.resolve("sink")].rows) == [["60"], ["900"]]


def test_polling_lag_clocks_and_generated_ids_are_no_difference(backends):
    it = project(
        """CREATE TABLE audit (batch INT, at TIMESTAMP_LTZ, who STRING, run STRING, id STRING);
        CREATE TASK t WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('s') AS
          INSERT INTO audit SELECT COUNT(*), CURRENT_TIMESTAMP(), CURRENT_USER(),
            SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_RUN_GROUP_ID'), UUID_STRING() FROM s"""
    )
    report = check(it, [Scenario("lag", 200, events=inserts(7, 11, 100, 199))], map(backends, BOTH))
    assert report.exit_code == 0, report.text()
    starts = [[e.start for e in trace.executions] for trace in report.outcomes[0].traces.values()]
    assert starts[0] == [7, 37, 100, 199] != starts[2]


def test_the_same_gap_on_every_backend_is_inconclusive(backends):
    it = project("CREATE TASK t SCHEDULE = '1 MINUTE' AS SELECT ST_AREA(NULL)")
    report = check(it, [Scenario("gap", 60)], map(backends, BOTH))
    assert (report.verdict, report.exit_code, report.outcomes[0].findings) == ("inconclusive", 5, [])
    assert "unsupported" in report.reasons[0]


@pytest.mark.parametrize("handler", ["pass", "raise"])
def test_a_gap_in_a_steps_own_query_is_inconclusive_whether_or_not_it_is_caught(backends, tmp_path, handler):
    (tmp_path / "defs.py").write_text(
        f"""import dagster as dg, snowflake.connector
@dg.op
def t():
    with snowflake.connector.connect() as connection:
        try:
            connection.cursor().execute("SELECT ST_MAKEPOINT(1, 2)")
        except Exception:
            {handler}
        connection.cursor().execute("DELETE FROM sink")
job = dg.GraphDefinition("job", node_defs=[t]).to_job()
defs = dg.Definitions(jobs=[job], schedules=[dg.ScheduleDefinition(job=job, cron_schedule="* * * * *")])"""
    )
    it = project("CREATE TASK t SCHEDULE = '1 MINUTE' AS DELETE FROM sink")
    report = check(
        it, [Scenario("gap", 60)], [backends("dagster")], user_code={"dagster": tmp_path / "defs.py"}
    )
    assert report.exit_code == 5, report.text()
    assert "ST_MAKEPOINT, in step job.t" in report.reasons[0]


def test_one_step_that_runs_several_bodies_is_inconclusive_not_diverged(backends, tmp_path):
    first, second = "INSERT INTO sink SELECT n FROM s", "DELETE FROM sink WHERE n < 0"
    (tmp_path / "defs.py").write_text(
        f"""import dagster as dg, snowflake.connector
@dg.op
def everything():
    with snowflake.connector.connect() as connection:
        connection.cursor().execute({first!r}).execute({second!r})
job = dg.GraphDefinition("job", node_defs=[everything]).to_job()
defs = dg.Definitions(jobs=[job], schedules=[dg.ScheduleDefinition(job=job, cron_schedule="* * * * *")])"""
    )
    it = project(f"CREATE TASK t SCHEDULE = '1 MINUTE' AS {first}; CREATE TASK u AFTER t AS {second}")
    report = check(
        it, [Scenario("one", 60)], [backends("dagster")], user_code={"dagster": tmp_path / "defs.py"}
    )
    assert report.verdict == "inconclusive" and "runs the bodies of both" in report.reasons[0]


def test_a_scenario_in_which_nothing_is_due_is_inconclusive():
    report = simulate(project("CREATE TASK t SCHEDULE = '1 HOUR' AS SELECT 1"), [Scenario("short", 60)])
    assert report.reasons == ["no task was due in the scenario short"]


def test_generated_scenarios_that_feed_nothing_are_inconclusive():
    report = simulate(
        project(
            """CREATE TASK t SCHEDULE = '1 HOUR' AS INSERT INTO src SELECT 1 WHERE FALSE;
            CREATE TASK u AFTER t AS INSERT INTO sink SELECT n FROM s"""
        )
    )
    (reason,) = report.reasons
    assert reason.startswith("LAB.S.T wrote no row") and reason.endswith("no row passed `FALSE`")


def test_a_stream_that_is_named_at_run_time_must_deliver_rows_too():
    report = simulate(
        project(
            """CREATE TASK t SCHEDULE = '1 HOUR' AS BEGIN
              TRUNCATE src;
              EXECUTE IMMEDIATE 'INSERT INTO sink SELECT n FROM ' || 's';
            END"""
        )
    )
    assert report.reasons == ["LAB.S.S delivered no rows in the generated scenarios"]


def test_the_error_that_a_handler_hid_is_named():
    body = "BEGIN INSERT INTO sink SELECT typo FROM s; EXCEPTION WHEN OTHER THEN RETURN 'oops'; END"
    (reason,) = simulate(project(f"CREATE TASK t SCHEDULE = '1 HOUR' AS {body}")).reasons
    assert "LAB.S.T caught an error" in reason
    assert "TYPO" in reason


@pytest.mark.parametrize(
    "test",
    [
        "amount > 100 AND grade IN (7, 9)",
        "amount BETWEEN 50 AND 60",
        "YEAR(TO_DATE(r.word, 'DD/MON/YYYY')) = 2027",
        """YEAR(TRY_TO_TIMESTAMP_TZ(word, 'YYYYMMDD"T"HH24:MI:SS.FF3 TZH:TZM')) = 2027""",
        "YEAR(word::DATE) = 2027",
        "PARSE_JSON(r.word):user.age::INT >= 18",
    ],
)
def test_generated_rows_pass_the_tests_that_the_sql_makes(test):
    it = project(
        f"""CREATE TABLE raw (id INT, amount FLOAT, grade INT, word STRING); CREATE STREAM rs ON TABLE raw;
        CREATE TASK t SCHEDULE = '1 MINUTE' AS INSERT INTO sink SELECT id FROM rs r WHERE {test}"""
    )
    report = simulate(it)
    assert report.exit_code == 0, report.text()
    assert json.loads(report.outcomes[0].traces["native"].tables[it.context.resolve("sink")].rows)


def test_generated_rows_reach_a_stream_through_a_slow_dynamic_table():
    report = simulate(
        project(
            """CREATE DYNAMIC TABLE d TARGET_LAG = '1 day' WAREHOUSE = wh AS SELECT n * 2 AS n FROM src;
            CREATE STREAM ds ON DYNAMIC TABLE d;
            CREATE TASK t SCHEDULE = '1 MINUTE' AS INSERT INTO sink SELECT n FROM ds"""
        )
    )
    assert report.exit_code == 0, report.text()


def test_generated_documents_have_the_paths_and_arrays_that_the_sql_reads():
    it = project(
        """CREATE TABLE raw (doc VARIANT); CREATE STREAM rs ON TABLE raw APPEND_ONLY = TRUE;
        CREATE TASK t SCHEDULE = '1 MINUTE' AS INSERT INTO sink
          SELECT i.value:price.net::INT FROM rs, LATERAL FLATTEN(input => rs.doc:basket.items) i
          WHERE doc:kind::STRING = 'sale' AND doc:day::DATE > '2000-01-01'"""
    )
    tables = simulate(it).outcomes[0].traces["native"].tables
    assert json.loads(tables[it.context.resolve("sink")].rows) == [["1"], ["2"], ["3"], ["4"]]


def test_a_failure_keeps_earlier_commits_and_drops_the_last():
    it = project(
        "CREATE TASK t SCHEDULE = '1 MINUTE' AS "
        "BEGIN INSERT INTO sink VALUES (1); INSERT INTO sink VALUES (2); SELECT COUNT(*) FROM sink; END"
    )
    report = simulate(it, [Scenario("fail", 60, tasks={it.task("t").name: Behaviour(fails="always")})])
    assert json.loads(report.outcomes[0].traces["native"].tables[it.context.resolve("sink")].rows) == [["1"]]
    assert report.exit_code == 0


@pytest.mark.parametrize(
    ("sql", "scenario", "message"),
    [
        ("\nCREATE TASK t SCHEDULE = '5M' AS SELECT 1;", "duration: 1h", "p.sql:2: Invalid schedule"),
        ("\nCREATE STREAM z ON VIEW sink;\nCREATE TASK t AS SELECT * FROM z", "duration: 1h", "p.sql:2: "),
        ("CREATE TASK t AS SELECT 1", "duration: soon", "s.yaml:1: duration: expected a duration"),
        (
            "CREATE TASK t AS SELECT 1",
            "duration: 1h\nevents:\n- {at: 1m, sql: DELETE FROM gone}",
            "s.yaml:3: ",
        ),
    ],
)
def test_bad_input_gives_file_line_and_cause(cli, tmp_path, sql, scenario, message):
    (tmp_path / "p.sql").write_text(SETUP + sql)
    (tmp_path / "s.yaml").write_text(scenario)
    done = cli("simulate", "p.sql", "--scenario", "s.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and "Traceback" not in done.stderr
