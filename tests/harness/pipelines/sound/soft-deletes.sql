-- A replica that flags deleted rows, and a purge of those flagged long ago.
create table employees (emp_id int primary key, dept varchar, salary number(10,2));
create stream employees_s on table employees show_initial_rows = true;
create table employees_replica (emp_id int, dept varchar, salary number(10,2), is_deleted boolean, changed_at timestamp_ltz);
create task replicate warehouse = etl schedule = '5 minute' when system$stream_has_data('employees_s') as
merge into employees_replica t using (
  select * from employees_s qualify row_number() over (partition by emp_id order by metadata$action desc) = 1
) s on t.emp_id = s.emp_id
when matched and s.metadata$action = 'DELETE' then update set is_deleted = true, changed_at = current_timestamp()
when matched then update set dept = s.dept, salary = s.salary, is_deleted = false, changed_at = current_timestamp()
when not matched and s.metadata$action = 'INSERT' then insert values (s.emp_id, s.dept, s.salary, false, current_timestamp());
create task purge warehouse = etl schedule = 'USING CRON 0 4 * * SUN UTC' as
delete from employees_replica where is_deleted and changed_at < dateadd(day, -90, current_timestamp());
