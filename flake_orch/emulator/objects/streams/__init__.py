"""Streams, CHANGES and Time Travel."""
