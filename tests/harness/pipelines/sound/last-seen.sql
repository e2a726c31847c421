-- The latest of each batch is meant to replace what is stored.
create table pings (device_id int, battery int, seen_at timestamp_ltz default current_timestamp());
create stream pings_s on table pings append_only = true;
create table devices (device_id int, last_seen timestamp_ltz, battery int, pings int);
create task track warehouse = etl schedule = '1 minute' when system$stream_has_data('pings_s') as
merge into devices d
using (select device_id, max(seen_at) as last_seen, max_by(battery, seen_at) as battery, count(*) as pings from pings_s group by 1) p
on d.device_id = p.device_id
when matched then update set last_seen = p.last_seen, battery = p.battery, pings = d.pings + p.pings
when not matched then insert values (p.device_id, p.last_seen, p.battery, p.pings);
