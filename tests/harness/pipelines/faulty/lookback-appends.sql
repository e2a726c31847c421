-- doubled-changes in PAGE_VIEWS: the window is longer than the interval, and nothing removes the overlap.
create table clicks (click_id varchar, url varchar, received_at timestamp_ltz default current_timestamp());
create table page_views (click_id varchar, url varchar, received_at timestamp_ltz, etl_ts timestamp_ltz);
create task load_views warehouse = etl schedule = 'USING CRON 0 * * * * UTC' as
insert into page_views
select click_id, lower(url), received_at, current_timestamp() from clicks
where received_at >= dateadd(hour, -2, current_timestamp());
