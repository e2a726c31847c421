-- lost-changes in INVOICES: a file that lands after the COPY is removed unread.
create file format csv_in type = csv skip_header = 1;
create stage inbox file_format = csv_in;
create table invoices (invoice_no varchar, vendor varchar, amount number(12,2));
create task load_invoices warehouse = etl schedule = '30 minute' as copy into invoices from @inbox/invoices/;
create task tidy_inbox warehouse = etl after load_invoices as remove @inbox/invoices/;
