"""Commands for an account in service."""
