-- case: the clauses of SHOW [M-SHOW-1 M-SHOW-2]
CREATE TASK ab AS SELECT 1; CREATE TASK ac AFTER ab AS SELECT 1; CREATE TASK b FINALIZE = ab AS SELECT 1;
SHOW TASKS LIKE 'a_' IN SCHEMA s; SELECT "name" FROM SHOWN;  -- => (AB) (AC)
SHOW TASKS STARTS WITH 'a';  -- => none
SHOW TASKS IN DATABASE lab STARTS WITH 'A' ROOT ONLY; SELECT "name" FROM SHOWN;  -- => (AB)
SHOW TERSE TASKS LIMIT 1 FROM 'AC'; SELECT "name", "kind", "schedule" FROM SHOWN;  -- => (AC, NULL, NULL)
SHOW TASKS LIMIT 10001;  -- => error
SHOW LIKE 'a';  -- => error: syntax error
SHOW STREAMS ON TABLE t;  -- => error: syntax error

-- case: how SHOW TASKS writes its values [M-TASKS-2 M-TASKS-3 M-TASKS-4]
CREATE TASK r SCHEDULE = '5 minutes' WHEN 1=1 AS select  1; CREATE TASK "c d" AFTER r AS SELECT 1;
CREATE TASK e AFTER "c d" AS SELECT 1; CREATE TASK f FINALIZE = r AS SELECT 1;
DESC TASK r;
SELECT "schedule", "condition", "definition", "comment" = '', "error_integration", "allow_overlapping_execution" FROM SHOWN;
-- => (5 minutes, 1=1, select  1, true, null, false)
DESC TASK e;
SELECT "predecessors" = '[\n  "LAB.S.\\"c d\\""\n]', "allow_overlapping_execution", "overlap_policy", "config" FROM SHOWN;
-- => (true, null, NULL, NULL)
SHOW TASKS; SELECT "task_relations" FROM SHOWN WHERE "name" IN ('R', 'F');
-- => ({"Predecessors":[],"FinalizerTask":"LAB.S.F"}) ({"FinalizedRootTask":"LAB.S.R","Predecessors":[]})
SHOW TASKS ROOT ONLY; SELECT "name" FROM SHOWN;  -- => (R)

-- case: the arguments and reach of TASK_HISTORY [M-HIST-1 M-HIST-2]
CREATE TASK t SCHEDULE = '1 HOUR' WHEN FALSE AS SELECT 1; CREATE TASK bad AS SELECT 1 / 0;
CREATE TASK far SCHEDULE = 'USING CRON 0 0 1 6 * UTC' AS SELECT 1;
ALTER TASK t RESUME; ALTER TASK far RESUME;  -- advance 8d
EXECUTE TASK bad;  -- settle
SELECT COUNT(*) FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY());  -- => (100)
SELECT name, state FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(RESULT_LIMIT => 2));  -- => (T, SCHEDULED) (BAD, FAILED)
SELECT state, COUNT(*) FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 't', RESULT_LIMIT => 999)) GROUP BY 1;
-- => (SCHEDULED, 1) (SKIPPED, 169)
SELECT name FROM TABLE(SNOWFLAKE.INFORMATION_SCHEMA.TASK_HISTORY(ERROR_ONLY => TRUE, DATABASE_NAME => '"LAB"'));  -- => (BAD)
SELECT name FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(DATABASE_NAME => '"lab"'));  -- => none
SELECT name FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'far'));  -- => none
SELECT COUNT(*) FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(
  SCHEDULED_TIME_RANGE_START => '2027-03-08 00:30:00+00:00', SCHEDULED_TIME_RANGE_END => '2027-03-08'::DATE));  -- => (8)
SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(SCHEDULED_TIME_RANGE_START => DATEADD(day, -8, CURRENT_TIMESTAMP())));
-- => error: 7 days
SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(RESULT_LIMIT => 10001));  -- => error

