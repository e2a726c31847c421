"""What a scenario does to a play: its events, its fault points and its expectations."""
