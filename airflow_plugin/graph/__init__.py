"""A task graph as a DAG or a task group."""
