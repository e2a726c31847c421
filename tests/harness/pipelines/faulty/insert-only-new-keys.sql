-- doubled-changes in VISITORS: NOT EXISTS looks at the target, and not at the rest of the batch.
create table visits (visit_id int primary key, visitor_id int, browser varchar);
create stream visits_s on table visits append_only = true;
create table visitors (visitor_id int primary key, first_browser varchar);
create task new_visitors warehouse = etl schedule = '5 minute' when system$stream_has_data('visits_s') as
insert into visitors select visitor_id, browser from visits_s s
where not exists (select 1 from visitors v where v.visitor_id = s.visitor_id);
