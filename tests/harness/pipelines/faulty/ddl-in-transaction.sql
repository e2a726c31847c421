-- lost-changes in TICKET_EVENTS: the CREATE commits the transaction, so the last INSERT stands alone.
create table tickets (ticket_id int, status varchar, agent varchar);
create stream tickets_cdc on table tickets;
create table open_tickets (ticket_id int, status varchar, agent varchar);
create table ticket_events (ticket_id int, status varchar, action varchar, seen_at timestamp_ltz);
create task sync_tickets warehouse = etl schedule = '5 minute' when system$stream_has_data('tickets_cdc') as
begin
  begin transaction;
  merge into open_tickets t using (select * from tickets_cdc where metadata$action = 'INSERT') s
    on t.ticket_id = s.ticket_id
    when matched then update set status = s.status, agent = s.agent
    when not matched then insert values (s.ticket_id, s.status, s.agent);
  create or replace temporary table tmp_events as select ticket_id, status, metadata$action as action from tickets_cdc;
  insert into ticket_events select *, current_timestamp() from tmp_events;
  commit;
end;
