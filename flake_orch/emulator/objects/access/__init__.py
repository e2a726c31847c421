"""Roles, users and grants."""
