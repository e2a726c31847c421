{{ config(materialized='dynamic_table', target_lag='5 minutes', snowflake_warehouse='wh') }}
select customer, sum(amount) as total from {{ ref('facts') }} group by 1
