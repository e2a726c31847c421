import re
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

from flake_orch.probing.cases import read_cases
from tests.support.real_account import run_on_account, unfit
from tests.support.rule_scripts import run_case

TESTS = Path(__file__).parent
CASES = [case for path in sorted((TESTS / "rules").glob("*.sql")) for case in read_cases(path)]
RULE = r"\b[TMSX]-[A-Z]+-\d+\b"
GRADES = dict(
    re.findall(
        rf"^\| ({RULE}) \| ([DOAU]) ", (TESTS.parent / "docs/reference/rules.md").read_text("utf-8"), re.M
    )
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.file}: {case.title}")
def test_rule(case, account, pytestconfig):
    name = pytestconfig.getoption("--snowflake-connection", None)
    if name is None:
        run_case(case, lambda: account.connect(database="LAB", schema="S"), account.advance)
    elif why := unfit(case):
        pytest.skip(why)
    else:
        import snowflake.connector

        run_on_account(case, partial(snowflake.connector.connect, connection_name=name))


def test_a_case_runs_in_a_scratch_schema_and_leaves_nothing(account, served):
    import snowflake.connector

    def connect(**options):
        return snowflake.connector.connect(**{**served, "warehouse": "SMALL", **options})

    for title in ("a skipped root", "a started root locks its graph"):
        case = next(case for case in CASES if case.title == title)
        assert not unfit(case)
        run_on_account(case, connect, lambda seconds: account.advance(timedelta(seconds=seconds)))
    assert set(account.engine.catalog.database("LAB").schemas) == {"PUBLIC", "S"}
    assert unfit(next(case for case in CASES if "ALTER ACCOUNT" in case.text))


def _cited(folder, *patterns):
    files = (path for pattern in patterns for path in folder.rglob(pattern))
    return {rule for path in files for rule in re.findall(RULE, path.read_text("utf-8", "replace"))}


def test_every_known_rule_is_named_by_a_test():
    known = {rule for rule, grade in GRADES.items() if grade != "U" and not rule.startswith("T-OBJ")}
    assert len(known) > 150
    assert known - _cited(TESTS, "*.py", "*.sql") == set()


def test_every_rule_that_is_cited_is_defined():
    cited = _cited(TESTS, "*.py", "*.sql") | _cited(TESTS.parent / "flake_orch", "*.py")
    assert cited - set(GRADES) == set()
