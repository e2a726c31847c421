"""A DAG or job as an importer reads it, and its conversion to a task graph."""
