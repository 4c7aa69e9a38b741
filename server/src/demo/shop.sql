CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, country text NOT NULL);
CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric(8, 2) NOT NULL);
CREATE TABLE orders (
    id bigint PRIMARY KEY,
    customer_id int NOT NULL,
    product_id int NOT NULL,
    quantity int NOT NULL,
    placed_at timestamptz(0) NOT NULL DEFAULT now()
);
ALTER TABLE orders ADD COLUMN status text NOT NULL DEFAULT 'placed';

INSERT INTO customers VALUES
    (1, 'Amara', 'NG'), (2, 'Bruno', 'BR'), (3, 'Chloe', 'CA'), (4, 'Daiki', 'JP'),
    (5, 'Elif', 'DE'), (6, 'Farid', 'CA'), (7, 'Grace', 'US'), (8, 'Hana', 'JP'),
    (9, 'Iris', 'US'), (10, 'Jonas', 'DE'), (11, 'Kemi', 'NG'), (12, 'Luis', 'US');

INSERT INTO products VALUES
    (1, 'Paddle', 64.00), (2, 'Dry bag', 18.50), (3, 'River map', 9.95), (4, 'Life vest', 79.00),
    (5, 'Waders', 112.00), (6, 'Flask', 21.25), (7, 'Head torch', 34.90), (8, 'Rope', 15.40);

CREATE MATERIALIZED VIEW revenue_by_country AS
SELECT c.country, count(*) AS orders, sum(o.quantity * p.price) AS revenue
FROM orders o
JOIN customers c ON c.id = o.customer_id
JOIN products p ON p.id = o.product_id
GROUP BY c.country
ORDER BY revenue DESC;

CREATE MATERIALIZED VIEW best_sellers AS
SELECT p.name, sum(o.quantity) AS sold
FROM orders o
JOIN products p ON p.id = o.product_id
GROUP BY p.name
ORDER BY sold DESC, p.name
LIMIT 5;

CREATE MATERIALIZED VIEW orders_by_status AS
SELECT status, count(*) AS orders, max(placed_at) AS latest
FROM orders
GROUP BY status
ORDER BY status;

CREATE SOURCE goals (country text PRIMARY KEY, goal int NOT NULL)
WITH (connector = 'fs', path = :goals, format = 'csv');

CREATE MATERIALIZED VIEW goals_met AS
SELECT country, goal
FROM revenue_by_country JOIN goals USING (country)
WHERE revenue >= goal
ORDER BY country;

CREATE SINK reports FROM goals_met WITH (connector = 'fs', path = :reports, format = 'jsonl');
