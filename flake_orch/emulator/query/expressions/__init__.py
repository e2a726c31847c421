"""Expressions and calls, translated for DuckDB."""
