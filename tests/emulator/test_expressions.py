"""Properties of the expression layer that a rule script cannot state."""

import json
from datetime import UTC, datetime
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flake_orch.emulator import Emulator
from flake_orch.emulator.core import variant
from flake_orch.emulator.query import Planner, parse, plan_query
from flake_orch.sql.syntax.tokens import string_literal

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
decimals = st.decimals(-(10**9), 10**9, places=3)
documents = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**37), 10**37) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def cursor():
    with Emulator() as account:
        yield account.connect().cursor()


def both_ways(cursor, expression, *constants):
    """The value with constants, which Python computes, and with columns, for which DuckDB runs."""
    columns = [f"${n}" for n in range(1, len(constants) + 1)]
    query = f"SELECT {expression.format(*constants)}, {expression.format(*columns)}"
    folded, computed = cursor.execute(f"{query} FROM VALUES ({', '.join(constants)})").fetchone()
    assert repr(folded) == repr(computed)
    return computed


@quick
@given(decimals, decimals.filter(bool))
def test_arithmetic_is_exact(cursor, left, right):
    operands = [f"({each})::NUMBER(13, 3)" for each in (left, right)]
    assert both_ways(cursor, "{0} * {1} - {0}", *operands) == left * right - left
    error = Fraction(both_ways(cursor, "{} / {}", *operands)) - Fraction(left) / Fraction(right)
    assert abs(error) <= Fraction(1, 2 * 10**9)
    assert both_ways(cursor, "{}::NUMBER(20, 1)::VARCHAR", operands[0])[-2] == "."


@quick
@given(st.text(st.sampled_from("\0\1'\"\\$%;-/*{}0a é\n")))
def test_any_text_stays_text(cursor, text):
    assert both_ways(cursor, "{} || ''", string_literal(text)) == text


@quick
@given(documents)
def test_json_survives_storage(cursor, document):
    assert json.loads(both_ways(cursor, "PARSE_JSON({})", string_literal(json.dumps(document)))) == document


def test_no_key_is_mistaken_for_a_tagged_value():
    for text in ('{"\\u0000":["DATE","2020-01-01"]}', '{"\\u0000\\u0000":1}'):
        assert variant.show(variant.loads(variant.dumps(variant.parse(text)))) == text


def test_random_values_do_not_depend_on_other_statements():
    draw = "SELECT UUID_STRING(), RANDSTR(5, RANDOM()) FROM TABLE(GENERATOR(ROWCOUNT => 2))"

    def run(*first):
        with Emulator(start=datetime(2027, 3, 1, tzinfo=UTC)) as account:
            for statement in first:
                account.connect().cursor().execute(statement)
            return [account.connect().cursor().execute(draw).fetchall() for _ in range(2)]

    quiet = run()
    assert quiet == run("SELECT RANDOM()", "SELECT LPAD(SEQ4(), 2) FROM TABLE(GENERATOR(ROWCOUNT => 1))")
    assert len({row for rows in quiet for row in rows}) == 4


def test_result_columns_are_named_by_their_text(cursor):
    cursor.execute("""SELECT DISTINCT 1+1, upper( 'a' ), 2 AS "b", $1, (column1), 1::int FROM VALUES (1)""")
    assert [each[0] for each in cursor.description] == ["1+1", "UPPER( 'A' )", "b", "$1", "COLUMN1", "1::INT"]


def test_describing_a_query_runs_none_of_it(account):
    session = account.engine.sessions.login()
    plan = plan_query(Planner(session), parse("SELECT SYSTEM$WAIT(5) AS waited, 1 / 0 AS q"))
    assert [(name, str(kind)) for name, kind in plan.describe(session.reading())] == [
        ("WAITED", "VARCHAR(16777216)"),
        ("Q", "NUMBER(7,6)"),
    ]


def test_long_chains_are_not_deep(cursor):
    union = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(400))
    either = " OR ".join(f"n = {n}" for n in range(0, 800, 2))
    assert cursor.execute(f"SELECT COUNT(*) FROM ({union}) WHERE {either}").fetchone() == (200,)


def test_a_function_may_be_named_fetch(sql):
    sql("CREATE FUNCTION fetch(x INT) RETURNS INT AS 'x + 1'")
    sql("CREATE FUNCTION twice(x INT) RETURNS INT AS 'fetch(fetch(x))'")
    query = "SELECT fetch($1), s.fetch($1), twice($1) FROM VALUES (1), (2), (3) WHERE fetch($1) > 2"
    assert sql(f"{query} ORDER BY 1 FETCH FIRST 1 ROW ONLY") == [(3, 3, 4)]
