INSERT INTO log VALUES ('from the root')
