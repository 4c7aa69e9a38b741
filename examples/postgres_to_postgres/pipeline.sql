-- Keeps the table revenue_by_country, in the database of shop.sql, current with its orders:
--   psql -v shop=postgresql://USER:PASSWORD@HOST/DATABASE -f pipeline.sql FRESHET_URL
CREATE SECRET shop AS :'shop';
CREATE SOURCE customers WITH (connector = 'postgres', dsn = SECRET shop, table = 'customers');
CREATE SOURCE orders WITH (connector = 'postgres', dsn = SECRET shop, table = 'orders');

CREATE MATERIALIZED VIEW revenue AS
    SELECT country, count(*) AS orders, sum(amount) AS revenue
    FROM orders JOIN customers ON customers.id = orders.customer
    GROUP BY country;

CREATE SINK revenue_out FROM revenue
    WITH (connector = 'postgres', dsn = SECRET shop, table = 'revenue_by_country', key = 'country');
