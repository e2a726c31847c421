CREATE DATABASE lab; CREATE SCHEMA s;
CREATE TABLE log (text STRING); CREATE TABLE orders (id INT, amount INT); CREATE TABLE mart (id INT, amount INT);
CREATE TABLE audit (step STRING, status STRING, n INT, message STRING);
CREATE STREAM orders_stream ON TABLE orders;
