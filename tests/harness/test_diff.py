"""`diff` tells a change from a rewording, and rehearses its deployment."""

import json
import subprocess
from pathlib import Path

import pytest

import flake_orch
from flake_orch import deploy
from flake_orch.harness.diff import diff, output
from tests.support.mutations import misbehaves, mutants, reworded
from tests.support.pipelines import SOUND

BASE = """
CREATE DATABASE shop; CREATE SCHEMA etl;
CREATE TABLE raw (id INT PRIMARY KEY, amount NUMBER(10, 2)); CREATE TABLE fct (id INT, amount NUMBER(10, 2));
CREATE TABLE other (n INT); CREATE VIEW report AS SELECT SUM(amount) AS total FROM fct;
CREATE STREAM s ON TABLE raw;
CREATE TASK load WAREHOUSE = wh SCHEDULE = 'USING CRON */10 * * * * UTC' WHEN SYSTEM$STREAM_HAS_DATA('s') AS
  MERGE INTO fct t USING (SELECT * FROM s WHERE NOT (METADATA$ACTION = 'DELETE' AND METADATA$ISUPDATE)) c
  ON t.id = c.id
  WHEN MATCHED AND c.METADATA$ACTION = 'DELETE' THEN DELETE
  WHEN MATCHED THEN UPDATE SET amount = c.amount
  WHEN NOT MATCHED AND c.METADATA$ACTION = 'INSERT' THEN INSERT (id, amount) VALUES (c.id, c.amount);
CREATE TASK apart WAREHOUSE = wh SCHEDULE = '60 MINUTE' AS INSERT INTO other VALUES (1);
ALTER TASK load RESUME; ALTER TASK apart RESUME;
"""
TIMES_100 = ("SET amount = c.amount", "SET amount = c.amount * 100")


@pytest.fixture
def changed(tmp_path):
    def compare(*replacements, base=BASE):
        text = base
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        for name, content in (("old", base), ("new", text)):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "p.sql").write_text(content)
        return diff(flake_orch.load(tmp_path / "old"), flake_orch.load(tmp_path / "new"))

    return compare


def test_changed_values_are_shown_by_table_and_column(changed):
    found = changed(TIMES_100)
    assert (found.exit_code, found.graphs, found.runs) == (3, ["SHOP.ETL.LOAD"], [])
    assert [(each.name, each.columns) for each in found.tables] == [("SHOP.ETL.FCT", ["AMOUNT"])]
    assert (found.deployment.rehearsed, found.deployment.problems) == (True, [])


def test_a_rewording_is_the_same(changed):
    assert changed(("MERGE INTO fct", "merge into -- why\n FCT")).scenarios == []
    found = changed(("ON t.id = c.id", "ON c.id = t.id AND TRUE"))
    assert (found.verdict, found.exit_code, found.deployment.rehearsed) == ("same", 0, True)


@pytest.mark.parametrize(
    ("edit", "table"),
    [
        (("VALUES (c.id, c.amount)", "VALUES (c.id, COALESCE(c.amount, 0))"), "FCT"),
        (("SUM(amount)", "MAX(amount)"), "REPORT"),
    ],
)
def test_a_near_miss_and_a_view_that_no_task_reads_are_seen(changed, edit, table):
    assert [each.name for each in changed(edit).tables] == [f"SHOP.ETL.{table}"]


@pytest.mark.parametrize(
    "edit", [("items)", "items, OUTER => TRUE)"), ("note FROM", "REPLACE(note, '-') FROM")]
)
def test_empty_arrays_and_texts_inside_values_are_tried(changed, edit):
    base = """CREATE DATABASE d; CREATE TABLE raw (v VARIANT, note STRING);
    CREATE TABLE t (n INT, note STRING); CREATE TASK load SCHEDULE = '10 MINUTE' AS INSERT OVERWRITE INTO t
    SELECT f.value:n, note FROM raw, LATERAL FLATTEN(v:items) f"""
    assert [each.name for each in changed(edit, base=base).tables] == ["D.PUBLIC.T"]


@pytest.mark.parametrize(("where", "verdict"), [("TRUE", "same"), ("HASH(n) = 7", "inconclusive")])
def test_another_aggregate_must_get_a_group_of_several_values(changed, where, verdict):
    base = f"""CREATE DATABASE d; CREATE TABLE raw (n INT); CREATE TABLE t (n INT);
    CREATE TASK load SCHEDULE = '1 HOUR' AS INSERT OVERWRITE INTO t SELECT MAX(n) FROM raw WHERE {where}"""
    found = changed(("MAX(n)", "-MIN(-n)"), base=base)
    assert (found.verdict, any("several values" in each for each in found.unknown)) == (
        verdict,
        verdict != "same",
    )


