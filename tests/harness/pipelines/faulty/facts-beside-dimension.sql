-- race in FACT_SALES: a sale whose product is not loaded yet misses the join, and the stream moves on.
create table src_product (sku varchar primary key, name varchar);
create table src_sale (sale_id int, sku varchar, qty int);
create stream product_changes on table src_product;
create stream sale_changes on table src_sale append_only = true;
create table dim_product (product_key int autoincrement, sku varchar, name varchar);
create table fact_sales (sale_id int, product_key int, qty int);
create task nightly warehouse = etl schedule = 'USING CRON 0 2 * * * UTC' as select 1;
create task dim_load warehouse = etl after nightly as
merge into dim_product d using (select * from product_changes where metadata$action = 'INSERT') p on d.sku = p.sku
when matched then update set name = p.name when not matched then insert (sku, name) values (p.sku, p.name);
create task fact_load warehouse = etl after nightly as
insert into fact_sales select s.sale_id, d.product_key, s.qty from sale_changes s join dim_product d on d.sku = s.sku;
