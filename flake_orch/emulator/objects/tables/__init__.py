"""Tables and sequences: their DDL, and the DML that writes them."""
