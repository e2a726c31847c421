-- A snapshot of the last month, taken only when something has changed.
create table orders (order_id int primary key, status varchar, placed_at timestamp_ltz default current_timestamp());
create stream orders_s on table orders;
create table order_state (order_id int, status varchar, placed_at timestamp_ltz);
create table order_snapshots (taken_at timestamp_ltz, order_id int, status varchar);
create task replicate warehouse = etl schedule = '60 minute' when system$stream_has_data('orders_s') as
merge into order_state t using (select * from orders_s where metadata$action = 'INSERT') s on t.order_id = s.order_id
when matched then update set status = s.status when not matched then insert values (s.order_id, s.status, s.placed_at);
create task take_snapshot warehouse = etl after replicate as
insert into order_snapshots select current_timestamp(), order_id, status from order_state
where placed_at > dateadd(day, -30, current_timestamp());
