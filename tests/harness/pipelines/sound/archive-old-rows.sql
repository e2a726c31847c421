-- Rows past a cut-off that is fixed first move to the archive, in one transaction.
create table sessions (session_id varchar, user_name varchar, ended_at timestamp_ltz);
create table sessions_archive (session_id varchar, user_name varchar, ended_at timestamp_ltz, archived_at timestamp_ltz);
create task archive warehouse = etl schedule = 'USING CRON 0 3 * * * UTC' as
declare cutoff timestamp_ltz default dateadd(day, -30, current_timestamp());
begin
  begin transaction;
  insert into sessions_archive select *, current_timestamp() from sessions where ended_at < :cutoff;
  delete from sessions where session_id in (select session_id from sessions_archive);
  commit;
end;
