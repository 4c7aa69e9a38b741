-- Run this in a PostgreSQL that has wal_level = logical, and then pipeline.sql in Freshet.
CREATE TABLE customers (id int PRIMARY KEY, country text NOT NULL);
CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers, amount numeric);
INSERT INTO customers VALUES (1, 'US'), (2, 'CA');
INSERT INTO orders VALUES (1, 1, 10), (2, 1, 25), (3, 2, 40);
