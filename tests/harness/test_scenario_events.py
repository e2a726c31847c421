"""Events between statements, rows from files, and expectations of states and times."""

from dataclasses import replace

import pytest

from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads
from flake_orch.harness import check, read_scenario, simulate
from flake_orch.harness.play.native import run_native
from flake_orch.harness.report.page import html_page
from flake_orch.harness.scenario import Twisted
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.model import Context

TABLES = "CREATE TABLE src (id INT); CREATE TABLE a (id INT); CREATE TABLE b (id INT);"
ROOT = "CREATE TASK t SCHEDULE = '5 MINUTE' AS"
FIRST, SECOND = "INSERT INTO a SELECT * FROM src", "INSERT INTO b SELECT * FROM src"
BODIES = {
    "block": f"{ROOT} BEGIN {FIRST}; {SECOND}; END",
    "loop": f"{ROOT} BEGIN FOR i IN 1 TO 2 DO IF (LENGTH(SHA1(i)) * i = 40) THEN {FIRST}; "
    f"ELSE EXECUTE IMMEDIATE '{SECOND}'; END IF; END FOR; END",
    "sql": f"CREATE PROCEDURE p() RETURNS INT AS $$ BEGIN {FIRST}; {SECOND}; END $$; {ROOT} CALL p()",
    "javascript": "CREATE PROCEDURE p() RETURNS STRING LANGUAGE JAVASCRIPT AS $$ "
    f"snowflake.execute({{sqlText: '{FIRST}'}}); snowflake.execute({{sqlText: '{SECOND}'}}); $$;"
    f"{ROOT} CALL p()",
    "python": "CREATE PROCEDURE p() RETURNS STRING LANGUAGE PYTHON RUNTIME_VERSION = '3.11' "
    "PACKAGES = ('snowflake-snowpark-python') HANDLER = 'run' AS $$\ndef run(session):\n"
    f"    session.sql('{FIRST}').collect()\n    session.sql('{SECOND}').collect()\n$$; {ROOT} CALL p()",
}
GATE = (
    f"{ROOT} DECLARE n INT; bad EXCEPTION (-20001, 'negative'); "
    "BEGIN SELECT COUNT(*) INTO :n FROM src WHERE id < 0; IF (n > 0) THEN RAISE bad; END IF; END"
)
WIDE = "CREATE TABLE w (id INT, note STRING, ok BOOLEAN, day DATE, doc VARIANT);"


