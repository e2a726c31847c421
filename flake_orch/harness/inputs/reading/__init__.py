"""What a pipeline's SQL asks of the rows that it is fed, read from its trees."""
