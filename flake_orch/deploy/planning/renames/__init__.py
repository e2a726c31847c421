"""What has left the files, and what takes over from it."""
