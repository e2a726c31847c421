"""The users of docs/guides/privileges.md, with exactly its grants and restricted tokens."""

import re
from pathlib import Path

from flake_orch.sql.syntax.split import split, statement_text

PAGE = (Path(__file__).parents[2] / "docs/guides/privileges.md").read_text("utf-8")
_BLOCKS = re.findall(r"```sql\n(CREATE .*?)```", PAGE, re.S)
STATEMENTS = [statement_text(each) for each in split("\n".join(_BLOCKS))]
GRANTS = [each for each in STATEMENTS if each.startswith("GRANT") and not each.startswith("GRANT ROLE")]


def lock_down(account, database="shop", schema="etl", warehouse="etl_wh", without=None):
    """Run the page on an emulator that has loaded nothing.

    Gives the login arguments of `deployer`, `orchestrator` and `monitor`, for `account.connect(**login)`
    or for the connector as `{**params, **login}`.
    """
    logins = {}
    with account.connect() as connection:
        cursor = connection.cursor()
        for kind, name in (
            ("DATABASE", database),
            ("SCHEMA", f"{database}.{schema}"),
            ("WAREHOUSE", warehouse),
        ):
            cursor.execute(f"CREATE {kind} IF NOT EXISTS {name}")
        for text in STATEMENTS:
            if text != without:
                text = text.replace("shop.etl", f"shop.{schema}").replace("shop", database)
                row = cursor.execute(text.replace("etl_wh", warehouse)).fetchone()
                if text.startswith("ALTER USER"):
                    user = text.split()[2]
                    logins[user] = {"user": user, "password": row[1]}
    return logins
