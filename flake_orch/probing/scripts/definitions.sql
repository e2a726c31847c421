-- case: `*/2` restricts the day of the month, so that either day field may match [T-SCHED-7]
CREATE TASK P$R WAREHOUSE = P$WH AS SELECT 1;
BEGIN
  LET yesterday INT := (SELECT DAYOFWEEKISO(DATEADD(DAY, -1, SYSDATE())) % 7);
  EXECUTE IMMEDIATE 'ALTER TASK P$R SET SCHEDULE = ''USING CRON 0 0 */2 * ' || yesterday || ' UTC''';
END;
ALTER TASK P$R RESUME;
SELECT scheduled_time <= DATEADD(HOUR, 49, CURRENT_TIMESTAMP()) FROM PLANNED;  -- => soon (true)

-- case: Cron takes none of the extensions of other schedulers [T-SCHED-8]
CREATE TASK P$A WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 * * L UTC' AS SELECT 1;  -- => error
CREATE TASK P$B WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 * * 7 UTC' AS SELECT 1;  -- => error
CREATE TASK P$C WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 ? * 1 UTC' AS SELECT 1;  -- => error
CREATE TASK P$D WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 * * 1#2 UTC' AS SELECT 1;  -- => error
CREATE TASK P$E WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 15W * * UTC' AS SELECT 1;  -- => error
CREATE TASK P$F WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 L-3 * * UTC' AS SELECT 1;  -- => error
CREATE TASK P$G WAREHOUSE = P$WH SCHEDULE = 'USING CRON */0 0 * * * UTC' AS SELECT 1;  -- => error
CREATE TASK P$H WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 22-2 * * * UTC' AS SELECT 1;  -- => error
CREATE TASK P$I WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 0 * * * UTC' AS SELECT 1;  -- => error
CREATE TASK P$J WAREHOUSE = P$WH SCHEDULE = 'USING CRON 0 0 * * 1 UTC' AS SELECT 1;

-- case: Children and the finalizer stay attached to a replaced parent [T-VER-6]
CREATE TASK P$R WAREHOUSE = P$WH AS SELECT 1;
CREATE TASK P$A WAREHOUSE = P$WH AFTER P$R AS SELECT 1; CREATE TASK P$F WAREHOUSE = P$WH FINALIZE = P$R AS SELECT 1;
CREATE OR REPLACE TASK P$R WAREHOUSE = P$WH AS SELECT 2;
SHOW TASKS LIKE 'P$%' ->> SELECT RIGHT("name", 1), CONTAINS("task_relations", 'P$R') FROM $1 WHERE "name" <> 'P$R';
-- => (A, true) (F, true)

-- case: A join stays started when one of its parents is dropped [T-LINK-2]
CREATE TASK P$R WAREHOUSE = P$WH AS SELECT 1; CREATE TASK P$A WAREHOUSE = P$WH AFTER P$R AS SELECT 1;
CREATE TASK P$J WAREHOUSE = P$WH AFTER P$R, P$A AS SELECT 1; ALTER TASK P$J RESUME;
DROP TASK P$A;
SHOW TASKS LIKE 'P$J' ->> SELECT "state" FROM $1;  -- => (started)

-- case: SHOW lists the current schema, and FROM includes its name [M-SHOW-2]
CREATE TASK P$A WAREHOUSE = P$WH AS SELECT 1; CREATE TASK P$B WAREHOUSE = P$WH AS SELECT 1;
SHOW TASKS ->> SELECT COUNT_IF("schema_name" <> CURRENT_SCHEMA()) = 0 FROM $1;  -- => (true)
SHOW TASKS LIKE 'P$%' LIMIT 5 FROM 'P$A' ->> SELECT RIGHT("name", 1) FROM $1;  -- => (A) (B)

-- case: This role can read the account's parameters, and a task's [show-parameters]
CREATE TASK P$R WAREHOUSE = P$WH AS SELECT 1;
SHOW PARAMETERS IN ACCOUNT ->> SELECT COUNT_IF("key" = 'TIMEZONE') FROM $1;  -- => (1)
SHOW PARAMETERS IN TASK P$R ->> SELECT COUNT_IF("key" = 'USER_TASK_TIMEOUT_MS') FROM $1;  -- => (1)

