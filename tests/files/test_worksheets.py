"""Single files, as people leave them."""

import json

import pytest
from typer.testing import CliRunner

from flake_orch.cli import app
from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads

TASK = "CREATE TASK t SCHEDULE = '5 MINUTE' AS SELECT 1;"
BLOCK = "DECLARE\r\n  n INT; // it's n\r\nBEGIN\r\n  IF (n > 1) THEN SELECT ';'; END IF;\r\nEND"


def said(project):
    return [(each.code, each.severity, each.source.line) for each in project.diagnostics]


def names(objects):
    return [str(each.name) for each in objects]


def test_a_body_is_kept_byte_for_byte_and_placed(read):
    project = read(
        f"\ufeff// first\r\nCREATE TASK t\r\n  WAREHOUSE = {{{{ w }}}}\r\nAS\r\n{BLOCK};\r\n",
        variables={"w": "x"},
    )
    [task] = project.tasks
    assert (task.body, task.defined_at.line, task.body_at.line, said(project)) == (BLOCK, 2, 5, [])


def test_carriage_returns_alone_end_lines(read):
    assert read(f"-- first\r{TASK}\r").task("t").defined_at.line == 2


def test_a_comment_in_double_quotes(read):
    assert read("""CREATE STREAM x ON TABLE a COMMENT = "it's new" """).stream("x").comment == "it's new"


def test_modify_moves_the_body(read):
    assert read(TASK + "\nALTER TASK t MODIFY AS\nSELECT 2").task("t").body_at.line == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_decides_the_encoding(read, encoding):
    project = read({"a.sql": "\ufeffCREATE TASK t AS SELECT 'café';".encode(encoding)})
    assert project.task("t").body == "SELECT 'café'"


def test_another_encoding_is_named_and_other_files_still_count(read):
    project = read({"a.sql": "-- café\nSELECT 1;".encode("cp1252"), "b.sql": TASK})
    assert names(project.tasks) == ["D.S.T"]
    assert "not UTF-8" in project.diagnostics[0].message


@pytest.mark.parametrize(
    "before",
    [
        "SELECT * FROM a",
        "SELECT count(* FROM a",
        "show tasks",
        "USE WAREHOUSE w",
        "CREATE TABLE a (id INT)",
        "INSERT INTO a VALUES (1)",
        "BEGIN SELECT 1; END",
    ],
)
def test_a_missing_semicolon_is_named_and_read_past(read, before):
    project = read(f"{before}\n\n{TASK}")
    assert (names(project.tasks), said(project)) == (["D.S.T"], [("missing-semicolon", "warning", 1)])


@pytest.mark.parametrize(
    "after", ["ALTER TASK t RESUME", "select * from a", "INSERT INTO b VALUES (1)", "CALL p()"]
)
def test_a_task_that_runs_into_the_next_statement_is_an_error(read, after):
    project = read(f"CREATE TASK t SCHEDULE = '5 M' AS\nINSERT INTO a\nSELECT 1\n{after};")
    assert project.task("t").body == "INSERT INTO a\nSELECT 1"
    assert said(project) == [("missing-semicolon", "error", 3)]


@pytest.mark.parametrize(
    "statement",
    [
        "GRANT\nCREATE TABLE,\nCREATE TASK,\nSELECT ON SCHEMA s TO ROLE r",
        "INSERT INTO a (x)\nWITH c AS (\nSELECT 1)\nSELECT * FROM c\nUNION ALL\nSELECT 2",
        "INSERT ALL INTO a VALUES (x)\nSELECT 1 x",
        "ALTER TABLE a\nDROP COLUMN x",
        "ALTER TABLE a\nALTER stage SET NOT NULL",
        "UPDATE a\nSET x = 1",
        "MERGE INTO a USING b ON TRUE WHEN MATCHED THEN\nUPDATE SET x = 1",
        "CREATE VIEW v COPY GRANTS AS WITH c AS (SELECT 1)\nSELECT * FROM c",
        "CREATE PIPE p AS\nCOPY INTO a FROM @s",
        "WITH p AS PROCEDURE () RETURNS INT AS $$ BEGIN RETURN 1; END $$\nCALL p()",
        "CREATE TABLE a AS SELECT x FROM b WHERE x <y AND z> 1 AND w<v",
    ],
)
def test_one_statement_is_not_cut(read, statement):
    project = read(statement + ";")
    assert ([each.text for each in project.script], said(project)) == ([statement], [])


