"""SQL text in, answers out. It knows no files and no account."""
