"""Commands that move a pipeline between schedulers."""