@pytest.fixture
def read(tmp_path):
    def read(sql, text, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_text(content, newline="")
        (tmp_path / "s.yaml").write_text(text)
        project = loads(TABLES + sql, context=Context("LAB", "S"))
        return project, read_scenario(tmp_path / "s.yaml", project)

    return read


def expecting(a, b):
    return f"expect: [{{sql: SELECT * FROM a, rows: {a}}}, {{sql: SELECT * FROM b, rows: {b}}}]"


@pytest.mark.parametrize("body", BODIES)
def test_each_statement_sees_what_is_committed_when_it_starts(read, body):
    events = "[{at: 0, sql: INSERT INTO src SELECT 1}, {during: t, before: 2, sql: INSERT INTO src SELECT 2}]"
    trace = run_native(*read(BODIES[body], f"duration: 5m\nevents: {events}\n{expecting([1], [1, 2])}"))
    assert (trace.complete, trace.gaps, trace.unmet) == (True, [], [])


@pytest.mark.parametrize("body", BODIES)
def test_a_statement_fails_and_those_before_it_stay_committed(read, body):
    events = "[{at: 0, sql: INSERT INTO src SELECT 1}, {during: t, before: 2, fail: true}]"
    trace = run_native(*read(BODIES[body], f"duration: 10m\nevents: {events}\n{expecting([1, 1], [1])}"))
    assert ([run.state for run in trace.graph_runs], trace.unmet) == (["FAILED", "SUCCEEDED"], [])


@pytest.mark.parametrize(("place", "seen"), [("inside: 1", []), ("before: 2", [1])])
def test_a_body_waits_before_or_after_a_statement_s_commit(read, place, seen):
    events = f"[{{at: 0, sql: INSERT INTO src SELECT 1}}, {{during: t, {place}, wait: 2m}}]"
    expect = f"[{{at: 6m, sql: SELECT * FROM a, rows: {seen}}}, {{sql: SELECT * FROM b, rows: [1]}}]"
    trace = run_native(*read(BODIES["block"], f"duration: 9m\nevents: {events}\nexpect: {expect}"))
    assert (trace.graph_runs[0].end, trace.unmet) == (421, [])


def test_an_event_between_statements_happens_alike_on_the_orchestrators(read, backends):
    point = "during: t, before: 2"
    events = f"[{{{point}, sql: INSERT INTO src SELECT 2}}, {{{point}, at: 6m, fail: true}}]"
    project, scenario = read(BODIES["block"], f"duration: 10m\nevents: {events}\n{expecting([2], [2])}")
    report = check(project, [scenario], map(backends, ("airflow", "dagster")), experiments=False)
    assert report.exit_code == 0, report.text()
    page = html_page(report)
    assert page.count('class="lane"') == 1 and "native = airflow = dagster" in page


def test_a_statement_that_is_never_reached_is_inconclusive(read):
    project, scenario = read(BODIES["block"], "duration: 5m\nevents: [{during: t, before: 3, fail: true}]")
    assert "reached statement 3" in simulate(project, [scenario]).reasons[0]


@pytest.mark.parametrize(
    ("states", "kinds"),
    [
        ("[SUCCEEDED, failed]", []),
        ("[FAILED]", ["expectation"]),
        ("[SUCCEEDED]", ["task-error", "expectation"]),
    ],
)
def test_a_gate_can_be_expected_to_fail(read, states, kinds):
    text = "duration: 10m\nevents: [{at: 6m, sql: INSERT INTO src SELECT -1}]\n"
    project, scenario = read(GATE, f"{text}expect: {{task: t, states: {states}}}")
    assert [each.kind for each in simulate(project, [scenario]).outcomes[0].findings] == kinds


LOAD = """duration: 5m
events: {at: 1m, load: {file: rows.csv, table: w}}
expect: {sql: SELECT * FROM w, file: end.csv}"""
END = 'ID,NOTE,OK,DAY,DOC\n2,,false,,\n1,"it\'s, \\ $1",true,2027-03-01,"{""a"": 1}"\n'


@pytest.mark.parametrize(
    "rows",
    [
        END,
        '\ufeffnote;id;ok;day;doc;\r\n\r\n"it\'s, \\ $1";1;TRUE;2027-03-01;{"a":1};\r\n'
        ";2;FALSE;;;\r\n;;;;;\r\n",
    ],
)
def test_rows_are_loaded_and_expected_by_their_header(read, rows):
    trace = run_native(*read(WIDE + GATE, LOAD, rows=rows, end=END))
    assert (trace.complete, trace.unmet) == (True, [])


def test_a_timestamp_is_shown_with_its_offset(read):
    sql = "CREATE TABLE z (t TIMESTAMP_TZ); INSERT INTO z VALUES ('2027-03-01 10:00:00.5 -03:30'), (NULL);"
    tables = {
        name.name: each.rows for name, each in run_native(*read(sql + GATE, "duration: 1m")).tables.items()
    }
    assert tables["Z"] == '[["2027-03-01 10:00:00.5 -03:30"],[null]]'


def test_an_unmet_file_shows_the_rows_that_differ(read):
    (problem,) = run_native(*read(WIDE + GATE, LOAD, rows="id\n1\n2\n", end="id\n2\n3\n")).unmet
    assert problem.endswith("lacks [['3']], and has a surplus of [[1]]")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,nope\n1,2\n", "rows.csv:1: the header names 'nope'"),
        ("id,ID\n1,2\n", "names ID twice"),
        ("Orders\nid,note\n1,2\n", "rows.csv:2: .* the header must come first"),
        ("day\n2027-01-01\n01/02/2027\n", "rows.csv:3: .* YYYY-MM-DD"),
        ("day\n46460\n", "rows.csv:2: .* spreadsheet"),
        ("id;note\n1.250;a\n", "rows.csv:2: .* write 1.2500 or 1250"),
        ("sep=|\nid|note\n1,5|a\n", "rows.csv:3: .* decimal comma"),
        ('id\n"1\n', "not valid CSV"),
        ("id\nx\n", "s.yaml:2: .*'x' is not recognized"),
        ("", "needs a header"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(read, rows, message):
    with pytest.raises(FlakeOrchError, match=message):
        run_native(*read(WIDE + GATE, LOAD, rows=rows, end=END))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("events: {during: t, sql: x}", "either before or inside"),
        ("events: {at: 1m, before: 2, sql: x}", "before goes only with during"),
        ("events: {during: t, before: 2}", "exactly one of"),
        ("events: {sql: x}", "'at' is missing"),
        ("events: {at: 0, load: {file: a, tabel: b}}", "did you mean 'table'"),
        ("expect: {task: t, states: [DONE]}", "SUCCEEDED"),
        ("expect: {sql: x}", "either rows or file"),
        ("expect: {at: 6m, sql: x, rows: []}", "after the scenario's end"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(FlakeOrchError, match=f"s.yaml:2: .*{message}"):
        read(GATE, f"duration: 5m\n{text}")


def test_fault_points_and_files_are_written_as_they_are_read(read):
    events = (
        "[{during: t, inside: 1, at: 1m, wait: 5s, execute: t}, {during: t, before: 2, fail: true}, "
        '{at: 0, put: {stage: s, name: a, text: "1\\n"}}, {at: 0, put: {stage: s, name: b, base64: /wA=}}]'
    )
    first = read(GATE, f"duration: 5m\nevents: {events}")[1]
    again = read(GATE, scenario_text(first))[1]
    assert [each.action.data for each in again.events] == [b"1\n", b"\xff\0"]
    assert [each[:-1] for each in again.during] == [each[:-1] for each in first.during]


@pytest.mark.parametrize("twisted", [False, True])
def test_typed_values_in_a_variant_are_reported_plainly(read, twisted):
    members = "['2024-01-31'::DATE, '2024-01-31'::TIMESTAMP_LTZ, 1.5::FLOAT, NULL]"
    project, scenario = read(
        f"{WIDE} {ROOT} INSERT INTO a SELECT DAY(doc[0]::DATE) + DAY(doc[1]::DATE) FROM w",
        f'duration: 5m\nevents: [{{at: 0, sql: "INSERT INTO w (id, doc) SELECT 1, {members}"}}]',
    )
    if twisted:
        (event,) = scenario.events
        scenario = replace(scenario, events=(event._replace(action=Twisted(event.action, key=False)),))
    trace = run_native(project, scenario)
    rows = {name.name: each.rows for name, each in trace.tables.items()}
    assert (trace.gaps, rows["A"] != "[]") == ([], True)
    assert "u0000" not in rows["W"]
    assert ('DATE(\\"2024-01-27' if twisted else 'DATE(\\"2024-01-31') in rows["W"]
    assert ",undefined]" in rows["W"]


def test_an_expected_number_in_a_variant_may_be_spelt_otherwise(read):
    query = "SELECT [1::FLOAT, 2.0, 0.5::FLOAT]"
    right, wrong = (f'{{sql: "{query}", rows: [[[1, 2.0, {last}]]]}}' for last in (0.5, 1))
    text = f"duration: 1m\nexpect: [{right}, {wrong}]"
    assert len(run_native(*read(f"{ROOT} {FIRST}", text)).unmet) == 1
