USE SCHEMA web.etl;

CREATE TABLE landing (id INT, user_id INT, page STRING);
CREATE TABLE clicks (id INT, page STRING, country STRING);

CREATE TASK move_clicks WAREHOUSE = etl_wh SCHEDULE = '5 MINUTES' AS
BEGIN
  INSERT INTO clicks
    SELECT l.id, l.page, u.country FROM landing l LEFT JOIN crm.sync.users u ON u.id = l.user_id;
  TRUNCATE TABLE landing;
END;

ALTER TASK move_clicks RESUME;