-- case: completed graphs last an hour, and account usage lags [M-GRAPH-1 M-HIST-6 M-VER-1 T-SKIP-2]
CREATE TASK r AS SELECT 1; CREATE TASK c AFTER r AS SELECT 2; CREATE TASK skip WHEN FALSE AS SELECT 1;
EXECUTE TASK r; EXECUTE TASK skip;  -- advance 44m
SELECT root_task_name, state, scheduled_from FROM GRAPHS;  -- => (R, SUCCEEDED, EXECUTE TASK)
SELECT * FROM TABLE(INFORMATION_SCHEMA.COMPLETE_TASK_GRAPHS(ERROR_ONLY => TRUE));  -- => none
SELECT * FROM snowflake.account_usage.task_history;  -- => none
-- advance 17m
SELECT * FROM GRAPHS;  -- => none
SELECT * FROM snowflake.account_usage.task_versions;  -- => none
-- advance 300d
SELECT name, state FROM snowflake.account_usage.task_history;  -- => (R, SUCCEEDED) (SKIP, SKIPPED)
SELECT name, graph_version, state, definition FROM snowflake.account_usage.task_versions WHERE name <> 'SKIP';
-- => (R, 1, NULL, SELECT 1) (C, 1, suspended, SELECT 2)
-- advance 66d
SELECT * FROM snowflake.account_usage.task_history;  -- => none

-- case: dependents [M-DEP-1]
CREATE TASK r AS SELECT 1; CREATE TASK b AFTER r AS SELECT 1; CREATE TASK a AFTER b AS SELECT 1;
CREATE TASK f FINALIZE = r AS SELECT 1;
SELECT name FROM TABLE(INFORMATION_SCHEMA.TASK_DEPENDENTS(TASK_NAME => 'lab.s.r')) LIMIT 1;  -- => (R)
SELECT name FROM TABLE(INFORMATION_SCHEMA.TASK_DEPENDENTS(TASK_NAME => 'r'));  -- => (R) (B) (A) (F)
SELECT name, predecessors FROM TABLE(INFORMATION_SCHEMA.TASK_DEPENDENTS(TASK_NAME => 'r', RECURSIVE => FALSE));
-- => (R, []) (B, ["LAB.S.R"]) (F, [])

-- case: the privileges that tasks need [T-PRIV-1]
CREATE ROLE maker; CREATE ROLE runner; CREATE WAREHOUSE small;
GRANT USAGE ON DATABASE lab TO ROLE PUBLIC; GRANT USAGE ON SCHEMA s TO ROLE maker;
B: USE ROLE maker;
B: CREATE TASK t WAREHOUSE = small SCHEDULE = '5 M' AS SELECT 1;  -- => error 003001: schema 'S'
GRANT USAGE, CREATE TASK ON SCHEMA s TO ROLE maker;
B: CREATE TASK t WAREHOUSE = small SCHEDULE = '5 M' AS SELECT 1;  -- => error: USAGE
B: CREATE TASK t SCHEDULE = '5 M' AS SELECT 1;  -- => error: EXECUTE MANAGED TASK
GRANT USAGE ON WAREHOUSE small TO maker;
B: CREATE TASK t WAREHOUSE = small SCHEDULE = '5 M' AS SELECT 1;
B: ALTER TASK t RESUME;  -- => error 091089: EXECUTE TASK privilege must be granted to owner role
EXECUTE TASK t;  -- => error 091089
GRANT EXECUTE TASK ON ACCOUNT TO ROLE runner; GRANT ROLE runner TO ROLE maker;
B: ALTER TASK t RESUME;  -- => (Statement executed successfully.)
SHOW GRANTS TO ROLE maker; SELECT "privilege", "granted_on", "name" FROM SHOWN;
-- => (USAGE, ROLE, RUNNER) (USAGE, SCHEMA, LAB.S) (CREATE TASK, SCHEMA, LAB.S) (USAGE, WAREHOUSE, SMALL)
-- => (OWNERSHIP, TASK, LAB.S.T)
SHOW GRANTS OF ROLE runner; SELECT "role", "grantee_name" FROM SHOWN;  -- => (RUNNER, MAKER)
REVOKE ROLE runner FROM ROLE maker;
B: EXECUTE TASK t;  -- => error 091089
SHOW ROLES LIKE 'm%'; SELECT "name", "granted_roles" FROM SHOWN;  -- => (MAKER, 0)
SHOW WAREHOUSES; SELECT "name", "is_current" FROM SHOWN;  -- => (SMALL, Y)

