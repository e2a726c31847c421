-- Every row is copied each day, on purpose.
create table stock (sku varchar, on_hand int);
create table stock_history (snapshot_date date, sku varchar, on_hand int);
create table stock_audit (sku varchar, on_hand int, captured_at timestamp_ltz default current_timestamp());
create task snapshot warehouse = etl schedule = 'USING CRON 55 23 * * * UTC' as
begin
  delete from stock_history where snapshot_date = current_date;
  insert into stock_history select current_date, sku, on_hand from stock;
end;
create task capture warehouse = etl schedule = '60 minute' as
insert into stock_audit (sku, on_hand) select sku, on_hand from stock where on_hand < 10;
