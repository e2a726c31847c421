import random
import subprocess
import sys

import pytest

from flake_orch.files.load import loads
from flake_orch.model import Context
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.lineage import from_tokens
from flake_orch.sql.references.mentions import Mentions, from_tree
from flake_orch.sql.syntax.tokens import Cursor

HERE = Context("D", "S")
SETUP = """
CREATE STREAM changes ON TABLE src;
CREATE VIEW other.v AS SELECT * FROM s.changes JOIN dim USING (id);
CREATE PROCEDURE other.owners() RETURNS INT AS BEGIN INSERT INTO log SELECT * FROM v; CALL owners(); END;
CREATE PROCEDURE other.callers() RETURNS INT EXECUTE AS CALLER AS 'BEGIN DELETE FROM log; END';
CREATE FUNCTION pending() RETURNS INT AS 'SELECT COUNT(*) FROM changes';
CREATE VIEW odd AS SELECT * FROM changes WHERE;
CREATE PROCEDURE js() RETURNS FLOAT LANGUAGE JAVASCRIPT AS $$
  // don't 'DELETE FROM commented'
  snowflake.execute({sqlText: "INSERT INTO a " + 'SELECT * FROM changes'});
  snowflake.execute({sqlText: `UPDATE ${target} SET x = 1 FROM b`});
$$;
CREATE PROCEDURE py() RETURNS INT LANGUAGE PYTHON HANDLER = 'run' AS $$
def run(session):
    session.table("changes").write.save_as_table("a")
    session.sql(f'''MERGE INTO b USING c ON {key} WHEN MATCHED THEN DELETE''').collect()
$$;
"""


def find(text, reader=from_tree):
    return Resolver(loads(SETUP, context=HERE), reader).sql(text, HERE)


def short(names):
    return " ".join(str(name).removeprefix("D.").removeprefix("S.").lower() for name in names)


@pytest.mark.parametrize(
    ("text", "reads", "writes"),
    [
        (
            "INSERT INTO a (x, y) SELECT x, y FROM b, c k LEFT JOIN e..f USING (x) WHERE 1 IN (2, g)",
            "b c e.public.f",
            "a",
        ),
        ("INSERT ALL INTO a INTO b SELECT * FROM (c JOIN (SELECT 1 FROM e) ON TRUE), f", "c e f", "a b"),
        ("MERGE INTO a USING b ON TRUE WHEN MATCHED THEN UPDATE SET x = 1, y = 2", "b", "a"),
        ("UPDATE a SET x = 1, y = (SELECT 1 FROM b) FROM c", "b c", "a"),
        ("DELETE FROM a USING b, c", "b c", "a"),
        ("TRUNCATE TABLE IF EXISTS a", "", "a"),
        ("CREATE TABLE a CLONE b", "b", "a"),
        ("WITH b AS (SELECT * FROM b), c (x) AS (SELECT 1) SELECT * FROM c, b, e", "b e", ""),
        (
            "SELECT EXTRACT(day FROM x), y IS DISTINCT FROM z, v:from FROM a, FLATTEN(v) ORDER BY p, q",
            "a",
            "",
        ),
        ("SELECT * FROM TABLE(GENERATOR(ROWCOUNT => 1)), IDENTIFIER('a'), (VALUES (1), (2))", "a", ""),
        ("SELECT 'FROM x' -- FROM y\nFROM other.v", "other.v changes other.dim", ""),
        (
            "BEGIN LET n := (SELECT 1 FROM a); SELECT x INTO :n FROM b; EXECUTE IMMEDIATE 'TRUNCATE c'; END",
            "a b",
            "c",
        ),
        ("INSERT INTO b SELECT 1 FROM a x JOIN a y ON CASE WHEN x.x THEN 1 END = y.x, c", "a c", "b"),
        ("INSERT INTO b SELECT 1 FROM VALUES (1), (2), c, VALUES (3) v, (SELECT 1 FROM e)", "c e", "b"),
        ("SELECT * FROM (WITH c AS (SELECT 1) SELECT * FROM c), c", "c", ""),
        ("WITH r AS (SELECT 1 FROM a UNION ALL SELECT * FROM r) SELECT * FROM r", "a", ""),
        ("WITH r AS (SELECT 1 FROM a UNION SELECT * FROM r) SELECT * FROM r", "a r", ""),
        (
            "CREATE TABLE a (n) CLUSTER BY (n) COPY GRANTS AS (SELECT 1 FROM b) UNION SELECT 1 FROM c",
            "b c",
            "a",
        ),
        ("CREATE PIPE p AUTO_INGEST = TRUE AS COPY INTO a FROM @inbox", "", "a"),
        ("SET n = (SELECT COUNT(*) FROM a)", "a", ""),
        ("INSERT INTO a VALUES (pending())", "changes", "a"),
        ("CALL other.owners()", "other.v changes other.dim", "other.log"),
        ("BEGIN LET t := 'a'; LET q := 'DELETE FROM ' || t; EXECUTE IMMEDIATE :q; END", "", "a"),
        ("BEGIN EXECUTE IMMEDIATE 'INSERT INTO a VALUES (''' || f.path || ''')'; END", "", "a"),
        ("CALL other.callers()", "", "log"),
    ],
)
@pytest.mark.parametrize("reader", [from_tree, from_tokens])
def test_reads_and_writes(text, reads, writes, reader):
    found = find(text, reader)
    assert (short(found.reads), short(found.writes), found.unseen) == (reads, writes, ())


