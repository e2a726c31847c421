{{ config(materialized='table', cluster_by=['customer']) }}
select customer, sum(amount) as total from {{ ref('facts') }} group by 1
