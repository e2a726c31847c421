-- lost-changes in POLICIES: the files are purged, so the next TRUNCATE removes the only copy after a failed MERGE.
create stage policy_files file_format = (type = csv skip_header = 1);
create table stg_policies (policy_no varchar, holder varchar, premium number(10,2));
create table policies like stg_policies;
create procedure load_policies() returns string language sql as $$
begin
  truncate table stg_policies;
  copy into stg_policies from @policy_files purge = true;
  merge into policies p using (select * from stg_policies qualify row_number() over (partition by policy_no order by premium desc) = 1) s
    on p.policy_no = s.policy_no
    when matched then update set holder = s.holder, premium = s.premium
    when not matched then insert values (s.policy_no, s.holder, s.premium);
  return 'loaded';
end $$;
create task nightly warehouse = etl schedule = 'USING CRON 0 1 * * * UTC' as call load_policies();
