"""Each kind of object, with its state, its DDL and its SHOW."""
