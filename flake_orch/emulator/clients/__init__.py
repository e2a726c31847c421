"""The ways in: a connection in this process, and the real connector over HTTP."""