def test_stages():
    found = find(
        "BEGIN COPY INTO a FROM (SELECT $1 FROM @inbox/day=1); COPY INTO '@other.out/x' FROM b; RM @%a; END"
    )
    assert (short(found.stages), short(found.reads), short(found.writes)) == ("inbox other.out", "b", "a")


@pytest.mark.parametrize(
    ("text", "consumed"),
    [
        ("SHOW TABLES ->> SELECT * FROM $1 ->> INSERT INTO a SELECT * FROM changes", "changes"),
        ("BEGIN CREATE TEMP VIEW q AS SELECT * FROM changes; INSERT INTO a SELECT * FROM q; END", "changes"),
        ("SELECT * FROM changes", ""),
        ("CREATE VIEW x AS SELECT * FROM changes", ""),
        ("CREATE TEMP TABLE x AS SELECT * FROM changes", "changes"),
        ("CALL other.owners()", "changes"),
    ],
)
def test_only_dml_consumes(text, consumed):
    assert short(find(text).consumed) == consumed


def test_transactions_are_numbered():
    found = find(
        "BEGIN DELETE FROM a; BEGIN; DELETE FROM b; CALL other.callers(); COMMIT; DELETE FROM c; END"
    )
    first, second, third, last = (step.transaction for step in found.steps if step.writes)
    assert (first, last, second) == (None, None, third) and second


@pytest.mark.parametrize(
    ("text", "reads", "writes", "why"),
    [
        ("CALL js()", "changes b", "a", "Javascript procedure"),
        ("CALL py()", "changes c", "a b", "Python procedure"),
        ("CALL elsewhere()", "", "", "do not define"),
        ("BEGIN EXECUTE IMMEDIATE :text; END", "", "", "EXECUTE IMMEDIATE"),
        ("INSERT INTO IDENTIFIER(:name) SELECT * FROM a", "a", "", "IDENTIFIER"),
        ("INSERT INTO a SELECT * FROM changes WHERE", "", "", "could not be read"),
        ("INSERT INTO a SELECT * FROM odd", "odd", "a", "could not be read"),
        ("BEGIN LET q := 'SELECT 1'; q := other; EXECUTE IMMEDIATE :q; END", "", "", "EXECUTE IMMEDIATE"),
        ("BEGIN EXECUTE IMMEDIATE 'INSERT INTO a VALUES (' || x || ')'; END", "", "", "EXECUTE IMMEDIATE"),
        ("BEGIN IF; END", "", "", "could not be read"),
    ],
)
def test_it_says_what_it_cannot_see(text, reads, writes, why):
    found = find(text)
    assert (short(found.reads), short(found.writes), [why in each for each in found.unseen]) == (
        reads,
        writes,
        [True],
    )


def test_loading_and_lineage_import_nothing_heavy():
    code = "import sys, flake_orch.sql.references\n"
    code += "print({'sqlglot', 'jinja2', 'duckdb', 'yaml'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def random_query(draw, depth):
    def name():
        return draw.choice(["a", "b", "c", "s.a", '"d"', "IDENTIFIER('e')"])

    def query():
        return random_query(draw, depth - 1) if depth else f"SELECT 1 FROM {name()}"

    def value():
        forms = [
            "x",
            "v:from",
            "EXTRACT(day FROM x)",
            "x IS DISTINCT FROM y",
            "CASE WHEN x THEN y END",
            "f(x, y)",
        ]
        return f"({query()})" if draw.random() < 0.15 else draw.choice(forms)

    def source():
        forms = [
            name,
            name,
            lambda: f"({query()})",
            lambda: "VALUES (1), (2) v",
            lambda: "LATERAL FLATTEN(x, y)",
        ]
        return draw.choice(forms)()

    def joined():
        return f", {source()}" if draw.random() < 0.5 else f" LEFT JOIN {name()} ON {value()} = 1"

    text = f"SELECT {value()}, {value()} FROM {source()}{''.join(joined() for _ in range(draw.randrange(3)))}"
    text += draw.choice(["", f" WHERE x IN ({query()})", " GROUP BY x, y", f" UNION SELECT 1 FROM {name()}"])
    return f"WITH {draw.choice('abc')} AS ({query()}) {text}" if draw.random() < 0.3 else text


def test_the_lineage_scanner_agrees_with_the_tree():
    draw = random.Random(0)
    heads = [
        "{}",
        "INSERT INTO a {}",
        "MERGE INTO a USING ({}) ON x WHEN MATCHED THEN UPDATE SET x = 1, y = 2",
    ]
    for _ in range(300):
        text = draw.choice([*heads, "DELETE FROM a USING b, ({})"]).format(random_query(draw, 2))
        exact, quick = Mentions(Cursor(text)), Mentions(Cursor(text), from_tokens)
        assert (exact.unread, set(quick.reads), quick.writes) == (False, set(exact.reads), exact.writes), text


def test_the_host_keeps_its_recursion_limit_and_its_logger():
    code = """
import logging, sys
from flake_orch.emulator import Emulator
from flake_orch.sql.references.tree import parse
assert parse("SHOW off") is None
cursor = Emulator().connect().cursor()
assert cursor.execute("SELECT " + "(1 + " * 150 + "0" + ")" * 150).fetchall() == [(150,)]
log = logging.getLogger('sqlglot')
print(sys.getrecursionlimit(), log.level, log.filters)"""
    done = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    assert (done.stdout, done.stderr) == ("1000 0 []\n", "")
