-- Tables whose expressions mean what they did only by their bound trees.
CREATE FUNCTION noon() RETURNS timestamptz RETURN '2020-01-01 12:00'::timestamptz;
CREATE FUNCTION since_noon(at timestamptz) RETURNS interval LANGUAGE sql AS 'SELECT at - noon()';
CREATE FUNCTION first_of(at timestamptz) RETURNS timestamptz
    RETURN (SELECT min(it) FROM unnest(ARRAY[at, '2020-01-01 12:00']) it);
SET TIME ZONE 'Asia/Tokyo';
CREATE TABLE timed (
    id int PRIMARY KEY,
    called timestamptz DEFAULT noon(),
    written timestamptz DEFAULT '2020-01-01 12:00',
    queried timestamptz DEFAULT first_of('infinity'),
    since interval GENERATED ALWAYS AS (since_noon(written)) STORED,
    CHECK (called <= noon())
);
RESET timezone;
INSERT INTO timed (id) VALUES (1);
CREATE TABLE starred (a int, b int, CHECK (ROW((starred).*) IS NOT NULL));
ALTER TABLE starred ADD c int;
CREATE TABLE refused (
    id int PRIMARY KEY,
    at timestamp DEFAULT 'infinity 10:00',
    is_late boolean GENERATED ALWAYS AS (at > 'infinity 10:00') STORED,
    CONSTRAINT bounded CHECK (at <= 'infinity 10:00')
);
CREATE UNIQUE INDEX early ON refused (id) WHERE at < 'infinity 10:00';
CREATE SEQUENCE q;
CREATE VIEW counted AS SELECT setval('q', length('q'));
INSERT INTO refused (id) VALUES (1);
CHECKPOINT;
INSERT INTO refused (id, at) VALUES (2, '2020-01-01');