@pytest.mark.parametrize(
    "junk", ["SELECT FROM WHERE (;", "SELECT 'open FROM a;", "SELEC 1;", "Now make the task"]
)
def test_a_broken_query_or_prose_is_no_error(read, junk):
    project = read(f"{junk}\n{TASK}")
    project.require_valid()
    assert names(project.tasks) == ["D.S.T"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CRATE TASK u AS SELECT 1;", "did you mean CREATE"),
        ("CREATE TASK u AS BEGIN SELECT 1;", "BEGIN has no END"),
        ("CREATE TASK u COMMENT = 'open AS SELECT 1;", "never closed"),
        ("CREATE TASK GRAPH g ROOTS = (t);", "TASK GRAPH"),
        ("CREATE STREAM u ON TABLE <your table>;", "<your table> is a placeholder"),
        ("ALTER TASK u SET COMMENT = 'x';", "does not exist"),
        ("CREATE TASK u AS SELECT 1; CREATE TASK u AS SELECT 2;", "already defined"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_the_rest_is_listed(read, text, cause):
    project = read(f"\n{text}\n{TASK}")
    [found] = project.diagnostics
    assert (found.severity, found.source.line, cause in found.message) == ("error", 2, True)
    assert "D.S.T" in names(project.tasks)


def test_a_task_with_one_faulty_clause_is_still_listed(read):
    project = read(TASK + "CREATE TASK c WAREHOUSE = w\nTASK_AUTO_RETRY_ATTEMPTS = 99 AFTER t AS SELECT 2")
    assert said(project) == [("invalid-sql", "error", 2)]
    assert (project.task("c").warehouse, project.task("c").after) == ("W", (project.task("t").name,))


def test_set_and_identifier(read):
    project = read("""
        SET (env, n) = ('dev', 5);
        SET db = UPPER($env) || '_DB';
        USE DATABASE IDENTIFIER($db);
        SET name = (SELECT CONCAT(CURRENT_DATABASE(), '.etl."Load"'));
        SET every = $n || ' MINUTE';
        CREATE TASK IDENTIFIER($name) SCHEDULE = $every AS SELECT $env;
        SELECT SYSTEM$TASK_DEPENDENTS_ENABLE($name);""")
    [task] = project.tasks
    assert (str(task.name), task.schedule.seconds, task.body, task.started) == (
        'DEV_DB.ETL."Load"',
        300,
        "SELECT $env",
        True,
    )


def test_directives(read):
    project = read(
        {
            "a_tasks.sql": "CREATE TASK &name AS BEGIN SELECT 1; END >>\n",
            "main.sql": "!print don't\n!define name=load\n!define db=x\nUSE DATABASE &db;\n"
            "!set sql_delimiter='>>'\n!source a_tasks.sql\n!source gone.sql\n",
        },
        variables={"db": "given"},
    )
    assert [(str(each.name), each.body) for each in project.tasks] == [
        ("GIVEN.PUBLIC.LOAD", "BEGIN SELECT 1; END")
    ]
    assert said(project) == [("unreadable-file", "error", 7)]


def test_define_needs_no_order(read):
    project = read("""
        DEFINE TASK c AFTER r STARTED AS SELECT 2;
        DEFINE TASK r SCHEDULE = '5 M' SUSPENDED AS SELECT 1;
        DEFINE STREAM s ON TABLE a;
        DEFINE TABLE a (id INT);""")
    assert ([each.started for each in project.tasks], said(project)) == ([False, True], [])
    assert [each.text for each in project.script[-2:]] == [
        "CREATE TABLE a (id INT)",
        "CREATE STREAM s ON TABLE a",
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"EXECUTE IMMEDIATE $$ {TASK} $$",
        "SET ddl = 'CREATE TASK t AS ' || 'SELECT 1'; EXECUTE IMMEDIATE $ddl",
        f"BEGIN CREATE TABLE a (id INT); {TASK} END",
        f"EXECUTE IMMEDIATE $$ DECLARE n INT; BEGIN {TASK} RETURN n; END $$",
        f"CREATE PROCEDURE p() RETURNS INT AS $$ BEGIN {TASK} END $$; CALL p()",
    ],
)
def test_a_task_inside_another_statement_is_seen(read, text):
    project = read(text)
    assert ([(each.name.name, each.body) for each in project.tasks], said(project)) == (
        [("T", "SELECT 1")],
        [],
    )


@pytest.mark.parametrize(
    "text",
    [
        "BEGIN LET n := 't'; EXECUTE IMMEDIATE 'CREATE TASK ' || n || ' AS SELECT 1'; END",
        f"CREATE PROCEDURE p() RETURNS INT AS $$ BEGIN {TASK} END $$",
        "EXECUTE IMMEDIATE FROM @repo/tasks.sql",
    ],
)
def test_one_that_cannot_be_seen_is_reported(read, text):
    project = read(text)
    assert (project.tasks, said(project)) == ((), [("unseen-definition", "warning", 1)])


def test_deep_nesting_is_refused():
    text = "".join(f"SET v{n + 1} = 'EXECUTE IMMEDIATE $v{n}';" for n in range(50))
    with pytest.raises(FlakeOrchError, match="nested more than 20 deep"):
        loads(f"SET v0 = 'SELECT 1'; {text} EXECUTE IMMEDIATE $v50")


def test_a_blank_never_becomes_a_definition(read):
    project = read("CREATE TABLE <your table> (id INT);\nCREATE DATABASE <db>")
    assert said(project) == [("placeholder", "warning", 1), ("placeholder", "error", 2)]
    assert "TABLE" not in [each.kind for each in project.definitions]


def test_enabling_a_graph_with_no_trigger_starts_only_the_children(read):
    project = read("""
        CREATE TASK r AS SELECT 1; CREATE TASK c AFTER r AS SELECT 2;
        SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('r')""")
    assert [each.started for each in project.tasks] == [None, True]
    assert said(project) == [("cannot-resume", "warning", 3)]


@pytest.mark.parametrize(
    "drop", ["DROP DATABASE d", "DROP SCHEMA s", "CREATE OR REPLACE SCHEMA d.s", "DROP TASK t"]
)
def test_the_statement_that_drops_everything_is_named(read, drop):
    project = read(f"{TASK}\n{drop};")
    assert (project.tasks, said(project)) == ((), [("everything-dropped", "warning", 2)])
    assert drop in project.diagnostics[0].message


def test_clones_and_renames(read):
    project = read(f"""
        CREATE TABLE a (id INT); CREATE STREAM x ON TABLE a APPEND_ONLY = TRUE; CREATE STREAM y CLONE x;
        {TASK} ALTER TASK t RESUME; CREATE TASK u CLONE t; ALTER TABLE a RENAME TO b;
        CREATE SCHEMA copy CLONE s; ALTER SCHEMA s RENAME TO moved;
        DROP SCHEMA moved; UNDROP SCHEMA moved;""")
    assert {str(each.name): each.started for each in project.tasks} == {
        **dict.fromkeys(["D.COPY.T", "D.COPY.U", "D.MOVED.U"]),
        "D.MOVED.T": True,
    }
    assert (str(project.stream("moved.y").source), project.stream("copy.y").mode) == (
        "D.MOVED.B",
        "APPEND_ONLY",
    )


def test_losing_a_parent_is_no_explicit_suspend(read):
    project = read(
        f"{TASK} CREATE TASK c AFTER t AS SELECT 2; ALTER TASK c REMOVE AFTER t; ALTER TASK c ADD AFTER t"
    )
    assert project.graph("t").started(project.task("c"))


def test_definitions_are_the_last_ones_in_dependency_order(read):
    project = read("""
        CREATE TABLE old (id INT); CREATE TEMP TABLE scratch (id INT);
        CREATE TABLE gone (id INT); DROP TABLE gone;
        CREATE VIEW v AS SELECT 1 id; CREATE TABLE a (id INT); ALTER TABLE a ADD lost INT;
        CREATE OR REPLACE VIEW v AS SELECT * FROM a; CREATE OR REPLACE TABLE a (id INT, x INT);
        ALTER TABLE old ADD y INT; ALTER TABLE old RENAME TO new;
        CREATE PROCEDURE p(n INT) RETURNS INT AS 'x'; CREATE PROCEDURE p(s STRING) RETURNS INT AS 'y';
        DROP PROCEDURE p(NUMBER);""")
    assert [[s.text for s in (each.create, *each.alters)] for each in project.definitions] == [
        ["CREATE OR REPLACE TABLE a (id INT, x INT)"],
        ["CREATE OR REPLACE VIEW v AS SELECT * FROM a"],
        ["CREATE TABLE D.S.NEW (id INT)", "ALTER TABLE D.S.NEW ADD y INT"],
        ["CREATE PROCEDURE p(s STRING) RETURNS INT AS 'y'"],
    ]


def test_inspect_lists_what_it_understood(tmp_path):
    (file := tmp_path / "a.sql").write_text('CREATE TASK "a""]<b" AFTER elsewhere AS SELECT 1')
    result = CliRunner().invoke(app, ["inspect", str(file), "--json"])
    found = json.loads(result.stdout)
    assert (result.exit_code, len(found["tasks"]), found["diagnostics"][0]["code"]) == (
        1,
        1,
        "unknown-parent",
    )
    chart = CliRunner().invoke(app, ["inspect", str(file), "--mermaid"]).stdout
    assert chart.splitlines() == ["flowchart LR", '  n0["a#34;#93;#60;b"]', '  n1["ELSEWHERE"] --> n0']


def test_grant_ownership_changes_a_tasks_owner(read):
    project = read("""
        USE ROLE builder; CREATE TASK a AS SELECT 1; CREATE TASK b AFTER a AS SELECT 1;
        CREATE TASK other.c AS SELECT 1; CREATE TASK other.d AS SELECT 1;
        GRANT OWNERSHIP ON ALL TASKS IN SCHEMA s TO ROLE runner COPY CURRENT GRANTS;
        GRANT OWNERSHIP ON TASK other.c TO "Ops"; GRANT OPERATE ON TASK other.d TO ROLE runner;
    """)
    assert [task.owner for task in project.tasks] == ["RUNNER", "RUNNER", "Ops", "BUILDER"]
    assert project.task("b").after == (project.task("a").name,)
