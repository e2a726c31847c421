import pytest
import snowflake.connector

from tests.support.deploying import Site
from tests.support.privileges import lock_down


@pytest.fixture
def least_privilege():
    """For `usefixtures`: the site logs in as the privileges page's deployer, with a restricted token."""


@pytest.fixture
def administrator():
    """For `usefixtures`: an exception to `least_privilege`, where the account holds other roles' objects."""


@pytest.fixture
def login(account, sql, request):
    if "least_privilege" not in request.fixturenames or "administrator" in request.fixturenames:
        return {}
    logins = lock_down(account, "lab", "s", "wh")
    # What the page adds for files with such objects, and with serverless tasks.
    sql("""GRANT CREATE VIEW, CREATE PROCEDURE, CREATE FUNCTION, CREATE STAGE ON SCHEMA s TO ROLE pipeline;
        GRANT CREATE FILE FORMAT, CREATE PIPE, CREATE DYNAMIC TABLE ON SCHEMA s TO ROLE pipeline;
        GRANT EXECUTE MANAGED TASK ON ACCOUNT TO ROLE pipeline""")
    return logins["deployer"]


@pytest.fixture
def site(account, login, tmp_path):
    """In process, which is quicker. What depends on the connector uses `served_site`."""
    return Site(tmp_path / "project", account.connect(**login))


@pytest.fixture
def served_site(served, login, tmp_path):
    with snowflake.connector.connect(**served | login) as connection:
        yield Site(tmp_path / "project", connection)
