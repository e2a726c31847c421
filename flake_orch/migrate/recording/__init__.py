"""A Python step as the SQL that it sends, whichever statements fail and whatever they return."""
