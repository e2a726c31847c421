"""Something done to a live account, tried first on the emulator: a deployment, or a stream's recovery."""