-- case: A sequence's comment of 100 kB comes back whole, at once, in another session [long-record]
CREATE SEQUENCE P$Q COMMENT = 'short'; ALTER SEQUENCE P$Q SET COMMENT = '{LONG_TEXT}';
B: SHOW SEQUENCES LIKE 'P$Q' ->> SELECT LENGTH("comment") FROM $1;  -- => (100000)

-- case: The block in which apply sends a change reads a record, and runs only if that is unchanged [checked-block]
CREATE SEQUENCE P$Q COMMENT = 'ours';
{CHECKED_BLOCK};  -- => (done)
{CHECKED_BLOCK};  -- => (overtaken)

-- case: CREATE OR ALTER TASK takes the trigger interval and a log level [create-or-alter]
CREATE TASK P$R WAREHOUSE = P$WH AS SELECT 1;
CREATE OR ALTER TASK P$R WAREHOUSE = P$WH USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS = 15 LOG_LEVEL = 'info' AS SELECT 1;
SHOW PARAMETERS IN TASK P$R ->> SELECT UPPER("value") FROM $1 WHERE "level" = 'TASK';  -- => (15) (INFO)

-- case: CREATE OR ALTER TASK moves a task to serverless compute with its settings, and back [serverless]
-- needs: EXECUTE MANAGED TASK
CREATE TASK P$R WAREHOUSE = P$WH SCHEDULE = '600 MINUTE' AS SELECT 1;
CREATE OR ALTER TASK P$R SCHEDULE = '600 MINUTE' TARGET_COMPLETION_INTERVAL = '5 MINUTES'
  SERVERLESS_TASK_MIN_STATEMENT_SIZE = 'SMALL' SERVERLESS_TASK_MAX_STATEMENT_SIZE = 'LARGE' AS SELECT 1;
SHOW TASKS LIKE 'P$R' ->> SELECT "warehouse" IS NULL, LEFT("target_completion_interval", 1) FROM $1;  -- => (true, 5)
CREATE OR ALTER TASK P$R WAREHOUSE = P$WH SCHEDULE = '600 MINUTE' AS SELECT 1;
SHOW TASKS LIKE 'P$R' ->> SELECT "warehouse" IS NULL FROM $1;  -- => (false)

-- case: Definitions come back as they were written, so that a second plan is empty [second-plan]
CREATE TASK P$R WAREHOUSE = P$WH USER_TASK_TIMEOUT_MS = 5000 AS SELECT /* note */ 1;
CREATE TASK P$A WAREHOUSE = P$WH AFTER P$R AS SELECT 1;
SHOW TASKS LIKE 'P$R' ->> SELECT CONTAINS("definition", '/* note */') FROM $1;  -- => (true)
SHOW PARAMETERS IN TASK P$A ->> SELECT COUNT_IF("level" = 'TASK') FROM $1;  -- => (0)
SELECT CONTAINS(REPLACE(UPPER(GET_DDL('TASK', 'P$R')), ' ', ''), 'USER_TASK_TIMEOUT_MS=5000');  -- => (true)

-- case: A view is replaced with its grants and tags, and GET_DDL takes kinds with underscores [view-ddl]
-- needs: CREATE VIEW, CREATE FILE FORMAT
CREATE VIEW P$V AS SELECT 1 AS n; CREATE OR REPLACE VIEW P$V COPY GRANTS COPY TAGS COMMENT = 'c' AS SELECT 2 AS n;
SHOW VIEWS LIKE 'P$V' ->> SELECT "comment" FROM $1;  -- => (c)
CREATE FILE FORMAT P$F TYPE = JSON;
SELECT CONTAINS(UPPER(GET_DDL('FILE_FORMAT', 'P$F')), 'JSON');  -- => (true)

-- case: SHOW GRANTS names this role's objects and owners as flake-orch reads them [grant-names]
CREATE SEQUENCE "P$q";
SHOW GRANTS ON SEQUENCE "P$q" ->> SELECT ENDSWITH("name", '."P$q"'), TRIM("grantee_name", '"') = CURRENT_ROLE() FROM $1
  WHERE "privilege" = 'OWNERSHIP';  -- => (true, true)
