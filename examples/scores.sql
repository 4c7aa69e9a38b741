-- A join and an aggregate that follow every write:
--
--     psql postgresql://freshet@127.0.0.1:6543/freshet -f examples/scores.sql
--
-- Afterwards, kill -9 the server and start it again: the view is as it was, and still live.

CREATE TABLE users (id int PRIMARY KEY, name text, country text);
CREATE TABLE scores (user_id int, score int);

INSERT INTO users VALUES (1, 'Alice', 'US'), (2, 'Bob', 'CA'), (3, 'Carol', 'US');
INSERT INTO scores VALUES (1, 85), (2, 92), (4, 77);

CREATE MATERIALIZED VIEW by_country AS
SELECT country, count(*) AS scores, sum(score) AS total
FROM users JOIN scores ON user_id = id
GROUP BY country ORDER BY country DESC;

SELECT * FROM by_country;
--> US 1 85
--> CA 1 92

-- A user arrives after her score, and a score after its user.
INSERT INTO users VALUES (4, 'Dana', 'MX');
INSERT INTO scores VALUES (3, 60);
SELECT * FROM by_country;
--> US 2 145
--> MX 1 77
--> CA 1 92

UPDATE users SET country = 'CA' WHERE name = 'Alice';
UPDATE scores SET score = 95 WHERE user_id = 2;
SELECT * FROM by_country;
--> US 1 60
--> MX 1 77
--> CA 2 180

DELETE FROM users WHERE name = 'Dana';
DELETE FROM scores WHERE user_id = 1;
SELECT * FROM by_country;
--> US 1 60
--> CA 1 95
