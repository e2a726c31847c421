-- Each day's rows are replaced, so those of other days are meant.
CREATE STAGE inbox; CREATE TABLE raw_accounts (account_id INT, balance NUMBER(12,2));
CREATE PIPE accounts_pipe AUTO_INGEST=TRUE AS COPY INTO raw_accounts FROM @inbox FILE_FORMAT=(TYPE=CSV);
CREATE TABLE accounts_snapshot (snapshot_date DATE, account_id INT, balance NUMBER(12,2));
CREATE TASK snap WAREHOUSE=w SCHEDULE='USING CRON 0 2 * * * UTC' AS
BEGIN
 DELETE FROM accounts_snapshot WHERE snapshot_date = CURRENT_DATE();
 INSERT INTO accounts_snapshot SELECT CURRENT_DATE(), account_id, balance FROM raw_accounts;
END;
