"""A table's columns can be told by position in more ways than a bare INSERT."""

import pytest

FILES = """CREATE TABLE src (id INT, a INT, b INT); CREATE TABLE dst (id INT, a INT, b INT);
CREATE TABLE wk (id INT, a INT, b INT); CREATE STREAM st ON TABLE src; {objects}
CREATE TASK t WAREHOUSE = w SCHEDULE = '1 MINUTE' AS {body};"""
NAMED = "INSERT INTO wk (id, a, b) SELECT id, a, b FROM st"
ONWARD = "INSERT INTO dst (id, a, b) SELECT id, a, b FROM"
FILL = "INSERT INTO x SELECT id, b, a FROM st"


@pytest.mark.parametrize(
    ("objects", "rest", "refused"),
    [
        ("CREATE VIEW v (id, b, a) AS SELECT * FROM wk;", f"{ONWARD} v", True),
        ("CREATE VIEW v AS SELECT * FROM src UNION ALL SELECT * FROM wk;", f"{ONWARD} v", True),
        ("CREATE TABLE x LIKE wk;", FILL, True),
        ("", f"CREATE TEMP TABLE x LIKE wk; {FILL}", True),
        ("", f"CREATE TEMP TABLE x (id, b, a) AS SELECT * FROM wk; {ONWARD} x", True),
        ("", f"{ONWARD} wk AS w (id, b, a)", True),
        ("", f"{ONWARD} (WITH w (id, b, a) AS (SELECT * FROM wk) SELECT * FROM w)", True),
        ("CREATE VIEW v AS SELECT * FROM wk;", f"{ONWARD} v", False),
        ("CREATE TABLE x LIKE wk;", f"{ONWARD} x", False),
    ],
)
def test_another_order_is_refused_if_anything_goes_by_it(site, objects, rest, refused):
    site.apply(FILES.format(objects="", body=NAMED))
    files = FILES.replace("wk (id INT, a INT, b INT)", "wk (id INT, b INT, a INT)")
    plan = site.plan(files.format(objects=objects, body=f"BEGIN {NAMED}; {rest}; END"))
    assert ["position" in each for each in plan.refusals] == [True] * refused


def test_a_table_made_like_another_gains_its_new_column(site, sql):
    files = FILES.format(objects="CREATE TABLE x LIKE wk; ALTER TABLE wk ADD later INT;", body=FILL)
    site.apply(files)
    site.apply(files.replace("ADD later INT", "ADD later INT, z INT"))
    assert [row[0] for row in sql("DESCRIBE TABLE x")] == ["ID", "A", "B"]
    files = files.replace("ADD later INT", "ADD later INT, z INT").replace("LIKE wk", "LIKE dst")
    site.apply(files.replace("dst (id INT, a INT, b INT", "dst (id INT, a INT, b INT, c INT"))
    assert [row[0] for row in sql("DESCRIBE TABLE x")] == ["ID", "A", "B", "C"]


def test_a_table_made_by_a_query_is_held_to_its_order(site):
    files = FILES.format(objects="CREATE TABLE x AS SELECT id, b, a FROM src WHERE FALSE;", body=FILL)
    site.apply(files)
    assert "position" in site.plan(files.replace("id, b, a", "id, a, b")).refusals[0]


def test_a_not_null_that_leaves_the_files_is_dropped(site, sql):
    table = "wk (id INT, a INT NOT NULL, b INT NOT NULL, PRIMARY KEY (id))"
    files = FILES.replace("wk (id INT, a INT, b INT)", table).format(objects="", body=NAMED)
    site.apply(files)
    plan = site.apply(files.replace("a INT NOT NULL", "a INT"))
    assert [step.reason for step in plan.steps if "WK" in step.sql] == ["let column A be NULL"]
    plan = site.apply(files + "ALTER TABLE wk ALTER a DROP NOT NULL, b DROP NOT NULL;")
    assert [step.reason for step in plan.steps if "WK" in step.sql] == ["let column B be NULL"]
    sql("INSERT INTO wk (id) VALUES (1)")


def test_a_column_that_makes_a_join_ambiguous_is_refused(site):
    files = FILES.format(objects="CREATE TABLE dim (k INT);", body=f"{NAMED} JOIN dim ON k = id")
    site.apply(files)
    assert "could not tell its A" in site.plan(files.replace("k INT", "k INT, a INT")).refusals[0]
    site.apply(files.replace("k INT", "k INT, z INT"))
