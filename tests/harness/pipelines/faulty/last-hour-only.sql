-- lost-changes in READINGS: after one failed run, its hour is never read.
create table sensor_raw (device varchar, celsius float, ingested_at timestamp_ltz default current_timestamp());
create table readings (device varchar, fahrenheit float, ingested_at timestamp_ltz);
create task hourly warehouse = etl schedule = '60 minute' as
insert into readings select device, celsius * 1.8 + 32, ingested_at from sensor_raw
where ingested_at > dateadd(minute, -60, current_timestamp());
