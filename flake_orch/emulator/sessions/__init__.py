"""Sessions, the engine in which they take turns, and the way from a statement's text to its handler."""
