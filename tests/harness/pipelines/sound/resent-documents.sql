-- An invoice is always sent whole, so its new lines replace the old, and its total with them.
create table raw_lines (invoice_no varchar, line_no int, amount number(10,2), primary key (invoice_no, line_no));
create stream raw_lines_s on table raw_lines append_only = true;
create table invoice_lines like raw_lines;
create table invoice_totals (invoice_no varchar, total number(12,2));
create task load_lines warehouse = etl schedule = '15 minute' when system$stream_has_data('raw_lines_s') as
begin
  begin transaction;
  delete from invoice_lines where invoice_no in (select invoice_no from raw_lines_s);
  insert into invoice_lines select invoice_no, line_no, amount from raw_lines_s;
  commit;
end;
create task total warehouse = etl after load_lines as
merge into invoice_totals t using (select invoice_no, sum(amount) as total from invoice_lines group by 1) s
on t.invoice_no = s.invoice_no
when matched then update set total = s.total when not matched then insert values (s.invoice_no, s.total);
