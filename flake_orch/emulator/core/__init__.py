"""What every other part of the emulator stands on: the clock, the catalog, jobs, types and errors."""
