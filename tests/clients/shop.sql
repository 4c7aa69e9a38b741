SET client_min_messages = warning;
DROP SCHEMA IF EXISTS shop CASCADE;
CREATE SCHEMA shop;
CREATE TYPE shop.tier AS ENUM ('basic', 'gold');
CREATE TABLE shop.customers (id serial PRIMARY KEY, name text NOT NULL UNIQUE, tier shop.tier DEFAULT 'basic');
CREATE TABLE shop.orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer int REFERENCES shop.customers ON DELETE CASCADE,
    amount numeric(8, 2) CHECK (amount > 0)
) WITH (retain_history = '1 hour');
CREATE MATERIALIZED VIEW shop.spent AS
SELECT name, sum(amount) AS total FROM shop.customers c JOIN shop.orders ON customer = c.id GROUP BY name;
CREATE UNLOGGED TABLE shop.visits (id serial, page text NOT NULL, day date, UNIQUE (page) INCLUDE (day) WITH (fillfactor = 80))
WITH (autovacuum_enabled = false, toast.vacuum_truncate = off);
CREATE INDEX ON shop.visits (page COLLATE "C" text_pattern_ops, (id + 1));
CREATE INDEX ON shop.visits USING brin (day) WITH (pages_per_range = 8);
CREATE STATISTICS shop.pairs (mcv) ON page, day FROM shop.visits;
ALTER INDEX shop.visits_page_expr_idx ALTER 2 SET STATISTICS 30;
ALTER TABLE shop.visits ALTER page SET STATISTICS 500, ALTER page SET STORAGE EXTERNAL, ALTER page SET COMPRESSION lz4,
    ALTER day SET (n_distinct = 7), CLUSTER ON visits_page_day_key, REPLICA IDENTITY FULL;
COMMENT ON MATERIALIZED VIEW shop.spent IS 'By customer';
INSERT INTO shop.customers (name) VALUES ('a'), ('b');
