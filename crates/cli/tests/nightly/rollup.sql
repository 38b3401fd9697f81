-- The month's bookings in euros, by region and account, with totals.
CREATE TEMPORARY VIEW ledger (booked DATE, region STRING, account STRING, currency STRING, amount STRING)
USING csv OPTIONS (path '${data}/ledger.csv', header 'true');

CREATE TEMPORARY VIEW rates (currency STRING, per_euro DECIMAL(10, 4))
USING csv OPTIONS (path '${data}/rates.csv', header 'true');

CACHE TABLE rates;

CREATE TABLE monthly USING parquet AS
WITH in_euros AS (
  SELECT
    region,
    account,
    CAST(amount AS DECIMAL(12, 2)) / per_euro AS euros
  FROM ledger JOIN rates USING (currency)
  WHERE trunc(booked, 'MONTH') = trunc(DATE '${day}', 'MONTH')
)
SELECT
  coalesce(region, 'all') AS region,
  coalesce(account, 'all') AS account,
  CAST(sum(euros) AS DECIMAL(12, 2)) AS euros,
  count(*) AS bookings
FROM in_euros
GROUP BY ROLLUP (region, account);

ANALYZE TABLE monthly COMPUTE STATISTICS;

SELECT * FROM monthly ORDER BY region, account;
