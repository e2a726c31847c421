"""What the statements of all kinds of object share."""
