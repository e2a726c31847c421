"""Databases, schemas and parameters, and what the account tells about itself."""