def test_where_nulls_sort_within_a_group_is_seen(changed):
    base = """CREATE DATABASE shop; CREATE SCHEMA etl; CREATE TABLE raw (id INT, k STRING, v INT);
    CREATE TABLE best LIKE raw; CREATE TASK load SCHEDULE = '10 MINUTE' AS INSERT OVERWRITE INTO best
    SELECT * FROM raw QUALIFY RANK() OVER (PARTITION BY k ORDER BY v DESC) = 1"""
    assert [each.name for each in changed(("DESC", "DESC NULLS LAST"), base=base).tables] == ["SHOP.ETL.BEST"]


def test_schedules_that_agree_for_days_are_told_apart(changed):
    found = changed(("* * * * UTC", "* * * 1-5 UTC"))
    assert [each.task for each in found.runs] == ["SHOP.ETL.LOAD"]
    assert found.tables == []  # Saturday's rows come on Monday


def test_rows_that_only_come_later_are_not_shown_as_missing():
    folder = Path(__file__).parents[2] / "examples" / "clicks"
    found = diff(flake_orch.load(folder / "before"), flake_orch.load(folder / "after"))
    (clicks,) = (each for each in found.tables if each.name == "WEB.ETL.CLICKS")
    assert clicks.summary == "has 2 rows where it had 3"  # the old files double one


def test_a_deployment_that_would_be_refused_outranks_the_rest(changed):
    found = changed(("fct (id INT, amount NUMBER(10, 2))", "fct (id INT, amount VARCHAR)"))
    assert (found.exit_code, "AMOUNT" in found.deployment.refusals[0]) == (4, True)


def test_the_rehearsal_sees_rows_that_a_deployment_loses(changed, monkeypatch):
    apply = deploy.apply

    def careless(connection, plan):
        apply(connection, plan)
        connection.cursor().execute("CREATE OR REPLACE STREAM shop.etl.s ON TABLE shop.etl.raw")

    monkeypatch.setattr(deploy, "apply", careless)
    found = changed(("ON t.id = c.id", "ON c.id = t.id"))
    assert (found.verdict, found.deployment.lost) == ("changed", {"SHOP.ETL.FCT": 2})


def test_what_was_not_run_is_inconclusive(changed):
    base = BASE + "CREATE FUNCTION f() RETURNS INT AS '1';"
    assert changed(("AS '1'", "AS '2'"), base=base).exit_code == 5


BANK = """CREATE DATABASE bank; CREATE SCHEMA etl; CREATE TABLE raw (id INT, fee NUMBER(9, 2), memo STRING);
CREATE TABLE kept LIKE raw; CREATE TABLE errors (what STRING);
CREATE STREAM s ON TABLE raw APPEND_ONLY = TRUE;
CREATE VIEW dear AS SELECT * FROM kept WHERE id > 1000;
CREATE DYNAMIC TABLE total TARGET_LAG = '1 hour' WAREHOUSE = wh AS SELECT SUM(fee) AS fee FROM kept;
CREATE PROCEDURE move() RETURNS STRING AS 'BEGIN LET password := ''hunter2-old'';
  INSERT INTO kept SELECT id, ROUND(fee / 5, 2), memo FROM s; RETURN ''ok'';
EXCEPTION WHEN OTHER THEN INSERT INTO errors VALUES (''move''); RAISE; END';
CREATE TASK load SCHEDULE = '10 MINUTE' AS CALL move()"""


def _cases(*cases):
    return [pytest.param(*each, marks=[pytest.mark.long] * bool(n)) for n, each in enumerate(cases)]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    _cases(
        ("FROM s;", "FROM s LIMIT 1000;", "the constant 1000"),
        ("memo FROM", "REPLACE(memo, ''a long phrase'') FROM", "the constant"),
        ("(''move'')", "(''other'')", "moved no row"),
        ("1 hour", "1 day", "when it refreshes"),
        ("hunter2-old", "hunter2-new", "a constant"),
    ),
)
def test_an_edit_that_no_row_tests_is_not_the_same(changed, old, new, why):
    found = changed((old, new), base=BANK)
    assert found.verdict == "inconclusive" and why.replace("the ", "") in found.unknown[0]
    assert "hunter2" not in output.as_markdown(found)


