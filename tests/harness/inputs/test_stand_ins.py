import pytest

from flake_orch import FlakeOrchError
from flake_orch.emulator import Emulator
from flake_orch.errors import Unsupported
from flake_orch.harness.inputs.stand_ins import for_simulation
from flake_orch.harness.inputs.stand_ins.drafts import Draft
from flake_orch.sql.references import Resolver
from tests.support.clients import with_connections

TARGET = "CREATE TABLE dst (id INT, city VARCHAR(9));"
TASK = "CREATE TASK t WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS {};"


def run(project, *statements):
    """The rows of the last statement, on an emulator that holds the project."""
    with Emulator() as account:
        account.load(project)
        cursor = account.connect(database="D", schema="S").cursor()
        return [cursor.execute(each).fetchall() for each in statements][-1]


def invented(project):
    return {(kind, name.removeprefix("D.S.")) for kind, name in project.stand_ins}


@pytest.mark.parametrize(
    ("body", "columns"),
    [
        ("INSERT INTO dst SELECT * FROM x", "ID NUMBER(38,0), CITY VARCHAR(9)"),
        ("INSERT INTO dst SELECT * FROM x WHERE town <> ''", "TOWN"),
        ("INSERT INTO x (n, at) SELECT id, CURRENT_DATE FROM dst", "N NUMBER(38,0), AT DATE"),
        (
            "INSERT INTO dst WITH c AS (SELECT * FROM x) SELECT SUM(n) AS total, v:a.b FROM c "
            "WHERE NOT gone AND seen > DATEADD(day, -1, CURRENT_TIMESTAMP) GROUP BY 2 HAVING total > 0",
            "N NUMBER(38,2), V VARIANT, GONE BOOLEAN, SEEN TIMESTAMP_NTZ(9)",
        ),
        (
            "MERGE INTO dst USING x ON dst.id = x.key WHEN MATCHED THEN UPDATE SET city = town "
            "WHEN NOT MATCHED THEN INSERT VALUES (TRY_TO_NUMBER(id), town)",
            "KEY NUMBER(38,0), TOWN VARCHAR(9), ID VARCHAR(16777216)",
        ),
        (
            "INSERT INTO dst SELECT f.index, f.value FROM x, LATERAL FLATTEN(INPUT => items) f",
            "ITEMS VARIANT",
        ),
        ("INSERT INTO dst SELECT x_id, y_name FROM x JOIN y ON x_id = y_id", "X_ID NUMBER(38,0)"),
        (
            "UPDATE dst SET city = x.town FROM x WHERE EXISTS (SELECT 1 FROM dst d WHERE d.id = n)",
            "N NUMBER(38,0)",
        ),
        (
            "BEGIN CREATE TEMP TABLE w AS SELECT * FROM x; INSERT INTO dst SELECT a, b FROM w; END",
            "A NUMBER(38,0), B VARCHAR(9)",
        ),
    ],
)
def test_a_table_defined_nowhere_gets_the_columns_that_its_uses_need(read, body, columns):
    project = for_simulation(read(TARGET + TASK.format(body)))
    assert ("table", "X") in invented(project)
    described = ", ".join(" ".join(row[:2]) for row in run(project, body, "DESCRIBE TABLE x"))
    assert columns in described


def test_columns_are_traced_through_views_copies_and_streams(read):
    setup = """CREATE VIEW v AS SELECT * FROM share.public.x WHERE ok; CREATE TABLE copy AS SELECT * FROM v;
    CREATE STREAM s ON TABLE copy;"""
    project = for_simulation(read(TARGET + setup + TASK.format("INSERT INTO dst SELECT n, town FROM s")))
    assert [row[0] for row in run(project, "DESCRIBE TABLE share.public.x")] == ["OK", "N", "TOWN"]


@pytest.mark.parametrize(
    "rest",
    ["WHEN SYSTEM$STREAM_HAS_DATA('news') AS SELECT id FROM news", "AS SELECT id, METADATA$ACTION FROM news"],
)
def test_a_stream_that_is_only_named_gets_a_source(read, rest):
    project = for_simulation(read(f"CREATE TASK t WAREHOUSE = wh {rest};"))
    assert invented(project) == {("stream", "NEWS"), ("table", "NEWS_SOURCE")}
    assert run(project, "INSERT INTO news_source VALUES (7)", "SELECT id FROM news") == [(7,)]


@pytest.mark.parametrize(
    "body",
    [
        "DELETE FROM ordres",
        "DELETE FROM order_",
        'DELETE FROM "orders"',
        "DELETE FROM lab.stagng.people",
        "DELETE FROM people",
        "CALL rebuld()",
    ],
)
def test_a_name_one_slip_from_a_defined_one_is_not_supplied(read, body):
    setup = """USE SCHEMA d.s; CREATE TABLE orders (id INT); CREATE TABLE lab.staging.people (id INT);
    CREATE PROCEDURE rebuild() RETURNS INT AS $$ BEGIN RETURN 1; END $$;"""
    assert not for_simulation(read(setup + TASK.format(body))).stand_ins


def test_what_a_scenario_creates_is_not_supplied(read):
    scenario = "duration: 1h\nevents:\n  - {at: 0s, sql: CREATE TABLE x (id INT)}"
    assert not for_simulation(
        read({"p.sql": TASK.format("DELETE FROM x"), "scenarios/s.yaml": scenario})
    ).stand_ins


