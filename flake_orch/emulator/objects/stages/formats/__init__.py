"""File formats, and the readers of each."""
