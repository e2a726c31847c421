INSERT INTO {{ params.t }} SELECT 'file {{ ds }} {{ next_ds }}'
