"""Commands that deploy to an account."""
