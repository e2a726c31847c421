"""Joined streams, running totals and swapped tables: each fault is found, and its sound twin is silent."""

import pytest

from flake_orch.files.load import loads
from flake_orch.harness import simulate
from flake_orch.model import Context

TASK = "CREATE TASK t SCHEDULE = '10 MINUTE' AS"
JOINED = f"""CREATE TABLE o (id INT, v INT); CREATE TABLE p (id INT, w INT);
CREATE TABLE dst (id INT, v INT, w INT);
CREATE STREAM so ON TABLE o APPEND_ONLY = TRUE; CREATE STREAM sp ON TABLE p APPEND_ONLY = TRUE;
{TASK} INSERT INTO dst"""
TOTAL = f"""CREATE TABLE src (id INT PRIMARY KEY, k STRING, v INT); CREATE STREAM s ON TABLE src;
CREATE TABLE dst (k STRING, total INT, changes INT);
{TASK} MERGE INTO dst
USING (SELECT k, SUM(IFF(METADATA$ACTION = 'INSERT', v, {{}})) v, COUNT(*) n FROM s GROUP BY 1) c
ON dst.k = c.k WHEN MATCHED THEN UPDATE SET total = total + c.v, changes = changes + n
WHEN NOT MATCHED THEN INSERT VALUES (c.k, c.v, n)"""
SWAPPED = f"CREATE TABLE src (id INT, v INT); CREATE TABLE dst LIKE src; CREATE TABLE wrk LIKE src; {TASK}"

CASES = {
    "two streams are joined": (
        [("lost-changes", "always")],
        f"{JOINED} SELECT id, v, w FROM so JOIN sp USING (id)",
    ),
    "each is joined to the other's table": (
        [],
        f"{JOINED} SELECT id, v, w FROM so JOIN p USING (id) UNION SELECT id, v, w FROM o JOIN sp USING (id)",
    ),
    "a total keeps the old half of an update": ([("doubled-changes", "always")], TOTAL.format(0)),
    "a total subtracts it": ([], TOTAL.format("-v")),
    "a landing table is swapped out before it is stored": (
        [("lost-changes", "failure")],
        f"{SWAPPED} BEGIN TRUNCATE TABLE wrk; ALTER TABLE src SWAP WITH wrk; "
        "INSERT INTO dst SELECT * FROM wrk; END",
    ),
    "a table is rebuilt and swapped in": (
        [],
        f"{SWAPPED} BEGIN INSERT OVERWRITE INTO wrk SELECT * FROM src; ALTER TABLE dst SWAP WITH wrk; END",
    ),
}


@pytest.mark.parametrize(("expected", "text"), CASES.values(), ids=CASES)
def test_the_findings_are_those_of_the_shape(expected, text):
    report = simulate(loads(text, context=Context("LAB", "S")))
    assert [(each.kind, each.needs) for outcome in report.outcomes for each in outcome.findings] == expected
    assert report.exit_code == (3 if expected else 0)
