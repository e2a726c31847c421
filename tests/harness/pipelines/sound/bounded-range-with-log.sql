-- The upper bound is fixed first, and the log of successful runs is the watermark.
create table gl_entries (entry_id int autoincrement order, account varchar, amount number(14,2));
create table dw_entries (entry_id int, account varchar, amount number(14,2), run_id varchar);
create table run_log (run_id varchar, status varchar, high_id int, row_count int, error varchar, logged_at timestamp_ltz);
create procedure load_entries() returns varchar language sql as $$
declare run_id varchar default uuid_string(); lo int; hi int; n int;
begin
  select coalesce(max(high_id), -1) into :lo from run_log where status = 'SUCCESS';
  select coalesce(max(entry_id), -1) into :hi from gl_entries;
  begin transaction;
  insert into dw_entries select entry_id, account, amount, :run_id from gl_entries where entry_id > :lo and entry_id <= :hi;
  n := sqlrowcount;
  insert into run_log values (:run_id, 'SUCCESS', :hi, :n, null, current_timestamp());
  commit;
  return n || ' rows';
exception when other then
  rollback;
  let why varchar := sqlerrm;
  insert into run_log values (:run_id, 'FAILED', null, 0, :why, current_timestamp());
  raise;
end $$;
create task entries warehouse = etl schedule = '10 minute' as call load_entries();
