"""Commands that read and check files, with no account."""
