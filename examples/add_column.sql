-- A table gains a column under live views, and a view is replaced under its reader:
--
--     psql postgresql://freshet@127.0.0.1:6543/freshet -f examples/add_column.sql
--
-- Adding the column rewrites nothing, so it takes as long for five million rows as for these.

CREATE TABLE orders (order_id int PRIMARY KEY, amount numeric(10, 2));
INSERT INTO orders SELECT n, n FROM generate_series(1, 100) n;

CREATE MATERIALIZED VIEW revenue AS SELECT count(*) AS orders, sum(amount) AS total FROM orders;
CREATE MATERIALIZED VIEW average AS SELECT round(total / orders, 2) AS amount FROM revenue;

ALTER TABLE orders ADD COLUMN currency text DEFAULT 'USD';
INSERT INTO orders VALUES (101, 40, 'EUR');

-- Old rows read the default that the column was added with, whatever it becomes.
ALTER TABLE orders ALTER COLUMN currency SET DEFAULT 'CAD';
SELECT * FROM orders WHERE order_id >= 100;
--> 100 100.00 USD
--> 101 40.00 EUR

CREATE MATERIALIZED VIEW by_currency AS
SELECT currency, sum(amount) FROM orders GROUP BY currency ORDER BY currency;

UPDATE orders SET currency = DEFAULT WHERE order_id = 1;
SELECT * FROM by_currency;
--> CAD 1.00
--> EUR 40.00
--> USD 5049.00

CREATE OR REPLACE MATERIALIZED VIEW revenue AS
SELECT count(*) AS orders, sum(amount) AS total FROM orders WHERE currency = 'USD';

SELECT * FROM average;
--> 51.00
