import json
import random
import re
from functools import partial

import pytest

from flake_orch.files.load import loads
from flake_orch.harness import check
from flake_orch.harness.inputs import solver
from flake_orch.harness.inputs.patterns import example
from flake_orch.harness.inputs.sources import Inputs, feeds, statements
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.world import World
from flake_orch.harness.scenarios.extra import learnt_inputs
from flake_orch.harness.scenarios.generate import changes
from flake_orch.model import Context
from flake_orch.sql.references import Resolver

SETUP = """CREATE TABLE sink (n VARCHAR);
CREATE TABLE raw (id INT, amount NUMBER(9, 2), word STRING, at TIMESTAMP_NTZ, doc VARIANT);
CREATE STREAM s ON TABLE raw APPEND_ONLY = TRUE;"""
TASK = "CREATE TASK t SCHEDULE = '5 MINUTE' AS "


def project(sql):
    return loads(sql, context=Context("LAB", "S"))


def arrived(sql, table="sink"):
    """The rows of a table after the first scenario, in which each feed gets four."""
    it = project(sql)
    play = partial(run_native, it)
    trace = play(changes(it, learnt_inputs(it, Resolver(it), play).feeds, Resolver(it)))
    assert not trace.gaps and not [each.error for each in trace.executions if each.error]
    return json.loads(trace.tables[it.context.resolve(table)].rows)


def first_scenario(sql):
    return check(project(sql), on=(), adjust=lambda found: found[:1], experiments=False)


@pytest.mark.parametrize(
    "test",
    [
        "word RLIKE '[a-z]+@[a-z]+[.]com' AND amount < 0",
        "UPPER(word) LIKE 'BER%' AND word ILIKE '%lin'",
        "LENGTH(word) = 11 AND id % 2 = 0",
        "SPLIT_PART(word, '-', 3)::INT > 0",
        "at > DATEADD(hour, -1, CURRENT_TIMESTAMP())",
        "at < DATEADD(day, -90, CURRENT_DATE()) AND amount * 100 BETWEEN 1 AND 99",
        "(word = 'a' AND amount = 7) OR (word = 'b' AND amount = 8)",
        "CASE WHEN amount > 100 AND word = 'x' THEN 'high' ELSE 'low' END = 'high'",
        "doc:tags[1]::STRING IN ('x', 'y') AND doc['Deep Key'].n > amount",
        "id NOT IN (SELECT n FROM sink) AND word IS NULL",
    ],
)
def test_every_row_passes_the_filter(test):
    assert len(arrived(f"{SETUP}{TASK}INSERT INTO sink SELECT id FROM s WHERE {test}")) == 4


@pytest.mark.parametrize(
    "sql",
    [
        f"""CREATE TABLE shops (code CHAR(3), town STRING);
        CREATE VIEW local AS SELECT code AS shop FROM shops WHERE town LIKE 'Ber%';
        {TASK}INSERT INTO sink WITH big AS (SELECT * FROM s WHERE amount > 500)
          SELECT id FROM big JOIN local ON shop = doc:shop::STRING""",
        f"""CREATE TABLE rates (currency STRING, rate FLOAT); INSERT INTO rates VALUES ('EUR', 2), ('USD', 1);
        {TASK}INSERT INTO sink SELECT id FROM s JOIN rates ON currency = word WHERE word IN ('EUR', 'GBP')""",
        f"""CREATE TABLE mid (k INT, cents INT, kind STRING); CREATE STREAM ms ON TABLE mid;
        {TASK}INSERT INTO mid SELECT id, amount * 100, TRIM(doc:kind) FROM s;
        CREATE PROCEDURE p() RETURNS INT AS
          $$BEGIN INSERT INTO sink SELECT k FROM ms WHERE cents > 99999 AND kind = 'sale'; END$$;
        CREATE TASK u AFTER t AS CALL p()""",
        f"""CREATE TABLE blocked (id INT);
        {TASK}INSERT INTO sink SELECT s.id FROM s LEFT JOIN blocked b ON b.id = s.id WHERE b.id IS NULL""",
        f"""CREATE TABLE marks (name STRING, seen TIMESTAMP_NTZ);
        {TASK}BEGIN
          INSERT INTO sink SELECT id FROM raw WHERE at > (SELECT seen FROM marks WHERE name = 'raw');
          UPDATE marks SET seen = CURRENT_TIMESTAMP() WHERE name = 'raw';
        END""",
        f"""{TASK}BEGIN
          LET q := 'INSERT INTO sink SELECT id FROM s WHERE word = ' || '''late''';
          EXECUTE IMMEDIATE :q;
        END""",
    ],
    ids=["view and CTE", "seeded lookup", "earlier task", "anti-join", "watermark", "built as it runs"],
)
def test_every_row_gets_through_once(sql):
    assert sorted(arrived(SETUP + sql)) == [["1"], ["2"], ["3"], ["4"]]


