-- doubled-changes in SENT_MESSAGES: a failure before the last UPDATE leaves the rows to be sent again.
create table outbox (message_id int, recipient varchar, status varchar default 'NEW');
create table sent_messages (message_id int, recipient varchar, sent_at timestamp_ltz);
create task send warehouse = etl schedule = '2 minute' as
execute immediate $$
begin
  update outbox set status = 'IN_PROGRESS' where status = 'NEW';
  insert into sent_messages select message_id, recipient, current_timestamp() from outbox where status = 'IN_PROGRESS';
  update outbox set status = 'DONE' where status = 'IN_PROGRESS';
end $$;