@pytest.mark.parametrize(
    ("setup", "body", "stand_in"),
    [
        ("", "EXECUTE DBT PROJECT models ARGS = 'run'", ("dbt project", "MODELS")),
        (
            "CREATE PROCEDURE p() RETURNS INT LANGUAGE PYTHON RUNTIME_VERSION = '3.11' HANDLER = 'run' "
            "EXTERNAL_ACCESS_INTEGRATIONS = (api) AS $$def run(session): return 1$$;",
            "CALL p()",
            ("procedure", "P"),
        ),
        ("", "EXECUTE NOTEBOOK report()", ("notebook", "REPORT")),
        (
            "CREATE PROCEDURE p() RETURNS INT LANGUAGE JAVA IMPORTS = ('@c/p.jar') HANDLER = 'P.run';",
            "CALL p()",
            ("procedure", "P"),
        ),
        (
            "CREATE EXTERNAL FUNCTION f(a INT) RETURNS FLOAT API_INTEGRATION = i AS 'https://example.com/';",
            "SELECT f(1) + 1",
            ("function", "F"),
        ),
        ("", "SELECT AI_CLASSIFY('x', ['a', 'b']):labels[0]", ("function", "AI_CLASSIFY")),
        ("", "SELECT SNOWFLAKE.CORTEX.SENTIMENT('x')", ("function", "SNOWFLAKE.CORTEX.SENTIMENT")),
    ],
)
def test_work_outside_sql_succeeds_in_simulations_only(read, setup, body, stand_in):
    strict = read(setup + TASK.format(body))
    project = for_simulation(strict)
    assert invented(project) == {stand_in}
    assert run(project, body) == run(project, body)
    with pytest.raises(Exception, match="unsupported"):
        run(strict, body)


def test_a_function_of_another_schema_is_supplied_but_an_unknown_bare_one_is_not(read):
    project = for_simulation(read(TASK.format("SELECT util.tidy(1), ISNULL(1, 2)")))
    assert invented(project) == {("function", "D.UTIL.TIDY")}
    assert run(project, "SELECT util.tidy(1)") == [(None,)]


def test_a_table_from_a_bucket_that_we_lack_starts_empty(read):
    setup = "CREATE STAGE lake URL = 's3://b/'; CREATE TABLE x AS SELECT $1::INT id FROM @lake;"
    project = for_simulation(read(setup + TASK.format("DELETE FROM x")))
    assert (project.left_out, run(project, "SELECT id FROM x")) == ((), [])


def test_a_stub_takes_the_place_of_a_body(read):
    tasks = TASK.format("CALL SNOWFLAKE.ML.TRAIN()") + TASK.format("SELECT 1").replace(" t ", " u ")
    stubs = '[stubs]\nt = ""\nu = "INSERT INTO dst (id) SELECT 1;"'
    strict = read({"p.sql": TARGET + tasks, "flake-orch.toml": stubs})
    project = for_simulation(strict)
    assert strict.task("u").body == "SELECT 1"
    assert {("stub", "T"), ("stub", "U")} <= invented(project)
    assert run(project, *(task.body for task in project.tasks), "SELECT id FROM dst") == [(1,)]
    assert Resolver(project).task(project.task("t")).unseen  # so nothing is said to be absent from it
    with pytest.raises(FlakeOrchError, match=r"\[stubs\] nobody: there is no task"):
        for_simulation(read({"flake-orch.toml": '[stubs]\nnobody = ""'}))


def test_what_cannot_be_built_costs_its_own_graph(read):
    broken = "CREATE TABLE dst (id NO_SUCH_TYPE);" + TASK.format("DELETE FROM dst")
    with pytest.raises(FlakeOrchError, match=r"pipeline\.sql:1") as raised:
        for_simulation(read(broken))
    assert not isinstance(raised.value, Unsupported)
    project = for_simulation(read(broken + "CREATE TASK u AS SELECT 1;"))
    assert ([task.name.name for task in project.tasks], project.left_out[0].root.name) == (["U"], "T")


def test_sources_drafts_a_file_that_is_external_and_keeps_edits(read, cli, tmp_path):
    settings = 'database = "D"\nschema = "S"\nexternal = ["sources/*.sql"]'
    (tmp_path / "flake-orch.toml").write_text(settings)
    (tmp_path / "p.sql").write_text(
        TARGET + TASK.format("INSERT INTO dst SELECT id, town FROM crm.sync.people")
    )
    draft = tmp_path / "sources" / "crm.sql"
    assert cli("sources", ".", "--out", draft).returncode == 0
    project = read({"flake-orch.toml": ""})
    assert [each.name[-1] for each in project.external.definitions] == ["PEOPLE"]
    assert not for_simulation(project).stand_ins
    assert Draft(project, draft).text == draft.read_text()
    draft.write_text(edited := draft.read_text().replace("TOWN", "PLACE"))
    assert (cli("sources", ".", "--out", draft).returncode, draft.read_text()) == (1, edited)


def test_sources_reads_the_columns_from_an_account(read, cli, sql, served, tmp_path):
    sql("CREATE TABLE t (id INT, unused DATE); CREATE VIEW people AS SELECT * FROM t")
    sql("CREATE STREAM news ON TABLE t")
    body = "SELECT s.id FROM s, lab.s.news, lab.s.absent"
    read("CREATE STREAM s ON VIEW lab.s.people;" + TASK.format(body))
    environment = with_connections(tmp_path, lab=served)
    done = cli("sources", ".", "--out", "x.sql", "--connection", "lab", "--schema", "d.s", env=environment)
    assert (done.returncode, "LAB.S.ABSENT is inferred" in done.stderr) == (0, True), done.stderr
    project = for_simulation(read({}))
    assert not project.stand_ins
    assert run(project, "SELECT s.unused, n.METADATA$ACTION FROM s, lab.s.news n") == []
