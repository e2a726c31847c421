"""What a simulation is fed: stand-in objects, rows and files."""
