-- Start Freshet in this folder, and run this. Then: cp later/february.csv orders_v1/
-- That file has one more column. The source gains it, and the view carries on.
CREATE SOURCE orders WITH (connector = 'fs', path = 'orders_v1', format = 'csv');

CREATE MATERIALIZED VIEW spent AS SELECT customer, sum(amount) FROM orders GROUP BY customer;
