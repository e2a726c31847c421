-- Tables that are meant to show only the last while.
create table scores (player varchar, points int, scored_at timestamp_ltz default current_timestamp());
create table last_hour (player varchar, points int, scored_at timestamp_ltz);
create table hourly_load (measured_at timestamp_ltz, games int, points int);
create task refresh warehouse = etl schedule = '10 minute' as
insert overwrite into last_hour select * from scores where scored_at > dateadd(hour, -1, current_timestamp());
create task measure warehouse = etl after refresh as
insert into hourly_load select current_timestamp(), count(*), sum(points) from last_hour;
