-- The folder `1` holds these statements, a commit each, after a kill: so a checkpoint and a log.
CREATE TYPE tier AS ENUM ('basic', 'gold');
CREATE TABLE customers (id int PRIMARY KEY, country varchar(2), tier tier DEFAULT 'basic', parent int,
    tags text[], extra jsonb, joined timestamptz, CHECK (id > 0));
CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY, customer int REFERENCES customers ON DELETE CASCADE,
    amount numeric(10, 2), weight float8, gone text) WITH (retain_history = '1000 years');
CREATE UNIQUE INDEX ON customers (lower(country), id) WHERE tier = 'gold';
INSERT INTO customers VALUES (1, 'US', 'gold', NULL, '{a,b}', '{"k": [1]}', '2020-02-03 04:05Z'),
    (2, 'CA', 'basic', 1, NULL, NULL, NULL), (3, 'US', 'basic', 2, '{}', '2', 'infinity');
INSERT INTO orders (customer, amount, weight) SELECT g % 3 + 1, g * 1.25, g / 8.0 FROM generate_series(1, 12) g;
CREATE MATERIALIZED VIEW totals AS SELECT country, count(DISTINCT customer) AS customers, sum(amount), avg(weight),
    max(amount), string_agg(o.id::text, ',' ORDER BY o.id)
    FROM customers c LEFT JOIN orders o ON customer = c.id GROUP BY country;
CREATE MATERIALIZED VIEW largest AS SELECT id, amount FROM orders ORDER BY amount DESC LIMIT 3;
CREATE MATERIALIZED VIEW running AS SELECT id, sum(amount) OVER (PARTITION BY customer ORDER BY id) FROM orders;
CREATE MATERIALIZED VIEW near AS SELECT a.id, count(*) FROM orders a
    JOIN orders b ON b.amount BETWEEN a.amount - 2 AND a.amount + 2 GROUP BY a.id;
CREATE MATERIALIZED VIEW lineage AS WITH RECURSIVE up AS (SELECT id, parent FROM customers
    UNION SELECT up.id, c.parent FROM up JOIN customers c ON c.id = up.parent) TABLE up;
CREATE VIEW plain AS SELECT country, sum FROM totals;
CREATE ROLE reader;
GRANT SELECT ON totals TO reader;
ALTER TABLE orders ADD currency text DEFAULT 'USD', DROP gone;
CHECKPOINT;
INSERT INTO orders (customer, amount, currency) VALUES (3, 7, 'EUR');
CREATE MATERIALIZED VIEW above AS SELECT id FROM orders WHERE amount > (SELECT avg(amount) FROM orders);
CREATE OR REPLACE MATERIALIZED VIEW largest AS SELECT id, amount FROM orders ORDER BY amount DESC LIMIT 4;
