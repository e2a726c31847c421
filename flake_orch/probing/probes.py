"""The probes: rule scripts that keep to objects of their own, and whose results name no one else's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from flake_orch.deploy.rivals import checked_block
from flake_orch.model import Graph, Name, Task
from flake_orch.model.names import quote
from flake_orch.probing.cases import Case, Result, clock_steps, read_cases, show
from flake_orch.runtime.attempt import Attempt
from flake_orch.runtime.functions import Supplier
from flake_orch.runtime.session import INHERITED
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS, render_value

OWN = "P$"
_STATEMENT_SECONDS, _RUN_SECONDS = 0.7, 20  # guesses, as we have timed no account
_TASKS = """(SELECT REPLACE(name, 'P$', '') AS task, * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(
    SCHEDULED_TIME_RANGE_START => DATEADD(HOUR, -1, CURRENT_TIMESTAMP()), RESULT_LIMIT => 10000,
    DATABASE_NAME => '"' || CURRENT_DATABASE() || '"', SCHEMA_NAME => '"' || CURRENT_SCHEMA() || '"'))
    WHERE STARTSWITH(name, 'P$') AND state {} 'SCHEDULED')"""
_QUERIES = """(SELECT * FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY(
    END_TIME_RANGE_START => {}, RESULT_LIMIT => 10000)) WHERE query_tag = 'P$BODY')"""
_SHORTHAND = {
    "RUNS": _TASKS.format("<>"),
    "PLANNED": _TASKS.format("="),
    "LIVE": _QUERIES.format("CURRENT_TIMESTAMP()"),
    "BODIES": _QUERIES.format("DATEADD(MINUTE, -5, CURRENT_TIMESTAMP())"),
}
# With the words of its script, all that a report may repeat of what an account answered.
_HARMLESS = """SUCCEEDED FAILED FAILED_AND_AUTO_SUSPENDED SKIPPED CANCELLED EXECUTING SCHEDULED STARTED
    SUSPENDED SUCCESS RUNNING QUEUED BLOCKED RESUMING_WAREHOUSE FAILED_WITH_ERROR INSERT DELETE"""


@dataclass(frozen=True)
class Probe:
    case: Case

    @property
    def id(self) -> str:
        return self.case.rules[0]

    @property
    def needs(self) -> list[str]:
        """The privileges that it takes beyond those that all probes do."""
        found = re.search(r"^-- needs: (.*)", self.case.text, re.M)
        return found[1].split(", ") if found else []

    @property
    def quick(self) -> bool:
        return not any(clock_steps(self.case.text))

    @property
    def seconds(self) -> float:
        text = self.case.text
        waits = sum(each.total_seconds() for each in clock_steps(text))
        return (
            waits
            + _STATEMENT_SECONDS * (text.count(";") + 10)
            + _RUN_SECONDS * len(re.findall(r"\bRUN ", text))
        )

    def script(self, prefix: str, warehouse: str) -> Case:
        text = re.sub(
            rf"\b({'|'.join(_SHORTHAND)})\b",
            lambda match: " ".join(_SHORTHAND[match[1]].split()),
            self.case.text,
        )
        for name, sql in _product_sql().items():
            text = text.replace(f"{{{name}}}", sql)
        pieces = (each.replace(OWN, prefix) for each in text.split(f"{OWN}WH"))
        return replace(self.case, text=quote(warehouse).join(pieces))

    def observed(self, result: Result) -> str:
        """An error's message may name things, so only its number is kept."""
        if result.error:
            return f"error {result.error.errno or 0:06}"
        known = set(re.findall(r"\w+", f"{self.case.text.upper()} {_HARMLESS}"))
        rows = sorted(show([_harmless(each, known) for each in row]) for row in result.rows)
        return (
            "no error"
            if "error" in result.expected or result.text.startswith("ALTER")
            else " ".join(rows[:10]) or "none"
        )


def _harmless(value: Any, known: set[str]) -> object:
    plain = value is None or isinstance(value, int | Decimal) or str(value).upper() in known
    return value if plain else "?"


@cache
def _product_sql() -> dict[str, str]:
    """What flake-orch itself sends, so that a probe tries the real thing."""
    task = Task(Name("D", "S", "T"), "BEGIN SELECT 1; CALL SYSTEM$SET_RETURN_VALUE('returned'); END")
    supplier = Supplier(Graph((task,)), task, Attempt("", "2027-01-01T00:00:00+00:00"), {})
    settings = (f"{key} = {render_value(SESSION_PARAMETERS[key])}" for key in sorted(INHERITED))
    record = [("SHOW SEQUENCES LIKE 'P$Q'", "ours", True)]
    return {
        "CHECKED_BLOCK": checked_block("ALTER SEQUENCE P$Q SET COMMENT = 'next'", record),
        "RETURNING_BODY": supplier.body()[0],
        "STEP_SETTINGS": ", ".join(settings),
        "LONG_TEXT": "x" * 100_000,
    }


def all_probes() -> Sequence[Probe]:
    files = sorted((Path(__file__).parent / "scripts").glob("*.sql"))
    return [Probe(case) for file in files for case in read_cases(file)]
