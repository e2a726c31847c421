"""Stored procedures and users' functions."""
