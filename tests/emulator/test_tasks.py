"""The rules of tasks that a rule script cannot show: column lists, the outbox, limits and memory."""

from datetime import timedelta

import pytest
from snowflake.connector.errors import ProgrammingError

from flake_orch.emulator.objects.tasks import scheduler

GRAPH_COLUMNS = """ROOT_TASK_NAME DATABASE_NAME SCHEMA_NAME STATE FIRST_ERROR_TASK_NAME FIRST_ERROR_CODE
    FIRST_ERROR_MESSAGE SCHEDULED_TIME QUERY_START_TIME NEXT_SCHEDULED_TIME COMPLETED_TIME ROOT_TASK_ID
    GRAPH_VERSION RUN_ID ATTEMPT_NUMBER SCHEDULED_FROM CONFIG GRAPH_RUN_GROUP_ID BACKFILL_INFO
    SCHEDULED_BY_USER GRAPH_ID GRAPH_NAME"""
COLUMNS = {
    # M-TASKS-1
    "SHOW TASKS": """created_on name id database_name schema_name owner comment warehouse schedule
        predecessors state definition condition allow_overlapping_execution error_integration
        last_committed_on last_suspended_on owner_role_type config task_relations last_suspended_reason
        success_integration scheduling_mode target_completion_interval execute_as_user overlap_policy
        created_by_user""",
    "SHOW TERSE TASKS": "created_on name kind database_name schema_name schedule",
    # M-STREAMS-1
    "SHOW STREAMS": """created_on name database_name schema_name owner comment table_name source_type
        base_tables type stale mode stale_after invalid_reason owner_role_type""",
    # M-HIST-3
    "SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())": """QUERY_ID NAME DATABASE_NAME SCHEMA_NAME
        QUERY_TEXT CONDITION_TEXT STATE ERROR_CODE ERROR_MESSAGE SCHEDULED_TIME QUERY_START_TIME
        NEXT_SCHEDULED_TIME COMPLETED_TIME ROOT_TASK_ID GRAPH_VERSION RUN_ID RETURN_VALUE SCHEDULED_FROM
        ATTEMPT_NUMBER CONFIG QUERY_HASH QUERY_HASH_VERSION QUERY_PARAMETERIZED_HASH
        QUERY_PARAMETERIZED_HASH_VERSION GRAPH_RUN_GROUP_ID BACKFILL_INFO SPCS_JOB_ID SCHEDULED_BY_USER
        GRAPH_ID""",
    # M-GRAPH-1, M-GRAPH-2
    "SELECT * FROM TABLE(INFORMATION_SCHEMA.COMPLETE_TASK_GRAPHS())": GRAPH_COLUMNS,
    "SELECT * FROM TABLE(INFORMATION_SCHEMA.CURRENT_TASK_GRAPHS())": GRAPH_COLUMNS.replace(
        "COMPLETED_TIME", ""
    ),
}


@pytest.mark.parametrize("statement", COLUMNS)
def test_columns(account, statement):
    cursor = account.connect(database="LAB", schema="S").cursor().execute(statement)
    assert [column[0] for column in cursor.description] == COLUMNS[statement].split()


def test_every_failed_attempt_is_notified(account, sql):
    """T-NOTIFY-1"""
    sql("""CREATE TASK r ERROR_INTEGRATION = pager TASK_AUTO_RETRY_ATTEMPTS = 1 AS SELECT 1;
        CREATE TASK c AFTER r AS SELECT 1 / 0; ALTER TASK c RESUME; EXECUTE TASK r""")
    account.advance(timedelta(0))
    sent = [
        (m.integration, m.kind, m.content["taskName"], m.content["attemptNumber"]) for m in account.outbox
    ]
    assert sent == [("PAGER", "USER_TASK_FAILED", "LAB.S.C", attempt) for attempt in (1, 2)]


