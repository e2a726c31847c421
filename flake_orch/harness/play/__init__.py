"""One scenario on one backend."""
