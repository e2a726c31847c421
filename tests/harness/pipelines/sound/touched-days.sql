-- The stream only says which days to compute again, from the table itself.
create table bookings (booking_id int primary key, stay_date date, price number(10,2));
create stream bookings_s on table bookings;
create table daily_bookings (stay_date date, bookings int, revenue number(14,2));
create task refresh_days warehouse = etl schedule = '15 minute' when system$stream_has_data('bookings_s') as
begin
  begin transaction;
  delete from daily_bookings where stay_date in (select stay_date from bookings_s);
  insert into daily_bookings select stay_date, count(*), sum(price) from bookings
    where stay_date in (select stay_date from bookings_s) group by stay_date;
  commit;
exception when other then rollback; raise;
end;
