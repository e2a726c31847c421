-- doubled-changes in FCT: every run copies all that was ever staged.
CREATE TABLE src (id INT, amount INT); CREATE STREAM src_s ON TABLE src APPEND_ONLY=TRUE;
CREATE TRANSIENT TABLE stg (id INT, amount INT); CREATE TABLE fct (id INT, amount INT, etl_ts TIMESTAMP_LTZ);
CREATE TASK t_stage WAREHOUSE=w SCHEDULE='10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('src_s') AS INSERT INTO stg SELECT id, amount FROM src_s;
CREATE TASK t_fact WAREHOUSE=w AFTER t_stage AS INSERT INTO fct SELECT id, amount, CURRENT_TIMESTAMP() FROM stg;
