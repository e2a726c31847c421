"""Rows in DuckDB: tables as versions, transactions and their locks, and the past."""
