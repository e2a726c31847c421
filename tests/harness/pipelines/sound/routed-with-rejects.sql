-- One multi-table INSERT reads the stream once, and keeps what it cannot parse.
create table raw_events (v variant, landed_at timestamp_ltz default current_timestamp());
create stream raw_events_s on table raw_events append_only = true;
create table signups (user_id int, plan varchar);
create table purchases (user_id int, amount number(10,2));
create table rejects (v variant, rejected_at timestamp_ltz);
create task fan_out warehouse = etl when system$stream_has_data('raw_events_s') as
insert first
  when kind = 'signup' then into signups values (user_id, plan)
  when kind = 'purchase' and amount is not null then into purchases values (user_id, amount)
  else into rejects values (v, now)
select v, v:type::varchar as kind, v:user_id::int as user_id, v:plan::varchar as plan,
  try_to_decimal(v:amount::varchar, 10, 2) as amount, current_timestamp() as now
from raw_events_s;
