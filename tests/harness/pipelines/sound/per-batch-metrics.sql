-- Each batch's own figures are logged beside the load, and a monitor notes the table's size.
create table raw_logs (host varchar, bytes int);
create stream raw_logs_s on table raw_logs append_only = true;
create table logs (host varchar, bytes int, loaded_at timestamp_ltz);
create table batch_stats (logged_at timestamp_ltz, host varchar, lines int, bytes int);
create table size_history (measured_at timestamp_ltz, total_bytes int);
create task load_logs warehouse = etl schedule = '5 minute' when system$stream_has_data('raw_logs_s') as
begin
  begin transaction;
  insert into logs select host, bytes, current_timestamp() from raw_logs_s;
  insert into batch_stats select current_timestamp(), host, count(*), sum(bytes) from raw_logs_s group by host;
  commit;
end;
create task monitor warehouse = etl schedule = '60 minute' as
insert into size_history select current_timestamp(), sum(bytes) from logs;
