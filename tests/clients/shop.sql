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
COMMENT ON MATERIALIZED VIEW shop.spent IS 'By customer';
INSERT INTO shop.customers (name) VALUES ('a'), ('b');
