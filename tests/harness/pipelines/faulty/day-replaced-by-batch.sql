-- lost-changes in TRIPS: a day is deleted whole, but only its newest rows are put back.
create table raw_trips (trip_id int primary key, trip_date date, fare number(8,2));
create stream raw_trips_s on table raw_trips append_only = true;
create table trips (trip_id int, trip_date date, fare number(8,2));
create task load_trips warehouse = etl schedule = '30 minute' when system$stream_has_data('raw_trips_s') as
begin
  begin transaction;
  delete from trips where trip_date in (select distinct trip_date from raw_trips_s);
  insert into trips select trip_id, trip_date, fare from raw_trips_s;
  commit;
end;