def test_filters_that_exclude_each_other_each_get_rows():
    sql = f"""{SETUP} CREATE TABLE other (n INT);
    {TASK}INSERT FIRST WHEN word = 'a' THEN INTO sink VALUES (id) WHEN word = 'b' THEN INTO other VALUES (id)
    SELECT id, word FROM s"""
    assert len(arrived(sql)) == len(arrived(sql, "other")) == 4


def test_a_table_that_is_only_updated_gets_rows():
    sql = f"""{SETUP} CREATE TABLE dim (id INT, word STRING);
    {TASK}UPDATE dim SET word = s.word FROM s WHERE dim.id = s.id AND dim.word <> s.word"""
    assert first_scenario(sql).written == {"LAB.S.DIM": 4}


def test_rows_keep_to_check_constraints():
    sql = f"""CREATE TABLE raw (id INT, size STRING CHECK (size IN ('S', 'M')), n INT);
    CREATE TABLE sink (id INT, n INT CHECK (n > 50)); CREATE STREAM s ON TABLE raw APPEND_ONLY = TRUE;
    {TASK}INSERT INTO sink SELECT id, n FROM s"""
    assert len(arrived(sql)) == 4


def test_a_hierarchy_has_no_cycle():
    sql = f"""CREATE TABLE parts (id INT, parent INT); CREATE TABLE sink (id INT);
    {TASK}INSERT OVERWRITE INTO sink SELECT DISTINCT id FROM parts CONNECT BY parent = PRIOR id"""
    assert len(arrived(sql)) == 4


def test_rows_pass_a_function_and_later_columns_are_higher():
    sql = f"""CREATE TABLE raw (id INT, code STRING, low INT, high INT); CREATE TABLE sink (n FLOAT);
    CREATE FUNCTION ours(x STRING) RETURNS BOOLEAN AS $$ x LIKE 'AB-%' $$;
    {TASK}INSERT OVERWRITE INTO sink SELECT 1 / (high - low) FROM raw WHERE ours(code)"""
    assert arrived(sql) == [["1.0"]] * 4


def test_a_task_that_waits_for_a_large_group_gets_one():
    report = first_scenario(
        f"{SETUP}{TASK}INSERT INTO sink SELECT word FROM s GROUP BY word HAVING COUNT(*) > 9"
    )
    assert report.exit_code == 0 and report.written == {"LAB.S.SINK": 1}


def test_a_twist_keeps_the_key_and_changes_the_rest():
    it = project(f"{SETUP}{TASK}INSERT INTO sink SELECT id FROM s WHERE amount > 10")
    (feed,) = feeds(it, Resolver(it))
    plain, twisted = feed.show(3)[0], feed.show(3, twist=1)[0]
    assert {name for name in plain if plain[name] == twisted[name]} == {"ID"}
    assert float(twisted["AMOUNT"]) > 10


STAGE = "CREATE STAGE lake URL = 's3://bucket/shop/'; CREATE TABLE sink (id INT, day DATE);"


