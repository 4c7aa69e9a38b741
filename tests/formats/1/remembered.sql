-- What cannot be computed again. Each SELECT is repeated until it is true.
CREATE SCHEMA kept;
SET search_path = kept;
CREATE TABLE clicks (page text, at timestamptz, WATERMARK FOR at AS at - interval '0 s') WITH (ttl = '1 day', ttl_column = at);
CREATE MATERIALIZED VIEW hourly AS SELECT window_start, count(*) FROM TUMBLE(clicks, at, '1 hour') GROUP BY 1 EMIT ON WINDOW CLOSE;
INSERT INTO clicks VALUES ('a', '2020-01-01 10:10Z'), ('b', '2020-01-01 10:20Z'), ('a', '2020-01-01 11:10Z');
SELECT count(*) = 0 FROM clicks;
CREATE TABLE prices (symbol text PRIMARY KEY, price numeric) WITH (retain_history = '1000 years');
CREATE TABLE quotes (symbol text PRIMARY KEY, price numeric);
CREATE FUNCTION jumps(new numeric, old numeric) RETURNS boolean RETURN abs(new - old) > 5;
CREATE MATERIALIZED VIEW alerts WITH (retain_history = '1000 years') AS
    SELECT symbol, p.price, q.price AS quote
    FROM deduplicate(prices, instance => symbol, value => price, acceptor => jumps, on_delete => 'keep') p
    LEFT JOIN deduplicate(quotes, instance => symbol, value => price, acceptor => jumps) q USING (symbol);
CREATE SINK alerted FROM alerts WITH (connector = 'fs', path = 'out', format = 'csv');
INSERT INTO prices VALUES ('a', 100), ('b', 200), ('gone', 300);
INSERT INTO quotes VALUES ('a', 10);
CREATE TABLE moments AS SELECT freshet.current_commit() AS commit;
UPDATE prices SET price = price + 3;
UPDATE quotes SET price = price + 1;
DELETE FROM prices WHERE symbol = 'gone';
CREATE SOURCE rates (currency text PRIMARY KEY, rate int) WITH (connector = 'fs', path = 'in', format = 'csv');
CREATE MATERIALIZED VIEW inverses AS SELECT currency, 100 / rate AS inverse FROM rates WHERE rate > 0;
SELECT count(*) = 2 FROM rates;
CREATE TABLE divisors (n int);
CREATE MATERIALIZED VIEW quotients AS SELECT 6 / n AS quotient FROM divisors;
INSERT INTO divisors VALUES (2), (0);
CREATE SECRET token AS 'not a real key';
CREATE MODEL loud WITH (provider = 'openai', url = 'MODEL_URL', model = 'any', key = SECRET token);
CREATE TABLE notes (id int PRIMARY KEY, body text);
CREATE MATERIALIZED VIEW shouted AS SELECT id, llm('loud', body) AS said FROM notes;
INSERT INTO notes VALUES (1, 'one');
REFRESH MATERIALIZED VIEW shouted;
CHECKPOINT;
INSERT INTO clicks VALUES ('c', '2020-01-01 12:10Z'), ('c', '2020-01-01 13:10Z');
SELECT count(*) = 0 FROM clicks;
UPDATE prices SET price = 210 WHERE symbol = 'b';
UPDATE prices SET price = 212 WHERE symbol = 'b';
INSERT INTO notes VALUES (2, 'two');
REFRESH MATERIALIZED VIEW shouted;
ALTER MODEL loud SET (url = 'http://model.invalid');
SELECT bool_and(backlog = 0) FROM freshet.sinks;
