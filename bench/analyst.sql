-- What is in the table.
SELECT count(*) AS n, min(placed_at) < max(placed_at) AS has_span, min(price) AS least, max(price) AS most FROM orders;

SELECT count(*) - count(discount) AS no_discount, count(*) - count(note) AS no_note,
  count(DISTINCT customer_id) AS buyers, count(DISTINCT product_id) AS goods
FROM orders;

-- Cleaning.
SELECT lower(trim(status)) AS state, count(*) AS n FROM orders GROUP BY 1 ORDER BY 1;

SELECT channel, sum(CAST(replace(fee_text, '$', '') AS DECIMAL(6, 2))) AS fees FROM orders GROUP BY 1 ORDER BY 1;

SELECT channel, avg(unix_timestamp(shipped_text, 'dd/MM/yyyy HH:mm') - unix_timestamp(placed_at)) AS wait
FROM orders GROUP BY 1 ORDER BY 1
-- In DuckDB:
SELECT channel, avg(epoch(strptime(shipped_text, '%d/%m/%Y %H:%M')) - epoch(placed_at)) FROM orders GROUP BY 1 ORDER BY 1;

SELECT split_part(email, '@', 2) AS domain, count(*) AS n FROM customers GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT count(*) AS n, max(length(regexp_replace(note, '[aeiou]+', ''))) AS longest FROM orders WHERE note LIKE '%ab%'
-- In DuckDB:
SELECT count(*), max(length(regexp_replace(note, '[aeiou]+', '', 'g'))) FROM orders WHERE note LIKE '%ab%';

SELECT count(*) AS n, sum(price) AS total FROM (
  SELECT price, row_number() OVER (PARTITION BY customer_id, product_id ORDER BY placed_at DESC, order_id) AS place FROM orders
) AS ranked WHERE place = 1;

SELECT count(*) AS repeated FROM (SELECT note FROM orders WHERE note IS NOT NULL GROUP BY note HAVING count(*) > 1) AS notes;

SELECT count(*) AS n FROM customers c WHERE NOT EXISTS (
  SELECT 1 FROM orders o WHERE o.customer_id = c.customer_id AND o.channel = 'phone'
);

-- Reports by time.
SELECT CAST(date_trunc('month', placed_at) AS DATE) AS month, sum(quantity * price * (1 - coalesce(discount, 0))) AS revenue
FROM orders GROUP BY 1 ORDER BY 1;

SELECT date_format(placed_at, 'yyyy-MM') AS month, channel, count(*) AS n FROM orders GROUP BY 1, 2 ORDER BY 1, 2
-- In DuckDB:
SELECT strftime(placed_at, '%Y-%m'), channel, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 2;

SELECT year(placed_at) AS year, hour(placed_at) AS hour, round(avg(weight), 2) AS weight FROM orders GROUP BY 1, 2 ORDER BY 1, 2;

SELECT day, avg(revenue) OVER (ORDER BY day ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS weekly
FROM (SELECT CAST(placed_at AS DATE) AS day, sum(price) AS revenue FROM orders GROUP BY 1) AS days ORDER BY day;

SELECT cohort, count(*) AS n FROM (SELECT year(min(placed_at)) * 100 + month(min(placed_at)) AS cohort FROM orders GROUP BY customer_id) AS firsts
GROUP BY 1 ORDER BY 1;

-- Reports by customer and product.
SELECT country, segment, count(*) AS n, sum(price) AS total FROM orders JOIN customers USING (customer_id)
GROUP BY 1, 2 ORDER BY 4 DESC LIMIT 20;

SELECT category, round(sum((price - cost) * quantity) / sum(price * quantity), 4) AS margin
FROM orders JOIN products USING (product_id) GROUP BY 1 ORDER BY 1;

SELECT email, sum(price) AS spent FROM orders JOIN customers USING (customer_id) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT channel, status, quantity, sum(price) AS total FROM orders GROUP BY CUBE(channel, status, quantity) ORDER BY 1, 2, 3;

SELECT category, country, count(*) AS n FROM orders JOIN products USING (product_id) JOIN customers USING (customer_id)
GROUP BY ROLLUP(category, country) ORDER BY 3 DESC, 1, 2 LIMIT 20;

SELECT quantity, sum(CASE WHEN channel = 'web' THEN price ELSE 0 END) AS web, sum(CASE WHEN channel = 'app' THEN price ELSE 0 END) AS app,
  count(*) FILTER (WHERE discount > 0.1) AS discounted
FROM orders GROUP BY 1 ORDER BY 1;

SELECT channel, median(weight) AS middle, percentile(weight, 0.95) AS high FROM orders GROUP BY 1 ORDER BY 1
-- In DuckDB:
SELECT channel, median(weight), quantile_cont(weight, 0.95) FROM orders GROUP BY 1 ORDER BY 1;

SELECT latest, count(*) AS n FROM (SELECT max_by(channel, order_id) AS latest FROM orders GROUP BY customer_id) AS latest GROUP BY 1 ORDER BY 1;

SELECT floor(weight / 10) AS bucket, count(*) AS n, stddev(price) AS spread, corr(price, weight) AS link FROM orders GROUP BY 1 ORDER BY 1;

SELECT sum(tariff) AS total FROM orders JOIN tariffs ON weight >= lightest AND weight < heaviest;

-- Windows over every order.
SELECT max(share) AS largest FROM (SELECT weight / sum(weight) OVER (PARTITION BY customer_id) AS share FROM orders) AS shares;

SELECT avg(gap) AS gap FROM (SELECT order_id - lag(order_id) OVER (PARTITION BY customer_id ORDER BY order_id) AS gap FROM orders) AS gaps;

SELECT max(recent) AS highest FROM (
  SELECT avg(weight) OVER (PARTITION BY product_id ORDER BY order_id ROWS BETWEEN 19 PRECEDING AND CURRENT ROW) AS recent FROM orders
) AS averages;

-- Nested values.
SELECT address.city AS city, count(*) AS n FROM orders GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT tag, count(*) AS n FROM (SELECT explode(split(tags, ',')) AS tag FROM orders) AS tagged GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
-- In DuckDB:
SELECT tag, count(*) FROM (SELECT unnest(string_split(tags, ',')) AS tag FROM orders) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

SELECT get_json_object(details, '$.device') AS device, sum(CAST(get_json_object(details, '$.clicks') AS INT)) AS clicks
FROM orders GROUP BY 1 ORDER BY 1
-- In DuckDB:
SELECT details ->> '$.device', sum((details ->> '$.clicks')::INT) FROM orders GROUP BY 1 ORDER BY 1;

SELECT sum(size(filter(ratings, rating -> rating >= 4))) AS good, sum(array_max(ratings)) AS best FROM orders
-- In DuckDB:
SELECT sum(len(list_filter(ratings, lambda rating: rating >= 4))), sum(list_max(ratings)) FROM orders;

-- Looking things up.
SELECT order_id, customer_id, price, status, tags, note, details FROM orders ORDER BY weight DESC, order_id LIMIT 20;

SELECT order_id, price, note, details FROM orders WHERE customer_id = 4242 ORDER BY 1;

SELECT count(*) AS n, sum(price) AS total FROM orders
WHERE placed_at BETWEEN TIMESTAMP '2023-03-01 00:00:00' AND TIMESTAMP '2023-03-08 00:00:00' AND channel IN ('store', 'phone');