-- case: operating and watching another's task [T-PRIV-2]
CREATE ROLE helper; GRANT MONITOR ON FUTURE TASKS IN SCHEMA s TO ROLE helper;
CREATE TASK t AS SELECT 1; EXECUTE TASK t;  -- settle
GRANT USAGE ON DATABASE lab TO ROLE helper; GRANT USAGE ON SCHEMA s TO ROLE helper;
B: USE ROLE helper;
B: USE WAREHOUSE wh;
B: SELECT name FROM HIST;  -- => (T)
B: EXECUTE TASK t;  -- => error 003001: Insufficient privileges to operate on task 'T'
REVOKE ALL PRIVILEGES ON TASK t FROM ROLE helper;
B: SELECT name FROM HIST;  -- => none
GRANT OPERATE ON ALL TASKS IN DATABASE lab TO ROLE helper;
B: EXECUTE TASK t;  -- => (Task T is scheduled to run immediately.)
B: ALTER TASK t MODIFY AS SELECT 2;  -- => error 003001
B: DROP TASK t;  -- => error 003001
SHOW GRANTS ON TASK t; SELECT "privilege", "grantee_name" FROM SHOWN;  -- => (OWNERSHIP, ACCOUNTADMIN) (OPERATE, HELPER)

-- case: new owners [T-LINK-3 T-LINK-1 T-DDL-6]
CREATE ROLE heir;
CREATE TASK r SCHEDULE = '5 M' AS SELECT 1; CREATE TASK c AFTER r AS SELECT 1; SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('r');
GRANT OWNERSHIP ON TASK r TO ROLE heir;  -- => error 091421
GRANT OWNERSHIP ON ALL TASKS IN SCHEMA s TO ROLE heir COPY CURRENT GRANTS;
SHOW TASKS; SELECT "owner", "state", "last_suspended_reason", "predecessors" FROM SHOWN;
-- => (HEIR, suspended, GRANT_OWNERSHIP, []) (HEIR, suspended, GRANT_OWNERSHIP, ["LAB.S.R"])
CREATE TASK d AFTER r AS SELECT 1;  -- => error: same owner
DROP ROLE heir;
DESC TASK c; SELECT "owner", "predecessors" FROM SHOWN;  -- => (ACCOUNTADMIN, ["LAB.S.R"])
GRANT OWNERSHIP ON TASK r TO ROLE sysadmin;
SHOW TASKS; SELECT "owner", "predecessors" FROM SHOWN;  -- => (SYSADMIN, []) (ACCOUNTADMIN, [])

-- case: query history shows what runs and what waits [M-HIST-3]
CREATE TABLE t (n INT); INSERT INTO t VALUES (1);
CREATE TASK slow WAREHOUSE = wh QUERY_TAG = 'slow' AS BEGIN SELECT 1; UPDATE t SET n = 3; END;
BEGIN; UPDATE t SET n = 2; EXECUTE TASK slow;  -- advance 5s
B: SELECT query_type, execution_status, warehouse_name FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY()) WHERE query_tag = 'slow';
-- => (UNKNOWN, RUNNING, WH) (SELECT, SUCCESS, WH) (UPDATE, BLOCKED, WH)
B: SHOW LOCKS IN ACCOUNT;
B: SELECT "resource", "status" FROM SHOWN;  -- => (LAB.S.T, HOLDING) (LAB.S.T, WAITING)
B: SHOW TRANSACTIONS;
B: SET id = (SELECT "id" FROM SHOWN);
B: SELECT SYSTEM$ABORT_TRANSACTION($id);  -- settle
B: SELECT n FROM t;  -- => (3)
B: SELECT 1 / 0;  -- => error
B: SELECT error_code, execution_status FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY_BY_SESSION(RESULT_LIMIT => 2));
-- => (NULL, RUNNING) (100051, FAILED_WITH_ERROR)
SELECT COUNT(*) FROM HIST h JOIN TABLE(INFORMATION_SCHEMA.QUERY_HISTORY()) q USING (query_id, query_hash);  -- => (1)
SELECT COUNT(*) FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY_BY_USER()) WHERE query_tag = 'slow';  -- => (0)

