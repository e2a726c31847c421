"""Reading, generating and exploring scenarios."""