@pytest.mark.parametrize(
    "sql",
    [
        f"{TASK}COPY INTO sink FROM @lake/in/ PATTERN = '.*sales_[0-9]{{4}}[.]psv' FILE_FORMAT = "
        "(FIELD_DELIMITER = '|' SKIP_HEADER = 2 COMPRESSION = GZIP)",
        f"{TASK}COPY INTO sink FROM @lake FILE_FORMAT = (PARSE_HEADER = TRUE) "
        "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE",
        f"{TASK}COPY INTO sink FROM (SELECT $1:a.id, TO_DATE($1:day::STRING, 'DD.MM.YYYY') FROM @lake) "
        "FILE_FORMAT = (TYPE = JSON STRIP_OUTER_ARRAY = TRUE)",
        f"{TASK}COPY INTO sink FROM @lake FILE_FORMAT = (TYPE = PARQUET) "
        "MATCH_BY_COLUMN_NAME = CASE_SENSITIVE",
        f"{TASK}INSERT OVERWRITE INTO sink SELECT $1::INT, $4::DATE FROM @lake/shops.csv WHERE $2 = 'open'",
        f"""CREATE TABLE landing (v VARIANT); CREATE STREAM s ON TABLE landing;
        CREATE PIPE p AUTO_INGEST = TRUE AS COPY INTO landing FROM @lake/events FILE_FORMAT = (TYPE = JSON);
        {TASK}INSERT INTO sink SELECT f.value:id, v:day FROM s, LATERAL FLATTEN(v:items) f""",
        f"""CREATE EXTERNAL TABLE x (id INT AS (value:c1::INT), day DATE AS (value:c3::DATE))
          LOCATION = @lake AUTO_REFRESH = FALSE REFRESH_ON_CREATE = FALSE FILE_FORMAT = (TYPE = CSV);
        CREATE STREAM s ON EXTERNAL TABLE x INSERT_ONLY = TRUE;
        {TASK}INSERT INTO sink SELECT id, day FROM s""",
        f"""{TASK}COPY INTO sink FROM (SELECT $1, TO_DATE(SPLIT_PART(METADATA$FILENAME, '/', 3) || '/'
          || SPLIT_PART(METADATA$FILENAME, '/', 4), 'YYYY/MM') FROM @lake/logs)""",
    ],
    ids=["pattern", "header", "JSON", "Parquet", "query", "pipe", "external table", "dated folders"],
)
def test_files_fit_what_reads_them(sql):
    rows = arrived(STAGE + sql)
    assert len({row[0] for row in rows}) == len(rows) == 5 and all(row[1] for row in rows)


def test_a_made_up_file_is_listed():
    report = first_scenario(f"{STAGE}{TASK}CREATE OR REPLACE TABLE shops AS SELECT $1::INT id FROM @lake/a/")
    assert report.to_json()["invented"] == [{"kind": "file", "name": "@LAB.S.LAKE/a/rows_0.csv"}]
    assert report.exit_code == 0 and report.written["LAB.S.SHOPS"]


def test_a_stream_on_a_stage_gets_files():
    report = first_scenario(
        """CREATE STAGE drops DIRECTORY = (ENABLE = TRUE); CREATE STREAM files ON STAGE drops;
        CREATE TABLE seen (path STRING);
        CREATE TASK t WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('files') AS BEGIN
          LET c CURSOR FOR SELECT relative_path FROM files;
          FOR f IN c DO LET path STRING := f.relative_path; INSERT INTO seen VALUES (:path); END FOR;
        END"""
    )
    assert {each.kind for each in report.outcomes[0].findings} == {"never-consumed"}


def test_a_stage_with_an_empty_folder_gets_no_file(read):
    sql = f"{STAGE}{TASK}INSERT INTO sink SELECT $1, $2 FROM @lake"
    it = read({"p.sql": sql, "none/.keep": "", "flake-orch.toml": '[stages]\nlake = "none"'})
    report = check(it, on=(), adjust=lambda found: found[:1], experiments=False)
    assert report.exit_code == 5 and report.reasons[0].endswith("@lake gave it no file")


def test_each_graph_has_a_verdict_and_the_filter_is_named():
    report = first_scenario(
        f"""{SETUP} CREATE TABLE log (n INT); CREATE TABLE fine (n INT); CREATE STREAM z ON TABLE raw;
        {TASK}BEGIN
          INSERT INTO sink SELECT id FROM s WHERE amount > 0 AND MD5(word) = 'abc';
          INSERT INTO log SELECT COUNT(*) FROM sink;
        END;
        CREATE TASK u SCHEDULE = '5 MINUTE' AS INSERT INTO fine SELECT id FROM z"""
    )
    assert report.to_json()["graphs"] == [
        {"root": "LAB.S.T", "verdict": "inconclusive"},
        {"root": "LAB.S.U", "verdict": "equivalent"},
    ]
    (reason,) = report.reasons
    assert "`INSERT INTO sink SELECT id" in reason and reason.endswith("no row passed `MD5(WORD) = 'abc'`")
    assert report.exit_code == 5 and "Graph LAB.S.T: inconclusive" in report.text()


