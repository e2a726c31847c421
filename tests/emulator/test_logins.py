import pytest
import snowflake.connector
from snowflake.connector.errors import Error

SETUP = """
CREATE WAREHOUSE wh; CREATE ROLE etl; CREATE ROLE other; GRANT USAGE ON WAREHOUSE wh TO ROLE PUBLIC;
GRANT USAGE ON DATABASE lab TO ROLE PUBLIC;
CREATE USER svc TYPE = SERVICE DEFAULT_WAREHOUSE = wh; GRANT ROLE etl, other TO USER svc;
CREATE USER ann DEFAULT_ROLE = other DEFAULT_WAREHOUSE = wh; GRANT ROLE other TO USER ann
"""


def errno(action):
    with pytest.raises(Error) as caught:
        action()
    return caught.value.errno


def test_a_user_has_only_the_roles_granted(account, sql):
    sql(SETUP)
    cursor = account.connect(user="ann").cursor()
    assert cursor.execute("SELECT CURRENT_USER(), CURRENT_ROLE()").fetchall() == [("ANN", "OTHER")]
    assert errno(lambda: cursor.execute("USE ROLE etl")) == 3013
    assert errno(lambda: cursor.execute("USE ROLE accountadmin")) == 3013
    assert errno(lambda: account.connect(user="ann", role="etl")) == 390186


@pytest.mark.parametrize("how", ["password", "token"])
def test_a_restricted_token_keeps_its_session_to_one_role(served, sql, how):
    """X-PRIV-7."""
    sql(SETUP)
    assert errno(lambda: sql("ALTER USER svc ADD PAT wide"))
    ((_, secret),) = sql("ALTER USER svc ADD PROGRAMMATIC ACCESS TOKEN t ROLE_RESTRICTION = 'etl'")
    login = {**served, "user": "svc", "password": None, how: secret}
    login |= {"authenticator": "PROGRAMMATIC_ACCESS_TOKEN"} if how == "token" else {}
    with snowflake.connector.connect(**login) as connection:
        cursor = connection.cursor()
        assert cursor.execute("SELECT CURRENT_ROLE(), IS_ROLE_IN_SESSION('OTHER')").fetchall() == [
            ("ETL", False)
        ]
        assert errno(lambda: cursor.execute("USE SECONDARY ROLES NONE")) == 3107
        assert errno(lambda: cursor.execute("USE ROLE other")) == 3107
    assert errno(lambda: snowflake.connector.connect(**login | {"user": "ann"}))
    sql("ALTER USER svc REMOVE PAT t")
    assert errno(lambda: snowflake.connector.connect(**login))


def test_another_users_queries_show_only_with_monitor(account, sql):
    """X-PRIV-6."""
    sql(SETUP)
    account.connect(user="svc", role="etl").cursor().execute("SELECT 'theirs'")
    cursor = account.connect(user="ann", database="lab").cursor()
    users = "SELECT DISTINCT user_name FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY())"
    assert cursor.execute(users).fetchall() == [("ANN",)]
    sql("GRANT MONITOR ON WAREHOUSE wh TO ROLE other")
    assert ("SVC",) in cursor.execute(users).fetchall()
