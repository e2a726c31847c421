"""Placeholders, Jinja and clients' directives."""
