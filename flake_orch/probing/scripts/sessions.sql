-- LIVE is what QUERY_HISTORY gives of this probe's body, asked as flake-orch asks.

-- case: QUERY_HISTORY soon lists a running query, and soon lists it as ended [running-query]
B&: SELECT SYSTEM$WAIT(60);
SELECT COUNT(*) FROM LIVE WHERE UPPER(execution_status) = 'RUNNING';  -- => soon (1)
B: SELECT SYSTEM$CANCEL_ALL_QUERIES(CURRENT_SESSION()::INT);
SELECT COUNT(*) FROM LIVE WHERE UPPER(execution_status) = 'RUNNING';  -- => soon (0)

-- case: A tag sent with a block shows while it runs, and the block sorts before its statements [tagged-block]
B&: BEGIN SELECT 1; SELECT SYSTEM$WAIT(60); END;
SELECT COUNT_IF(UPPER(execution_status) = 'RUNNING') FROM LIVE;  -- => soon (2)
SELECT LEFT(query_text, 5) FROM LIVE ORDER BY start_time, query_id LIMIT 1;  -- => (BEGIN)

-- case: A session can cancel its own body without cancelling the request [cancel-own-body]
B&: SELECT SYSTEM$WAIT(60);
SELECT COUNT(*) FROM LIVE WHERE UPPER(execution_status) = 'RUNNING';  -- => soon (1)
B: SELECT SYSTEM$CANCEL_ALL_QUERIES(CURRENT_SESSION()::INT) IS NOT NULL;  -- => (true)
SELECT COUNT(*) FROM BODIES WHERE CONTAINS(error_message, 'canceled');  -- => soon (1)

-- case: A block that fails leaves its transaction open, and commits none of it [failed-block]
CREATE TABLE P$T (n INT);
B: BEGIN BEGIN TRANSACTION; INSERT INTO P$T VALUES (1); SELECT 1 / 0; COMMIT; END;  -- => error
SELECT COUNT(*) FROM P$T;  -- => (0)
B: ROLLBACK;
SELECT COUNT(*) FROM P$T;  -- => (0)

-- case: The wrapper that captures a return value compiles, and another session can read its result [return-value]
B&: {RETURNING_BODY};
SELECT UPPER(execution_status) FROM BODIES ORDER BY start_time, query_id LIMIT 1;  -- => soon (SUCCESS)
SET id = (SELECT query_id FROM BODIES ORDER BY start_time, query_id LIMIT 1);
SELECT CONTAINS($1::STRING, 'returned') FROM TABLE(RESULT_SCAN($id));  -- => (true)

-- case: A step's whole ALTER SESSION passes [session-settings]
ALTER SESSION SET {STEP_SETTINGS};  -- => (Statement executed successfully.)
SHOW PARAMETERS IN SESSION ->> SELECT COUNT(*) FROM $1 WHERE "level" = 'SESSION' AND ENDSWITH("key", 'TZ_OUTPUT_FORMAT');
-- => (3)

-- case: The has-data check uses no warehouse [has-data-is-free]
CREATE TABLE P$T (n INT); CREATE STREAM P$S ON TABLE P$T; INSERT INTO P$T VALUES (1);
B&: SELECT SYSTEM$STREAM_HAS_DATA('P$S');
SELECT UPPER(execution_status), warehouse_size IS NULL FROM BODIES;  -- => soon (SUCCESS, true)

-- case: Turning secondary roles off, and a USE that fails, give errors that flake-orch knows [use-errors]
USE SECONDARY ROLES NONE;  -- => maybe error 003107
USE WAREHOUSE P$ABSENT;  -- => maybe error 002003|002043
USE SCHEMA P$ABSENT;  -- => error 002003|002043
