-- One day's sessions from the click logs. A pause of over 30 minutes starts a new one.
SET spark.sql.shuffle.partitions = 8;

CREATE TEMPORARY VIEW raw_clicks USING json OPTIONS (path '${data}/clicks/');

CREATE TABLE IF NOT EXISTS sessions (
  visitor STRING, started TIMESTAMP, seconds BIGINT, clicks BIGINT, has_bought BOOLEAN, day DATE
) USING parquet PARTITIONED BY (day);

CREATE TEMPORARY VIEW clicks AS
SELECT
  visitor,
  to_timestamp(logged, 'dd/MM/yyyy HH:mm:ss') AS clicked,
  parse_url(url, 'PATH') AS page
FROM raw_clicks
WHERE agent <> "crawler";

WITH paused AS (
  SELECT *, unix_seconds(clicked) - lag(unix_seconds(clicked)) OVER by_time AS pause
  FROM clicks
  WINDOW by_time AS (PARTITION BY visitor ORDER BY clicked)
), numbered AS (
  SELECT *, count_if(pause > 1800) OVER (PARTITION BY visitor ORDER BY clicked) AS visit
  FROM paused
)
INSERT OVERWRITE sessions PARTITION (day = '${day}')
SELECT
  visitor,
  min(clicked) AS started,
  unix_seconds(max(clicked)) - unix_seconds(min(clicked)) AS seconds,
  count(*) AS clicks,
  bool_or(page = '/checkout') AS has_bought
FROM numbered
WHERE to_date(clicked) = '${day}'
GROUP BY visitor, visit;

SELECT visitor, date_format(started, 'HH:mm') AS started, seconds, clicks, has_bought
FROM sessions
ORDER BY 1, 2;
