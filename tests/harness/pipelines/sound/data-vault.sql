-- A hub and its satellite, from a view of one stream, in one transaction.
create table stg_supplier (supplier_no varchar, name varchar, city varchar, ldts timestamp_ltz default current_timestamp());
create stream stg_supplier_strm on table stg_supplier append_only = true;
create view supplier_outbound as
select sha1_binary(upper(trim(supplier_no))) as hk, sha1_binary(name || '^' || city) as hashdiff, supplier_no, name, city, ldts
from stg_supplier_strm;
create table hub_supplier (hk binary, supplier_no varchar, ldts timestamp_ltz);
create table sat_supplier (hk binary, ldts timestamp_ltz, hashdiff binary, name varchar, city varchar);
create task load_vault warehouse = etl schedule = '1 minute' when system$stream_has_data('stg_supplier_strm') as
begin
  begin transaction;
  insert into hub_supplier select hk, supplier_no, min(ldts) from supplier_outbound o
    where not exists (select 1 from hub_supplier h where h.hk = o.hk) group by 1, 2;
  insert into sat_supplier select distinct hk, ldts, hashdiff, name, city from supplier_outbound o
    where not exists (select 1 from sat_supplier s where s.hk = o.hk and s.hashdiff = o.hashdiff);
  commit;
end;
