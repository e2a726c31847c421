"""Tokens, splitting, task and stream DDL, Scripting and rendering."""
