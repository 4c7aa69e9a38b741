-- What any release computes alike from the same statements.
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
CREATE FUNCTION doubled(n numeric) RETURNS numeric RETURN n * 2;
CREATE FUNCTION larger(a int, b int) RETURNS int STRICT LANGUAGE rhai AS 'max(a, b)';
CREATE AGGREGATE largest_of(int) (SFUNC = larger, STYPE = int);
CREATE MATERIALIZED VIEW shares AS SELECT id, doubled(amount) / sum(amount) OVER w AS share, max(amount) OVER w
    FROM orders WINDOW w AS (PARTITION BY customer);
CREATE MATERIALIZED VIEW folded AS SELECT customer, largest_of(id), top_k(amount, 2) FROM orders GROUP BY customer;
CREATE MATERIALIZED VIEW latest AS SELECT customer, amount FROM deduplicate(orders, instance => customer, value => amount);
CREATE MATERIALIZED VIEW joined AS SELECT id FROM customers WHERE joined < now();
CREATE TABLE events (k int, at timestamp, v vector(2), WATERMARK FOR at AS at - interval '5 s');
CREATE INDEX ON events USING hnsw (v vector_l2_ops);
CREATE MATERIALIZED VIEW closed AS SELECT window_start, count(*) FROM TUMBLE(events, at, '10 s') GROUP BY 1 EMIT ON WINDOW CLOSE;
CREATE MATERIALIZED VIEW visits AS SELECT k, window_start, window_end, count(*) FROM SESSION(events, at, '4 s', k) GROUP BY 1, 2, 3;
INSERT INTO events SELECT g % 2, timestamp '2020-01-01' + g * g * interval '0.2 s', ARRAY[g, 1]::vector FROM generate_series(1, 15) g;
CREATE TABLE long_enough_for_a_segment AS SELECT g, repeat('.', 1000) FROM generate_series(1, 70) g;
SET TIME ZONE 'Europe/Berlin';
CREATE TABLE zoned (id serial PRIMARY KEY, at timestamptz DEFAULT '2020-01-01 12:00', twice int GENERATED ALWAYS AS (id * 2) STORED,
    CHECK (at BETWEEN '2020-01-01 12:00' AND '2020-07-01 12:00'));
RESET timezone;
CREATE VIEW catalogued AS SELECT table_name FROM information_schema.tables WHERE table_name = 'zoned';
CREATE TABLE lots (name text PRIMARY KEY);
INSERT INTO lots VALUES ('lot4711');
CREATE MATERIALIZED VIEW matched AS SELECT name, regexp_match(name, '(.*?)(\d+)') FROM lots;
CREATE UNIQUE INDEX ON totals (country);
CHECKPOINT;
INSERT INTO orders (customer, amount, currency) VALUES (3, 7, 'EUR');
CREATE MATERIALIZED VIEW above AS SELECT id FROM orders WHERE amount > (SELECT avg(amount) FROM orders);
CREATE OR REPLACE MATERIALIZED VIEW largest AS SELECT id, amount FROM orders ORDER BY amount DESC LIMIT 4;
CREATE INDEX ON orders (amount);
ALTER TABLE orders ALTER weight TYPE numeric CASCADE;
ALTER TABLE lots RENAME TO batches;
GRANT SELECT ON latest TO reader;
DROP MATERIALIZED VIEW above;
CREATE MATERIALIZED VIEW above AS SELECT id FROM orders WHERE amount > (SELECT avg(amount) FROM orders);
INSERT INTO batches VALUES ('box12');