def test_only_a_graph_is_notified_of_success(account, sql):
    """T-NOTIFY-2"""
    sql("CREATE TASK r SUCCESS_INTEGRATION = chat AS SELECT 1; EXECUTE TASK r AWAIT")
    assert account.outbox == []
    sql("""CREATE TASK f FINALIZE = r
        AS CALL SYSTEM$SEND_EMAIL('mail', 'a@example.com, b@example.com', 's', 'hi');
        ALTER TASK f RESUME; EXECUTE TASK r AWAIT""")
    assert [message.kind for message in account.outbox] == ["EMAIL", "GRAPH_SUCCEEDED"]
    assert account.outbox[0].content["recipients"] == ["a@example.com", "b@example.com"]


def test_limits(sql, monkeypatch):
    """T-DDL-6"""
    sql("CREATE TASK r AS SELECT 1;" + "".join(f"CREATE TASK c{n} AFTER r AS SELECT 1;" for n in range(101)))
    with pytest.raises(ProgrammingError, match="more than 100 predecessors or children"):
        sql("EXECUTE TASK r")
    chain = (f"CREATE TASK c{n} AFTER c{n - 1} AS SELECT 1;" for n in range(100, 1000))
    sql("DROP TASK c100;" + "".join(chain))
    with pytest.raises(ProgrammingError, match="more than 1000 tasks"):
        sql("EXECUTE TASK r")
    sql("DROP TASK c999; EXECUTE TASK r")
    monkeypatch.setattr(scheduler, "MAX_STARTED", 1)
    sql("ALTER TASK c1 RESUME")
    with pytest.raises(ProgrammingError, match="started tasks"):
        sql("ALTER TASK c2 RESUME")


def test_a_schema_can_be_rebuilt_from_its_ddl(sql):
    sql("""CREATE TABLE t (n INT); CREATE STREAM changes ON TABLE t;
        CREATE TASK z SCHEDULE = '5 M' USER_TASK_TIMEOUT_MS = 5 COMMENT = 'it''s' AS BEGIN SELECT 1; END;
        CREATE TASK a AFTER z WHEN SYSTEM$STREAM_HAS_DATA('changes') AS SELECT ';'""")
    [(ddl,)] = sql("SELECT GET_DDL('schema', 'lab.s', TRUE)")
    [(task,)] = sql("SELECT GET_DDL('task', 'z')")
    assert "USER_TASK_TIMEOUT_MS = 5" in task and task in ddl
    sql(f"DROP SCHEMA s; {ddl}")
    assert sql("SELECT GET_DDL('schema', 'lab.s', TRUE)") == [(ddl,)]
    assert len(sql("SHOW TASKS")) == 2


def test_a_simulation_can_waive_privileges(account, sql):
    account.engine.access.enforced = False
    rows = sql("CREATE ROLE bare; USE ROLE bare; CREATE TASK t AS SELECT 1; EXECUTE TASK t AWAIT")
    assert rows[0][2] == "SUCCEEDED"


def test_runs_are_forgotten_after_a_year(account, sql):
    sql("CREATE TASK t SCHEDULE = '120 H' AS SELECT 1; ALTER TASK t RESUME")
    account.advance(timedelta(days=1000))
    assert len(account.scheduler.history) == 74
    assert len(account.scheduler.runs) <= 75


def test_a_notification_reaches_the_outbox(account, sql):
    sql("""CALL SYSTEM$SEND_SNOWFLAKE_NOTIFICATION(
        SNOWFLAKE.NOTIFICATION.TEXT_PLAIN('done'), SNOWFLAKE.NOTIFICATION.INTEGRATION('chat'))""")
    [sent] = account.outbox
    assert (sent.integration, sent.content["message"]) == ("CHAT", {"text/plain": "done"})
    with pytest.raises(ProgrammingError, match="JSON objects"):
        sql("CALL SYSTEM$SEND_SNOWFLAKE_NOTIFICATION('done', 'chat')")


def test_a_task_that_executes_itself_does_not_stop_the_clock(account, sql):
    sql("CREATE TASK t AS EXECUTE TASK t; EXECUTE TASK t")
    account.scheduler.horizon = account.engine.clock.now + 5
    account.advance(timedelta(hours=1))
    starts = [row.scheduled % 60 for row in account.scheduler.history]
    assert starts == [0, 0, 1, 2, 3, 4, 5, 6]
