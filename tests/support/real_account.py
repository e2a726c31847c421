"""Point the rule scripts at a real account: `pytest tests/test_rules.py --snowflake-connection NAME`.

The connection needs a database in which it may create schemas, a warehouse, and the right to run tasks.
Each case has a scratch schema of its own, dropped afterwards.
"""

import re
import time
import uuid
from contextlib import closing
from dataclasses import replace

LONGEST_CASE = 120  # seconds of clock steps
LONGEST_SETTLE = 300
_UNFIT = {
    "it reaches outside its schema": r"\b(CREATE|ALTER|DROP|UNDROP)\s+(OR\s+\w+\s+)?(TRANSIENT\s+)?"
    r"(ACCOUNT|DATABASE|SCHEMA|ROLE|USER|WAREHOUSE|SHARE|[\w ]*(INTEGRATION|POLICY|MONITOR))\b"
    r"|\b(GRANT|REVOKE|USE|PUT)\s|SYSTEM\$(ABORT|SEND|CANCEL_ALL)"
    r"|\bLAB\b(?!\.S\.)|\bPUBLIC\.|SCHEMA\w* = 'S'",
    "it expects a gap in the emulator": r"=> error.*unsupported",
    "it depends on the time of day": r"\b2027-|MINUTE\(",
}


def pytest_addoption(parser):
    parser.addoption(
        "--snowflake-connection",
        metavar="NAME",
        help="run the rule scripts on this entry of connections.toml",
    )


def unfit(case):
    """Why the case cannot run on a real account, if it cannot."""
    from flake_orch.probing.cases import clock_steps

    if sum(step.total_seconds() for step in clock_steps(case.text)) > LONGEST_CASE:
        return "it needs long clock steps"
    return next((why for why, pattern in _UNFIT.items() if re.search(pattern, case.text, re.I)), None)


def run_on_account(case, connect, sleep=time.sleep):
    """`connect(**options)` opens a session on the account."""
    from tests.support.rule_scripts import run_case

    schema = f"FLAKE_ORCH_{uuid.uuid4().hex[:12].upper()}"
    with closing(connect()) as owner:
        cursor = owner.cursor()
        database, warehouse = cursor.execute("SELECT CURRENT_DATABASE(), CURRENT_WAREHOUSE()").fetchone()
        assert database and warehouse, "the connection needs a database and a warehouse"
        text = re.sub(r"(?i)\bLAB\.S\.", f"{database}.{schema}.", case.text)
        text = re.sub(r"(?i)\bWAREHOUSE = wh\b", f'WAREHOUSE = "{warehouse}"', text)

        def advance(by):
            if by:
                return sleep(by.total_seconds())
            for _ in range(LONGEST_SETTLE):
                sleep(1)
                if not cursor.execute(
                    "SELECT 1 FROM TABLE(INFORMATION_SCHEMA.CURRENT_TASK_GRAPHS()) "
                    "WHERE schema_name = CURRENT_SCHEMA() AND scheduled_time <= CURRENT_TIMESTAMP()"
                ).fetchall():
                    return None
            raise AssertionError("the runs did not end")

        cursor.execute(f"CREATE SCHEMA {schema}")
        try:
            run_case(replace(case, text=text), lambda: connect(schema=schema), advance)
        finally:
            cursor.execute(f'DROP SCHEMA "{database}".{schema}')
