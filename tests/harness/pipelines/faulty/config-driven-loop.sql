-- lost-changes in CONTACTS_US: two rows of the configuration name one stream.
create table contacts (contact_id int, region varchar, phone varchar);
create stream contacts_stream on table contacts append_only = true;
create table contacts_eu (contact_id int, phone varchar);
create table contacts_us like contacts_eu;
create table routes (seq int, stream_name varchar, target varchar, region varchar);
insert into routes values (1, 'contacts_stream', 'contacts_eu', 'EU'), (2, 'contacts_stream', 'contacts_us', 'US');
create procedure run_routes() returns varchar language sql as $$
declare c cursor for select * from routes order by seq;
begin
  for r in c do
    execute immediate 'insert into ' || r.target || ' select contact_id, phone from ' || r.stream_name
      || ' where region = ''' || r.region || '''';
  end for;
  return 'ok';
end $$;
create task routing warehouse = etl schedule = '5 minute' as call run_routes();
