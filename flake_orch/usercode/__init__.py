"""The sandboxed process that loads users' DAGs and definitions."""
