"""The aggregate and window functions."""
