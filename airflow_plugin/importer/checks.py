"""Airflow's SQL checks, as queries that give TRUE when the check would pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sqlglot import exp

from flake_orch.errors import SqlError
from flake_orch.migrate.flows.bodies import bound, literal
from flake_orch.migrate.flows.flow import Assertion
from flake_orch.sql.references import tree
from flake_orch.sql.syntax.split import single_statement
from flake_orch.usercode.marks import NotConvertible, readable, require_computable

Field = Callable[[str], Any]  # gives one of the operator's fields, rendered
_BOUNDS = {
    "equal_to": ("=", 0),
    "geq_to": (">=", -1),
    "greater_than": (">", -1),
    "leq_to": ("<=", 1),
    "less_than": ("<", 1),
}
_RATIOS = {"max_over_min": "GREATEST({0}, {1}) / LEAST({0}, {1})", "relative_diff": "ABS({0} - {1}) / {1}"}


def _query(sql: str, parameters: Any = None) -> str:
    require_computable(sql := bound(str(sql), parameters) + "\n;")  # the semicolon sheds a closing comment
    try:
        return f"({single_statement(sql)})"
    except SqlError as error:
        raise NotConvertible(f"its query cannot be read: {readable(error.message)}") from None


def _first_row(field: Field, test: str) -> str:
    """`test` is applied to each of its cells."""
    query = _query(field("sql"), field("parameters"))
    parsed = (whole := tree.parse(readable(query))) and whole.unnest()
    if not isinstance(parsed, exp.Query) or parsed.is_star:
        raise NotConvertible("the columns of its query cannot be counted; list them")
    cells = (test.replace("$cell", f"${number + 1}", 1) for number in range(len(parsed.selects)))
    return f"SELECT {' AND '.join(cells)} FROM {query} LIMIT 1"


def row_check(field: Field) -> Iterator[Assertion]:
    truthy = "NOT RLIKE(TO_VARCHAR($cell), '(false|0([.]0+)?)?')"
    yield Assertion(
        _first_row(field, truthy), "The first row is missing, or has a false, zero or empty value."
    )


def value_check(field: Field) -> Iterator[Assertion]:
    wanted = field("pass_value")
    try:
        margin = abs(number := float(wanted)) * (field("tol") or 0)
        test = f"$cell::FLOAT BETWEEN {number - margin} AND {number + margin}"
    except ValueError:
        test = f"TO_VARCHAR($cell) = {literal(wanted.lower() if wanted in ('True', 'False') else wanted)}"
    yield Assertion(_first_row(field, test), f"The first row is not {wanted}.")


def threshold_check(field: Field) -> Iterator[Assertion]:
    def limit(value: object) -> str:
        try:
            return str(float(str(value)))
        except ValueError:
            return f"(SELECT $1 FROM {_query(str(value))} LIMIT 1)"

    between = f"$1 BETWEEN {limit(field('min_threshold'))} AND {limit(field('max_threshold'))}"
    yield Assertion(
        f"SELECT {between} FROM {_query(field('sql'))} LIMIT 1", "The result is outside its thresholds."
    )


def interval_check(field: Field) -> Iterator[Assertion]:
    for number, metric in enumerate(field("metrics_sorted"), 1):
        now, then = (f"(SELECT ${number} FROM {_query(field(each))} LIMIT 1)" for each in ("sql1", "sql2"))
        ratio = f"{_RATIOS[field('ratio_formula')].format('a', 'b')} < {field('metrics_thresholds')[metric]}"
        test = f"CASE WHEN a * b = 0 THEN {literal(bool(field('ignore_zero')))} ELSE {ratio} END"
        yield Assertion(
            f"SELECT {test} FROM (SELECT {now} AS a, {then} AS b)", f"{metric} has changed too much."
        )


def _rows(field: Field, check: dict[str, Any]) -> str:
    filters = [each for each in (field("partition_clause"), check.get("partition_clause")) if each]
    return f"{field('table')}{' WHERE ' * bool(filters)}{' AND '.join(filters)}"


def table_check(field: Field) -> Iterator[Assertion]:
    for name, check in field("checks").items():
        passes = (
            f"SELECT CASE WHEN {check['check_statement']} THEN 1 ELSE 0 END AS ok FROM {_rows(field, check)}"
        )
        yield Assertion(f"SELECT MIN(ok) = 1 FROM ({passes})", f"{name} failed on {field('table')}.")


def column_check(field: Field) -> Iterator[Assertion]:
    for column, checks in field("column_mapping").items():
        for name, check in checks.items():
            limits = {key: value for key, value in check.items() if key in _BOUNDS}
            if "equal_to" in check and check.get("tolerance"):
                limits = dict.fromkeys(("geq_to", "leq_to"), check["equal_to"])
            numeric = all(isinstance(each, int | float) for each in limits.values())
            value = "COALESCE(found, 0)" if numeric and field("accept_none") else "found"
            tests = []
            for key, limit in limits.items():
                operator, direction = _BOUNDS[key]
                margin = direction * abs(limit) * check["tolerance"] if check.get("tolerance") else None
                tests.append(f"{value} {operator} {literal(limit + margin if margin else limit)}")
            measure = field("column_checks")[name].format(column=column)
            query = (
                f"SELECT {' AND '.join(tests)} FROM (SELECT {measure} AS found FROM {_rows(field, check)})"
            )
            yield Assertion(query, f"{name} failed on {field('table')}.{column}.")
