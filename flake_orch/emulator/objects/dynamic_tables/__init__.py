"""Dynamic tables."""
