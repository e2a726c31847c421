-- lost-changes in FCT_SHIPMENTS: the mark is set to the time after the load, not before it.
create table raw_shipments (shipment_id number, carrier varchar, weight_kg number(9,2),
  _loaded_at timestamp_ltz default current_timestamp());
create table fct_shipments (shipment_id number, carrier varchar, weight_kg number(9,2), dw_updated_at timestamp_ltz);
create table etl_control (job_name varchar, last_success timestamp_ltz);
insert into etl_control values ('shipments', '2000-01-01');

create procedure load_shipments() returns varchar language sql as $$
declare since timestamp_ltz;
begin
  select last_success into :since from etl_control where job_name = 'shipments';
  merge into fct_shipments t
  using (select * from raw_shipments where _loaded_at > :since
         qualify row_number() over (partition by shipment_id order by _loaded_at desc) = 1) s
  on t.shipment_id = s.shipment_id
  when matched then update set carrier = s.carrier, weight_kg = s.weight_kg, dw_updated_at = current_timestamp()
  when not matched then insert values (s.shipment_id, s.carrier, s.weight_kg, current_timestamp());
  update etl_control set last_success = current_timestamp() where job_name = 'shipments';
  return 'done';
end $$;
create task shipments warehouse = etl schedule = '15 minute' as call load_shipments();
