duration: 125m
events:
  - {at: 10m, sql: "INSERT INTO orders VALUES (1, 1)"}
