import pytest

from flake_orch.errors import Refused
from flake_orch.files.load import loads
from flake_orch.model import Context
from flake_orch.runtime.options import Options
from flake_orch.runtime.review import require_translatable

PROCEDURE = "CREATE PROCEDURE p() RETURNS INT LANGUAGE SQL AS $$\nBEGIN\n{}\nRETURN 1;\nEND $$;\n"
PYTHON = """CREATE PROCEDURE p() RETURNS INT LANGUAGE PYTHON RUNTIME_VERSION = 3.11 HANDLER = 'f' AS $$
def f(s): {}
$$;"""
CALLER = "CREATE TASK t WAREHOUSE = wh AS CALL p()"


def project(sql):
    return loads(sql, context=Context("LAB", "S"), file="f.sql")


@pytest.mark.parametrize(
    ("code", "line", "sql"),
    [
        ("task-function", 3, PROCEDURE.format("CALL SYSTEM$SET_RETURN_VALUE('x');") + CALLER),
        (
            "task-function",
            2,
            "CREATE TASK t AS BEGIN\nEXECUTE IMMEDIATE 'SELECT SYSTEM$CURRENT_USER_TASK_NAME()'; END",
        ),
        (
            "task-function",
            2,
            "CREATE TASK t AS BEGIN LET k := 'a';\nSELECT SYSTEM$GET_TASK_GRAPH_CONFIG(:k); END",
        ),
        ("task-history", 2, "CREATE TASK t AS SELECT *\nFROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())"),
        ("task-history", 1, "CREATE TASK t AS SELECT * FROM snowflake.account_usage . complete_task_graphs"),
        ("task-function", 2, PYTHON.format("s.sql('SELECT SYSTEM$SET_RETURN_VALUE(1)')") + CALLER),
        ("execute-task", 2, "CREATE TASK other AS SELECT 1;\nCREATE TASK t AS EXECUTE TASK other"),
        ("alter-task", 3, PROCEDURE.format("ALTER TASK t SUSPEND;") + CALLER),
        ("execute-as-user", 1, "CREATE TASK t EXECUTE AS USER bo AS SELECT 1"),
        ("error-integration", 1, "CREATE TASK t ERROR_INTEGRATION = pager AS SELECT 1"),
    ],
)
def test_a_change_of_meaning_is_refused_until_accepted_by_name(code, line, sql):
    with pytest.raises(Refused, match=rf"f.sql:{line}: LAB.S.T: .*\[{code}\]"):
        require_translatable(project(sql), Options(accept=(f"{code}:another",)))
    assert code in {each.code for each in require_translatable(project(sql), Options(accept=(f"{code}:t",)))}


@pytest.mark.parametrize(
    "sql",
    [
        PROCEDURE.format("-- no longer calls SYSTEM$SET_RETURN_VALUE") + CALLER,
        PROCEDURE.format("SELECT 1; /* nor SYSTEM$SET_RETURN_VALUE */") + CALLER,
        PYTHON.format("return 1  # nor SYSTEM$SET_RETURN_VALUE") + CALLER,
        "CREATE TASK t WAREHOUSE = wh AS INSERT INTO notes VALUES ('see TASK_HISTORY()')",
        "CREATE TASK t WAREHOUSE = wh AS EXECUTE TASK elsewhere.native.root",
        "CREATE TASK t WAREHOUSE = wh AS INSERT INTO task_history SELECT SYSTEM$CURRENT_USER_TASK_NAME()",
        "CREATE TASK t WAREHOUSE = wh ERROR_INTEGRATION = pager AS SELECT 1",
    ],
)
def test_what_carries_over_is_left_alone(sql):
    assert require_translatable(project(sql), Options(), on_error=True) == []


def test_serverless_billing_is_noted():
    (change,) = require_translatable(project("CREATE TASK t AS SELECT 1"), Options())
    assert "billed" in change.message
