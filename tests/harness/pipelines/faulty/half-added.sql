-- lost-changes in CITY_TOTALS: the count is added, but the revenue is overwritten.
CREATE TABLE rides (ride_id INT, city STRING, fare NUMBER(8,2));
CREATE STREAM rides_s ON TABLE rides APPEND_ONLY=TRUE;
CREATE TABLE city_totals (city STRING, rides INT, revenue NUMBER(12,2));
CREATE TASK agg WAREHOUSE=w SCHEDULE='10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('rides_s') AS
MERGE INTO city_totals t USING (SELECT city, COUNT(*) rides, SUM(fare) revenue FROM rides_s GROUP BY 1) s ON t.city=s.city
WHEN MATCHED THEN UPDATE SET rides=t.rides+s.rides, revenue=s.revenue WHEN NOT MATCHED THEN INSERT VALUES (s.city,s.rides,s.revenue);
