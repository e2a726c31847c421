"""Queries and their clauses, translated for DuckDB."""
