-- A generous window is read again at each run, and the MERGE makes that harmless.
create table src_accounts (account_id int, owner varchar, balance number(12,2),
  synced_at timestamp_ltz default current_timestamp());
create table accounts (account_id int, owner varchar, balance number(12,2), row_hash varchar, synced_at timestamp_ltz,
  dw_updated_at timestamp_ltz);
create task sync_accounts warehouse = etl schedule = '30 minute' as
merge into accounts t using (
  select *, md5(concat_ws('|', owner, balance)) as row_hash from src_accounts
  where synced_at >= (select dateadd(hour, -3, coalesce(max(synced_at), '1970-01-02'::timestamp_ltz)) from accounts)
  qualify row_number() over (partition by account_id order by synced_at desc) = 1
) s on t.account_id = s.account_id
when matched and t.row_hash <> s.row_hash then update set owner = s.owner, balance = s.balance,
  row_hash = s.row_hash, synced_at = s.synced_at, dw_updated_at = current_timestamp()
when not matched then insert values (s.account_id, s.owner, s.balance, s.row_hash, s.synced_at, current_timestamp());
