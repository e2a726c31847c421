-- lost-changes in STORE_REVENUE: each batch's sum replaces the total, where it should be added.
create table receipts (receipt_id int primary key, store_id int, amount number(10,2));
create stream new_receipts on table receipts append_only = true;
create table store_revenue (store_id int, revenue number(14,2), receipts int);
create task roll_up warehouse = etl schedule = '5 minute' when system$stream_has_data('new_receipts') as
merge into store_revenue t
using (select store_id, sum(amount) as revenue, count(*) as receipts from new_receipts group by store_id) s
on t.store_id = s.store_id
when matched then update set t.revenue = s.revenue, t.receipts = s.receipts
when not matched then insert values (s.store_id, s.revenue, s.receipts);