-- case: ending another session's work [T-CANCEL-1]
CREATE TABLE t (id STRING);
CREATE TASK slow QUERY_TAG = 'slow' AS CALL SYSTEM$WAIT(60); EXECUTE TASK slow;  -- advance 5s
SET id = (SELECT MAX(session_id) FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY()) WHERE query_tag = 'slow');
SELECT SYSTEM$CANCEL_ALL_QUERIES($id);  -- => (1 cancelled.)
SELECT state FROM HIST;  -- => (CANCELLED)
B: INSERT INTO t SELECT CURRENT_SESSION();
SET id = (SELECT id FROM t); SELECT SYSTEM$ABORT_SESSION($id);
B: SELECT 1;  -- => error: Session no longer exists

-- case: parameters by level [T-PROP-14]
CREATE TABLE t (n INT) DATA_RETENTION_TIME_IN_DAYS = 0;
ALTER ACCOUNT SET LOCK_TIMEOUT = 7, CORTEX_ENABLED_CROSS_REGION = 'ANY_REGION'; ALTER SESSION SET QUERY_TAG = 'x';
ALTER DATABASE lab SET MAX_DATA_EXTENSION_TIME_IN_DAYS = 3;
SHOW PARAMETERS; SELECT "key", "value", "level" FROM SHOWN WHERE "level" <> '';
-- => (LOCK_TIMEOUT, 7, ACCOUNT) (QUERY_TAG, x, SESSION)
SHOW PARAMETERS IN TABLE t; SELECT "value", "level" FROM SHOWN;  -- => (0, TABLE) (3, DATABASE)
ALTER SESSION SET USER_TASK_TIMEOUT_MS = 1;  -- => error: invalid parameter
ALTER ACCOUNT SET TASK_AUTO_RETRY_ATTEMPTS = 31;  -- => error: invalid value

-- case: the information schema [M-SHOW-1]
CREATE TABLE t (n NUMBER(5, 2) NOT NULL, s VARCHAR(9)); INSERT INTO t VALUES (1, 'a'); CREATE VIEW v AS SELECT n FROM t;
SELECT table_name, table_type, row_count FROM information_schema.tables WHERE table_schema = 'S';
-- => (T, BASE TABLE, 1) (V, VIEW, NULL)
SELECT table_name, ordinal_position, data_type, numeric_scale, character_maximum_length
  FROM lab.information_schema.columns WHERE table_schema = 'S';
-- => (T, 1, NUMBER, 2, NULL) (T, 2, TEXT, NULL, 9) (V, 1, NUMBER, 2, NULL)
SELECT table_name FROM information_schema.views WHERE view_definition ILIKE '%FROM t%';  -- => (V)
SELECT schema_name FROM information_schema.schemata WHERE schema_name = CURRENT_SCHEMA();  -- => (S)
CREATE SEQUENCE q START 5; CREATE FILE FORMAT f TYPE = JSON; CREATE PROCEDURE p(n INT) RETURNS INT AS 'BEGIN RETURN n; END';
SELECT sequence_name, next_value FROM information_schema.sequences;  -- => (Q, 5)
SELECT file_format_name, file_format_type FROM information_schema.file_formats;  -- => (F, JSON)
SELECT procedure_name, argument_signature FROM information_schema.procedures;  -- => (P, (N NUMBER))
SELECT GET_DDL('procedure', 'p(int)') LIKE '%RETURN n%', GET_DDL('file_format', 'f') LIKE '%JSON%';  -- => (true, true)
SELECT GET_DDL('stream', 't');  -- => error 002003
SELECT * FROM snowflake.account_usage.metering_history;  -- => error: unsupported

