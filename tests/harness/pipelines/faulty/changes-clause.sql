-- lost-changes in PRICE_LOG: what commits between the read and the bookmark falls in no interval.
create table prices (item varchar, price number(8,2)) change_tracking = true;
create table price_log (item varchar, price number(8,2));
create table bookmark as select current_timestamp() as read_until;
create task log_prices warehouse = etl schedule = '10 minute' as
declare since timestamp_ltz default (select read_until from bookmark);
begin
  insert into price_log select item, price from prices changes (information => append_only) at (timestamp => :since);
  update bookmark set read_until = current_timestamp();
end;
