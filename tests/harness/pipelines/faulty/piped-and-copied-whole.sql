-- doubled-changes in SURVEY_ANSWERS: the pipe's table is never emptied, and every run copies all of it.
create stage surveys url = 's3://example-bucket/surveys/' file_format = (type = json);
create table raw_surveys (doc variant);
create pipe surveys_pipe auto_ingest = true as copy into raw_surveys from @surveys;
create table survey_answers (row_id int autoincrement, respondent varchar, score int, inserted_at timestamp_ntz default current_timestamp());
create task parse_surveys warehouse = etl schedule = '60 minute' as
insert into survey_answers (respondent, score) select doc:respondent::varchar, doc:score::int from raw_surveys;