-- case: statements with no effect on results [T-PROP-12]
CREATE NOTIFICATION INTEGRATION mail TYPE = EMAIL ENABLED = TRUE; CREATE TAG cost; CREATE USER ann;
CREATE STORAGE INTEGRATION lake TYPE = EXTERNAL_STAGE; GRANT USAGE ON INTEGRATION lake TO ROLE sysadmin;
GRANT ROLE sysadmin TO USER ann; GRANT SELECT ON ALL TABLES IN SCHEMA elsewhere.s TO ROLE reader;
GRANT USAGE ON PROCEDURE p(INT, STRING) TO ROLE reader; GRANT IMPORTED PRIVILEGES ON DATABASE snowflake TO reader;
GRANT USAGE ON FILE FORMAT f TO DATABASE ROLE lab.r; ALTER WAREHOUSE wh SET WAREHOUSE_SIZE = 'X-SMALL';
SELECT SYSTEM$LOG_INFO('hello');
CREATE ALERT a SCHEDULE = '1 M' IF (EXISTS (SELECT 1)) THEN SELECT 1;
ALTER ALERT a SUSPEND;
ALTER ALERT a RESUME;  -- => error: unsupported

-- case: SHOW WAREHOUSES gives what was set, and else the defaults
CREATE WAREHOUSE w1 WITH WAREHOUSE_SIZE = xxlarge MAX_CLUSTER_COUNT = 3 AUTO_SUSPEND = NULL AUTO_RESUME = FALSE
  RESOURCE_MONITOR = "m" WITH TAG (comment = 'no');
CREATE WAREHOUSE w2; ALTER WAREHOUSE w2 SET WAREHOUSE_SIZE = 'x-large', SCALING_POLICY = ECONOMY, AUTO_SUSPEND = '60';
SHOW WAREHOUSES LIKE 'w_';
SELECT "size", "max_cluster_count" + "queued", "auto_suspend", "auto_resume", "resource_monitor", "scaling_policy", $35 FROM SHOWN;
-- => (2X-Large, 3, NULL, false, m, STANDARD, NULL) (X-Large, 1, 60, true, null, ECONOMY, NULL)
SHOW WAREHOUSES LIKE 'w_' WITH PRIVILEGES USAGE;  -- => error: unsupported

-- case: SHOW of views, routines and containers has the documented columns
CREATE TABLE t (a INT) ENABLE_SCHEMA_EVOLUTION = TRUE; CREATE MATERIALIZED VIEW v AS SELECT a FROM t;
SHOW MATERIALIZED VIEWS; SELECT "source_table_name", "behind_by", "invalid", $22 FROM SHOWN;  -- => (T, 0s, false, ROLE)
SHOW VIEWS; SELECT "kind" FROM SHOWN;  -- => (MATERIALIZED_VIEW)
SHOW TABLES; SELECT "is_interactive" FROM SHOWN;  -- => (N)
SHOW INDEXES LIKE 'i%' IN TABLE t; SELECT "status" FROM SHOWN;  -- => none
DESC TABLE t; SELECT "name", "schema evolution record" FROM SHOWN;  -- => (A, NULL)
SHOW SCHEMAS LIKE 's'; SELECT "is_nested", "object_visibility" FROM SHOWN;  -- => (N, NULL)
CREATE FUNCTION f(a INT, b INT DEFAULT 1) RETURNS INT COMMENT = 'sum' AS 'a + b';
SHOW USER FUNCTIONS; SELECT "min_num_arguments", "max_num_arguments", "description", $18 FROM SHOWN;  -- => (1, 2, sum, SQL)
SELECT $15, $19, artifact_repository FROM INFORMATION_SCHEMA.FUNCTIONS;  -- => (YES, sum, NULL)
CREATE SEQUENCE q INCREMENT = 2 ORDER;
SELECT $4 = CURRENT_ROLE(), next_value, increment, $17 FROM INFORMATION_SCHEMA.SEQUENCES;  -- => (true, 1, 2, YES)

-- case: the histories of queries count the rows that were changed
CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE a = 1;  -- advance 1h
SELECT rows_inserted, queued_repair_time, bind_values FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY()) WHERE query_type = 'INSERT';
-- => (2, 0, NULL)
SELECT rows_deleted, rows_updated, partitions_scanned FROM SNOWFLAKE.ACCOUNT_USAGE.QUERY_HISTORY WHERE query_type = 'DELETE';
-- => (1, 0, NULL)

