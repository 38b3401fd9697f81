-- The history of each customer, as a slowly changing dimension of type 2.
CREATE TEMPORARY VIEW history (id INT, name STRING, city STRING, valid_from DATE, valid_to DATE)
USING csv OPTIONS (path '${data}/history.csv', header 'true');

CREATE TEMPORARY VIEW export (id STRING, name STRING, city STRING)
USING csv OPTIONS (path '${data}/customers.csv', header 'true');

CREATE TEMPORARY VIEW changes AS
SELECT e.id, e.name, e.city
FROM (SELECT CAST(id AS INT) AS id, trim(name) AS name, city FROM export) e
LEFT JOIN history h ON h.id = e.id AND h.valid_to IS NULL
WHERE h.id IS NULL OR NOT (h.name <=> e.name AND h.city <=> e.city);

CREATE TABLE customers (id INT, name STRING, city STRING, valid_from DATE, valid_to DATE) USING parquet;

INSERT INTO customers
SELECT
  h.id,
  h.name,
  h.city,
  h.valid_from,
  CASE WHEN h.valid_to IS NULL AND c.id IS NOT NULL THEN date_sub(DATE '${day}', 1) ELSE h.valid_to END
FROM history h LEFT JOIN changes c ON c.id = h.id;

INSERT INTO customers
SELECT id, name, city, DATE '${day}', NULL FROM changes;

SELECT * FROM customers ORDER BY id, valid_from;
