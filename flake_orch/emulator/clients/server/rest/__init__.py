"""Snowflake's REST APIs: statements, tasks and streams."""