-- case: the columns and clauses of SHOW GRANTS
CREATE ROLE r; GRANT SELECT ON FUTURE TABLES IN SCHEMA s TO ROLE r; GRANT ROLE r TO ROLE sysadmin;
SHOW FUTURE GRANTS TO ROLE r LIMIT 5; SELECT "name" FROM SHOWN;  -- => (LAB.S.<TABLE>)
CREATE DATABASE ROLE d; SHOW DATABASE ROLES IN DATABASE lab; SELECT "name", "owner_role_type" FROM SHOWN;  -- => (D, ROLE)
SHOW GRANTS OF ROLE r; SELECT "grantee_name", "expires_on" FROM SHOWN;  -- => (SYSADMIN, NULL)
SHOW GRANTS ON SCHEMA s LIMIT 1; SELECT "granted_by_role_type" FROM SHOWN;  -- => (ROLE)

-- case: a tag's reference says whether it is inherited
CREATE TAG g; CREATE TABLE t (a INT); ALTER TABLE t SET TAG g = 'x';
SELECT apply_method FROM TABLE(INFORMATION_SCHEMA.TAG_REFERENCES('t', 'table'));  -- => (MANUAL)
SELECT apply_method FROM TABLE(INFORMATION_SCHEMA.TAG_REFERENCES_ALL_COLUMNS('t', 'table'));  -- => (INHERITED)

-- case: SHOW lists the kinds that are only accepted
CREATE RESOURCE MONITOR m WITH CREDIT_QUOTA = 100 NOTIFY_USERS = (ann, bob)
  TRIGGERS ON 50 PERCENT DO NOTIFY ON 75 PERCENT DO NOTIFY ON 100 PERCENT DO SUSPEND;
CREATE RESOURCE MONITOR IF NOT EXISTS m; CREATE WAREHOUSE w RESOURCE_MONITOR = m; ALTER RESOURCE MONITOR m SET CREDIT_QUOTA = 80;
SHOW RESOURCE MONITORS;
SELECT "name", "credit_quota" - "used_credits" = 80, "level", "notify_at", "suspend_at", "suspend_immediately_at" FROM SHOWN;
-- => (M, true, WAREHOUSE, 50%,75%, 100%, NULL)
CREATE STORAGE INTEGRATION i TYPE = EXTERNAL_STAGE ENABLED = TRUE; CREATE NOTIFICATION INTEGRATION j TYPE = EMAIL COMMENT = 'c';
ALTER INTEGRATION i SET ENABLED = FALSE; ALTER NOTIFICATION INTEGRATION j UNSET COMMENT;
SHOW INTEGRATIONS; SELECT $1, $2, $3, $4, $5 FROM SHOWN;
-- => (I, EXTERNAL_STAGE, STORAGE, false, NULL) (J, EMAIL, NOTIFICATION, true, NULL)
DROP INTEGRATION i; SHOW STORAGE INTEGRATIONS;  -- => none
CREATE NETWORK POLICY p ALLOWED_IP_LIST = ('10.0.0.1', '10.0.0.2'); ALTER NETWORK POLICY p RENAME TO p2;
SHOW NETWORK POLICIES; SELECT "name", $4, $5 FROM SHOWN;  -- => (P2, 2, 0)
CREATE ALERT a WAREHOUSE = w SCHEDULE = '5 MINUTE' IF (EXISTS (SELECT 1)) THEN DELETE FROM t WHERE state = 1;
SHOW ALERTS IN DATABASE lab; SELECT "schedule", "state", "condition", "action" FROM SHOWN;
-- => (5 MINUTE, suspended, SELECT 1, DELETE FROM t WHERE state = 1)
SHOW ALERTS IN SCHEMA public;  -- => none
CREATE SHARE x; SHOW SHARES LIKE 'X' LIMIT 1; SELECT "kind", "name" FROM SHOWN;  -- => (OUTBOUND, X)
SHOW COMPUTE POOLS;  -- => none
SHOW AGENTS;  -- => error: unsupported

-- case: the columns of a manual refresh
CREATE TABLE t (a INT); CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' WAREHOUSE = w AS SELECT a FROM t;
ALTER DYNAMIC TABLE d REFRESH; SELECT "refreshed_dt_count" FROM SHOWN;  -- => (1)
SELECT $14:numInsertedRows::INT, reinit_reason FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(RESULT_LIMIT => 1));
-- => (0, NULL)
