-- The declared key holds the date.
CREATE STAGE inbox; CREATE TABLE raw_accounts (account_id INT, balance NUMBER(12,2));
CREATE PIPE accounts_pipe AUTO_INGEST=TRUE AS COPY INTO raw_accounts FROM @inbox FILE_FORMAT=(TYPE=CSV);
CREATE TABLE accounts_snapshot (snapshot_date DATE, account_id INT, balance NUMBER(12,2), PRIMARY KEY (snapshot_date, account_id));
CREATE TASK snap WAREHOUSE=w SCHEDULE='USING CRON 0 2 * * * UTC' AS INSERT INTO accounts_snapshot SELECT CURRENT_DATE(), account_id, balance FROM raw_accounts;
