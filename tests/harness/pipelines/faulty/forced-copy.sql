-- doubled-changes in RAW_CLAIMS: FORCE loads every file again at each run.
create stage claims_stage file_format = (type = json);
create table raw_claims (payload variant, file_name varchar, loaded_at timestamp_ltz);
create task ingest warehouse = etl schedule = '10 minute' as
copy into raw_claims from (select $1, metadata$filename, current_timestamp() from @claims_stage) force = true;
