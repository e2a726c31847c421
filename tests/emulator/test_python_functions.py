import json
from datetime import date, timedelta
from decimal import Decimal

import pytest
from snowflake.connector.errors import ProgrammingError


@pytest.fixture
def create(sql):
    def create(signature, code, options=""):
        sql(f"""CREATE OR REPLACE FUNCTION f{signature} LANGUAGE PYTHON RUNTIME_VERSION = 3.11 {options}
            HANDLER = 'run' AS $${code}$$""")

    return create


def test_values_keep_their_types(sql, create):
    create("(n INT, p NUMBER(5, 2), d DATE) RETURNS ARRAY", "run = lambda *given: list(map(repr, given))")
    rows = sql("SELECT f($1, 1.5, '2027-01-02') FROM VALUES (1), (NULL)")
    rest = [repr(Decimal("1.50")), repr(date(2027, 1, 2))]
    assert [json.loads(each) for (each,) in rows] == [["1", *rest], ["None", *rest]]
    create("(text STRING) RETURNS NUMBER(5, 2)", "run = lambda text: len(text) / 3", "STRICT")
    assert sql("SELECT f($1) FROM VALUES ('ab'), (NULL)") == [(Decimal("0.67"),), (None,)]


def test_a_variant_has_two_nulls(sql, create):
    create("(v VARIANT) RETURNS VARIANT", "run = lambda v: v['a'] if isinstance(v, dict) else v")
    documents = """VALUES ('{"a": [1]}'), ('null'), (NULL)"""
    assert sql(f"SELECT TO_JSON(f(PARSE_JSON($1))) FROM {documents}") == [("[1]",), ("null",), (None,)]


def test_it_runs_in_a_task_on_the_virtual_clock_and_draws_anew_for_each_row(account, sql, create):
    create(
        "() RETURNS STRING", "import datetime, uuid\nrun = lambda: f'{datetime.date.today()} {uuid.uuid4()}'"
    )
    sql("CREATE TASK t AS CREATE TABLE made AS SELECT f() AS x FROM TABLE(GENERATOR(ROWCOUNT => 3))")
    sql("EXECUTE TASK t")
    account.advance(timedelta(seconds=1))
    assert sql("SELECT LEFT(x, 10), COUNT(DISTINCT x) FROM made GROUP BY 1") == [("2027-02-28", 3)]


@pytest.mark.parametrize(
    ("code", "options", "errno", "text"),
    [
        ("run = lambda: 1 / 0", "", 100357, "ZeroDivisionError"),
        ("import nowhere", "", 999001, "nowhere"),
        ("import importlib\nimportlib.import_module('nowhere')", "", 999001, "nowhere"),
        ("run = lambda: 1", "IMPORTS = ('@s/a.py')", 999001, "IMPORTS"),
        ("run = lambda: 1\nrun._sf_vectorized_input = list", "", 999001, "vectorized"),
        ("def run():\n  while True: pass", "", 630, "timeout"),
    ],
)
def test_failures_are_named(sql, create, monkeypatch, code, options, errno, text):
    monkeypatch.setenv("FLAKE_ORCH_LOOP_SECONDS", "0.5")
    create("() RETURNS INT", code, options)
    with pytest.raises(ProgrammingError, match=text) as raised:
        sql("SELECT f()")
    assert raised.value.errno == errno


def test_a_service_function_is_created_but_not_called(sql):
    sql("CREATE FUNCTION geocode(a STRING) RETURNS OBJECT SERVICE = maps ENDPOINT = 'api' AS '/parse'")
    with pytest.raises(ProgrammingError, match="unsupported: calling a function that another service"):
        sql("SELECT geocode('x')")


def test_what_it_prints_does_not_reach_the_terminal(sql, create):
    code = "import os\nrun = lambda: all(os.path.samestat(os.fstat(n), os.stat(os.devnull)) for n in (1, 2))"
    create("() RETURNS BOOLEAN", code)
    assert sql("SELECT f()") == [(True,)]
