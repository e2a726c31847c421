-- doubled-changes in WALLETS: a failure after the balance is raised leaves the top-up to be applied again.
create table top_ups (top_up_id int, wallet_id int, amount number(10,2), applied boolean default false);
create table wallets (wallet_id int, balance number(12,2));
create task apply_top_ups warehouse = etl schedule = '5 minute' task_auto_retry_attempts = 2 as
begin
  create or replace temporary table todo as select * from top_ups where not applied;
  merge into wallets w using (select wallet_id, sum(amount) as amount from todo group by 1) t on w.wallet_id = t.wallet_id
    when matched then update set balance = w.balance + t.amount
    when not matched then insert values (t.wallet_id, t.amount);
  update top_ups set applied = true where top_up_id in (select top_up_id from todo);
end;
