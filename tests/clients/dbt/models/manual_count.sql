{{ config(materialized='dynamic_table', snowflake_warehouse='wh') }}
select count(*) as n from {{ ref('facts') }}
