"""JavaScript and Python bodies, which run in child processes."""
