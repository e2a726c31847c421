-- doubled-changes in DIM_PRODUCT: the load time is no part of the declared key, so this is no snapshot.
CREATE TABLE products (product_id INT, name STRING);
CREATE TABLE dim_product (product_id INT PRIMARY KEY, name STRING, loaded_at TIMESTAMP_LTZ);
CREATE TASK load WAREHOUSE=w SCHEDULE='60 MINUTE' AS INSERT INTO dim_product SELECT product_id, name, CURRENT_TIMESTAMP() FROM products;
