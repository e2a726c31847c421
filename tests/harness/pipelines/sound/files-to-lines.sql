-- Files are purged by the COPY that loads them, and a stream carries their lines on.
create stage carts_stage file_format = (type = json);
create table raw_carts (doc variant, file varchar);
create stream raw_carts_s on table raw_carts append_only = true;
create table cart_lines (cart_id varchar, line_no int, sku varchar, qty int);
create task ingest warehouse = etl schedule = '10 minute' as
copy into raw_carts from (select $1, metadata$filename from @carts_stage) purge = true on_error = continue;
create task explode warehouse = etl after ingest when system$stream_has_data('raw_carts_s') as
merge into cart_lines t using (
  select doc:cart_id::varchar as cart_id, l.index as line_no, l.value:sku::varchar as sku, l.value:qty::int as qty
  from raw_carts_s, lateral flatten(input => doc:lines) l
  qualify row_number() over (partition by cart_id, line_no order by file desc) = 1
) s on t.cart_id = s.cart_id and t.line_no = s.line_no
when matched then update set sku = s.sku, qty = s.qty
when not matched then insert values (s.cart_id, s.line_no, s.sku, s.qty);
