-- lost-changes in MEMBERS: the finalizer empties the staging table after a failed run too.
create table crm_members (member_id int primary key, email varchar, plan varchar);
create stream members_stream on table crm_members;
create transient table stg_members (member_id int, email varchar, plan varchar);
create table members (member_id int, email varchar, plan varchar);
create task extract warehouse = etl schedule = '20 minute' as
insert into stg_members select member_id, trim(email), plan from members_stream where metadata$action = 'INSERT';
create task publish warehouse = etl after extract as
merge into members m using stg_members s on m.member_id = s.member_id
when matched then update set email = s.email, plan = s.plan
when not matched then insert values (s.member_id, s.email, s.plan);
create task clean_up warehouse = etl finalize = extract as truncate table stg_members;
