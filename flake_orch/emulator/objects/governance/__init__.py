"""Masking policies, row access policies and tags."""
