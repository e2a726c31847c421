-- lost-changes in LEDGER: rows claimed by a run that then fails are never claimed again.
create table payment_queue (payment_id int, amount number(12,2), batch_id varchar);
create table ledger (payment_id int, amount number(12,2), batch_id varchar);
create procedure post_payments() returns string language javascript as $$
  var rs = snowflake.execute({sqlText: "select uuid_string()"});
  rs.next();
  var batch = rs.getColumnValue(1);
  try {
    snowflake.execute({sqlText: "update payment_queue set batch_id = ? where batch_id is null", binds: [batch]});
    snowflake.execute({sqlText: "insert into ledger select payment_id, amount, batch_id from payment_queue where batch_id = ?", binds: [batch]});
  } catch (err) {
    return "Failed: " + err.message;
  }
  return "Succeeded";
$$;
create task post warehouse = etl schedule = '10 minute' as call post_payments();
