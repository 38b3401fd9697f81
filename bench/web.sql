-- Totals.
SELECT count(*) AS n FROM views WHERE campaign_id <> 0;

SELECT sum(campaign_id) AS campaigns, avg(screen_width) AS width, avg(visitor_id) / 1e18 AS visitor FROM views;

SELECT min(seen_on) AS first_day, max(seen_on) AS last_day FROM views;

SELECT count(DISTINCT visitor_id) AS visitors FROM views;

SELECT count(DISTINCT search) AS searches FROM views;

SELECT sum(screen_width + 0) AS s0, sum(screen_width + 1) AS s1, sum(screen_width + 2) AS s2, sum(screen_width + 3) AS s3,
  sum(screen_width + 4) AS s4, sum(screen_width + 5) AS s5, sum(screen_width + 6) AS s6, sum(screen_width + 7) AS s7,
  sum(screen_width + 8) AS s8, sum(screen_width + 9) AS s9, sum(screen_width + 10) AS s10, sum(screen_width + 11) AS s11,
  sum(screen_width + 12) AS s12, sum(screen_width + 13) AS s13, sum(screen_width + 14) AS s14, sum(screen_width + 15) AS s15,
  sum(screen_width + 16) AS s16, sum(screen_width + 17) AS s17, sum(screen_width + 18) AS s18, sum(screen_width + 19) AS s19,
  sum(screen_width + 20) AS s20, sum(screen_width + 21) AS s21, sum(screen_width + 22) AS s22, sum(screen_width + 23) AS s23,
  sum(screen_width + 24) AS s24, sum(screen_width + 25) AS s25, sum(screen_width + 26) AS s26, sum(screen_width + 27) AS s27,
  sum(screen_width + 28) AS s28, sum(screen_width + 29) AS s29, sum(screen_width + 30) AS s30, sum(screen_width + 31) AS s31,
  sum(screen_width + 32) AS s32, sum(screen_width + 33) AS s33, sum(screen_width + 34) AS s34, sum(screen_width + 35) AS s35,
  sum(screen_width + 36) AS s36, sum(screen_width + 37) AS s37, sum(screen_width + 38) AS s38, sum(screen_width + 39) AS s39
FROM views;

-- Audiences.
SELECT region_id, count(DISTINCT visitor_id) AS visitors FROM views GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT site_id, count(*) AS n, avg(load_millis) AS millis, count(DISTINCT visitor_id) AS visitors
FROM views GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT device, engine_id, count(DISTINCT visitor_id) AS visitors FROM views WHERE device <> ''
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10;

SELECT visitor_id, count(*) AS n FROM views GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT visitor_id, minute(seen_at) AS minute, search, count(*) AS n FROM views GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT 10;

SELECT view_id, client_ip, count(*) AS n, sum(is_refresh) AS refreshes, avg(screen_width) AS width
FROM views GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 10;

SELECT client_ip, client_ip % 256 AS host, client_ip - client_ip % 256 AS network, count(*) AS n
FROM views GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1 LIMIT 10;

-- Searches.
SELECT search, count(*) AS n FROM views WHERE search <> '' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT engine_id, search, count(DISTINCT visitor_id) AS visitors FROM views WHERE search <> ''
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10;

SELECT search FROM views WHERE search <> '' ORDER BY seen_at, search LIMIT 10;

-- Pages.
SELECT url, count(*) AS n FROM views GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT count(*) AS n FROM views WHERE url LIKE '%tom%';

SELECT search, min(url) AS url, min(title) AS title, count(*) AS n FROM views
WHERE title LIKE '%ab%' AND url NOT LIKE '%.com/a%' AND search <> '' GROUP BY 1 ORDER BY 4 DESC, 1 LIMIT 10;

SELECT site_id, avg(length(url)) AS length, count(*) AS n FROM views GROUP BY 1 HAVING count(*) > 10000 ORDER BY 2 DESC LIMIT 10;

SELECT regexp_extract(referrer, '^https?://(?:www[.])?([^/]+)/', 1) AS host, avg(length(referrer)) AS length, min(referrer) AS page
FROM views WHERE referrer <> '' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT count(*) AS n, count(DISTINCT a.visitor_id) AS visitors
FROM views a JOIN (SELECT DISTINCT referrer FROM views WHERE engine_id = 20) b ON a.url = b.referrer;

-- One site's dashboard.
SELECT title, count(*) AS n FROM views
WHERE site_id = 2 AND seen_on BETWEEN DATE '2025-06-05' AND DATE '2025-06-20' AND is_refresh = 0 AND flag_3 = 0
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT CASE WHEN engine_id = 0 AND campaign_id = 0 THEN referrer ELSE '' END AS source, url, count(*) AS n FROM views
WHERE site_id = 1 AND is_refresh = 0 GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10 OFFSET 1000;

SELECT CAST(date_trunc('minute', seen_at) AS STRING) AS minute, count(*) AS n FROM views
WHERE site_id = 1 AND seen_on = DATE '2025-06-14' GROUP BY 1 ORDER BY 1 LIMIT 10 OFFSET 100;

SELECT label_1, label_2, avg(measure_2) AS a, max(measure_9) AS b, sum(flag_7) AS c FROM views
GROUP BY 1, 2 ORDER BY 5 DESC, 1, 2 LIMIT 10;

-- Single views.
SELECT view_id, url FROM views WHERE client_ip = 1021000 ORDER BY 1;

SELECT * FROM views WHERE url LIKE '%tom%' ORDER BY seen_at, view_id LIMIT 10;

SELECT * FROM views ORDER BY load_millis DESC, view_id LIMIT 10;
