{{ config(materialized='incremental', unique_key='id', on_schema_change='append_new_columns') }}
select * from {{ ref('staged') }}
{% if is_incremental() %} where ordered_on > (select max(ordered_on) from {{ this }}) {% endif %}
