"""Hold what flake-orch assumes against a real account: by experiment, and by its history."""