@pytest.mark.parametrize(
    ("old", "new", "tables"),
    _cases(
        ("SUM(fee)", "MAX(fee)", ["TOTAL"]),
        ("> 1000", "> 2000", ["DEAR"]),
        ("ROUND", "TRUNC", ["KEPT"]),
        ("fee / 5", "fee * 0.2", []),
        ("INTO errors", "INTO bank.etl.errors", []),
    ),
)
def test_views_and_dynamic_tables_get_rows_and_tested_constants_may_differ(changed, old, new, tables):
    found = changed((old, new), base=BANK)
    assert ([each.name for each in found.tables], found.unknown) == ([f"BANK.ETL.{e}" for e in tables], [])


LOADING = """CREATE DATABASE d; CREATE TABLE t (n INT); CREATE FILE FORMAT f NULL_IF = ('NA');
CREATE STAGE inbox FILE_FORMAT = f; CREATE TASK load SCHEDULE = '1 HOUR' AS COPY INTO t FROM @inbox"""
SCRIPTED = """CREATE DATABASE d; CREATE TABLE a (n INT); CREATE TABLE b (n INT);
CREATE PROCEDURE p() RETURNS STRING LANGUAGE JAVASCRIPT AS $$ var most = 5000; // since 2020
snowflake.execute({sqlText: "INSERT OVERWRITE INTO b SELECT n FROM a LIMIT " + most}) $$;
CREATE TASK load SCHEDULE = '1 HOUR' AS CALL p()"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("base", "edit", "verdict"),
    [
        (LOADING, ("NULL_IF", "SKIP_BLANK_LINES = TRUE NULL_IF"), "inconclusive"),
        (LOADING, ("@inbox", "@inbox ON_ERROR = CONTINUE"), "inconclusive"),
        (LOADING, ("INTO t", "INTO t (n)"), "same"),
        (SCRIPTED, ("5000", "9000"), "inconclusive"),
        (SCRIPTED, ("2020", "2021"), "same"),
    ],
)
def test_options_of_loads_and_numbers_in_code_are_not_passed_untested(changed, base, edit, verdict):
    assert changed(edit, base=base).verdict == verdict


def test_a_root_that_is_now_suspended_is_a_change(changed):
    found = changed(("apart RESUME", "apart SUSPEND"))
    assert found.runs == [("SHOP.ETL.APART", "as deployed", "started", "suspended")]


def test_an_edit_of_another_environment_is_not_the_same(changed, tmp_path):
    for name, rate in (("old", 1), ("new", 2)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "flake-orch.toml").write_text(f"[env.dev]\n[env.prod]\nvars = {{rate = {rate}}}")
    (why,) = changed().unknown
    assert "--env prod" in why


def test_users_text_stays_text(changed):
    found = changed(("VALUES (1)", "VALUES ('```\n# @all <b>')"), base=BASE.replace("(n INT)", "(n STRING)"))
    (line,) = [each for each in output.as_markdown(found).splitlines() if "@all" in each][:1]
    assert line.startswith("  + ``` # @all") and "  ````diff" in output.as_markdown(found)
    assert "<b>" not in output.as_page(found)


def test_the_old_version_may_be_a_commit(cli, tmp_path):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=tmp_path, text=True)

    (file := tmp_path / "pipeline" / "p.sql").parent.mkdir()
    file.write_text(BASE)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(*words)
    file.write_text(BASE.replace(*TIMES_100))
    done = cli("diff", "pipeline", "--against", "HEAD", "--json")
    assert (done.returncode, json.loads(done.stdout)["tables"][0]["name"]) == (3, "SHOP.ETL.FCT")
    assert git("status", "--short") == " M pipeline/p.sql\n"
    assert "neither a path nor a commit" in cli("diff", "pipeline", "--against", "nowhere").stderr


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.long] * bool(n % 8)) for n, each in enumerate(SOUND)]
)
def test_a_sound_pipeline_is_the_same_as_its_rewording(name):
    assert diff(SOUND[name].project(), reworded(SOUND[name]).project()).verdict == "same"


@pytest.mark.long
@pytest.mark.parametrize("key", mutants(), ids=str)
def test_a_sound_pipeline_is_told_from_each_mutant_that_misbehaves(key):
    mutant = mutants()[key]
    assert diff(SOUND[key[0]].project(), mutant.project()).verdict == "changed" or not misbehaves(
        key[0], mutant
    )