def test_a_flush_need_not_write_and_a_suspended_writer_is_not_passed():
    flush = f"{SETUP}{TASK}INSERT INTO sink SELECT id FROM s WHERE 0 = 1;"
    assert first_scenario(flush).exit_code == 0
    report = first_scenario(
        f"{flush} CREATE TASK u AFTER t AS INSERT INTO sink SELECT 1; ALTER TASK t RESUME"
    )
    assert report.reasons == ["LAB.S.U can write rows, but is suspended or follows a task that is"]


def test_a_task_that_waits_for_old_rows_gets_some():
    report = first_scenario(
        f"""{SETUP} CREATE TABLE recent (id INT, at TIMESTAMP_LTZ);
        {TASK}INSERT INTO recent SELECT id, CURRENT_TIMESTAMP() FROM s;
        CREATE TASK u AFTER t AS
          INSERT INTO sink SELECT id FROM recent WHERE at < DATEADD(day, -30, CURRENT_TIMESTAMP())"""
    )
    assert [each.scenario.name for each in report.outcomes] == ["changes", "rows for U"]
    assert report.exit_code == 0 and report.written["LAB.S.SINK"]


def test_paths_cost_no_search():
    paths = ", ".join(f"doc:f{n}::STRING c{n}" for n in range(60))
    it = project(
        "".join(
            f"CREATE TABLE a{n} (doc VARIANT);"
            f"CREATE TASK t{n} AS CREATE TABLE b{n} AS SELECT {paths} FROM a{n};"
            for n in range(20)
        )
    )
    inputs = Inputs(it, statements(it, Resolver(it)))
    assert [len(json.loads(feed.show(0)[0]["DOC"])) for feed in inputs.feeds] == [60] * 20
    assert inputs.solver.queries == 0


def test_each_pipeline_has_its_own_budget_for_rows(monkeypatch):
    monkeypatch.setattr(solver, "MAX_QUERIES", 8)
    report = first_scenario(
        "".join(
            f"CREATE TABLE a{n} (word STRING); CREATE TABLE b{n} LIKE a{n};"
            f"CREATE TASK t{n} AS INSERT INTO b{n} SELECT word FROM a{n} WHERE word = 'w{n}';"
            for n in range(12)
        )
    )
    assert [each.scenario.name for each in report.outcomes] == ["changes"] and len(report.written) == 12


def test_a_wide_or_is_solved_by_its_arms():
    arms = " OR ".join(f"(doc:f{n}::INT = {n} AND doc:f{n}::INT < 0)" for n in range(1, 30))
    sql = f"{SETUP}{TASK}INSERT INTO sink SELECT id FROM s WHERE doc:a::INT = 77 OR {arms}"
    assert len(arrived(sql)) == 4
    it = project(sql.replace("doc:a::INT = 77 OR", ""))
    inputs = Inputs(it, statements(it, Resolver(it)))
    assert sum("OR" in query.split() for query, _ in inputs.solver.answers) == 1


def test_the_play_that_learns_computed_sql_is_not_made_again(monkeypatch):
    played = []
    monkeypatch.setattr(World, "close", lambda world, close=World.close: (played.append(world), close(world)))
    report = first_scenario(
        f"{SETUP}{TASK}BEGIN LET n := 0; n := 1 + n;"
        "EXECUTE IMMEDIATE 'INSERT INTO sink SELECT id FROM s WHERE ' || LOWER('ID > ') || n; END"
    )
    scenarios = [each.scenario for each in played]
    assert report.written and scenarios.count(report.outcomes[0].scenario) == 1


def test_examples_match_their_patterns():
    chance = random.Random(1)
    atoms = ["a", r"\d", r"\w", ".", "[A-F]", "[^a-z0-9]", r"[\s@]", "(x|yz)", r"\.", r"(\D-)"]
    for _ in range(300):
        pattern = "".join(
            chance.choice(atoms) + chance.choice(["", "*", "+", "?", "{2,5}"]) for _ in range(4)
        )
        assert re.fullmatch(pattern, example(f"^{pattern}$", chance.randrange(500))), pattern
