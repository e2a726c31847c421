-- The table is built aside, checked, and swapped in.
create table subscriptions (subscription_id int, plan varchar, mrr number(10,2));
create table mrr_by_plan (plan varchar, mrr number(14,2), built_at timestamp_ltz);
create task build warehouse = etl schedule = 'USING CRON 30 5 * * * Europe/Berlin' as
create or replace table mrr_by_plan_next as
select plan, sum(mrr)::number(14,2) as mrr, current_timestamp() as built_at from subscriptions group by plan;
create task audit warehouse = etl after build as
declare unnamed int; bad exception (-20001, 'a plan has no name');
begin
  select count(*) into :unnamed from mrr_by_plan_next where plan is null;
  if (unnamed > 0) then raise bad; end if;
end;
create task publish warehouse = etl after audit as alter table mrr_by_plan swap with mrr_by_plan_next;
