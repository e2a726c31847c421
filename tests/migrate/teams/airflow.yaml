duration: 35m
events:
  - {at: 12m, sql: "INSERT INTO orders VALUES (1, 1)"}
  - {at: 22m, sql: "INSERT INTO orders VALUES (2, 1), (3, 1), (4, 4), (5, 5)"}
