USE SCHEMA web.etl;

CREATE TABLE landing (id INT, user_id INT, page STRING);
CREATE TABLE clicks (id INT, page STRING, country STRING);
CREATE STREAM new_clicks ON TABLE landing APPEND_ONLY = TRUE SHOW_INITIAL_ROWS = TRUE;

CREATE TASK move_clicks WAREHOUSE = etl_wh SCHEDULE = '5 MINUTES'
  WHEN SYSTEM$STREAM_HAS_DATA('new_clicks')
AS
  INSERT INTO clicks
    SELECT l.id, l.page, u.country FROM new_clicks l LEFT JOIN crm.sync.users u ON u.id = l.user_id;

ALTER TASK move_clicks RESUME;
