-- lost-changes in REFUNDS: two views hide that both tasks read one stream.
create table transactions (txn_id int, kind varchar, amount number(10,2));
create stream txn_stream on table transactions append_only = true;
create view v_charges as select txn_id, amount from txn_stream where kind = 'CHARGE';
create view v_refunds as select txn_id, -amount as amount from txn_stream where kind = 'REFUND';
create table charges (txn_id int, amount number(10,2), loaded_at timestamp_ltz default current_timestamp());
create table refunds like charges;
create task load_charges warehouse = etl schedule = '5 minute' when system$stream_has_data('txn_stream') as
insert into charges (txn_id, amount) select * from v_charges;
create task load_refunds warehouse = etl after load_charges as
insert into refunds (txn_id, amount) select * from v_refunds;
