"""The values of those data types that Python has no class for."""
