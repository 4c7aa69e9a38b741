CREATE ROLE analysts;
CREATE ROLE ada LOGIN PASSWORD 'secret' IN ROLE analysts;
CREATE ROLE boss SUPERUSER;
CREATE SCHEMA tools;
CREATE SCHEMA "Old Place";
CREATE TYPE tools.mood AS ENUM ('sad', 'glad');
SET search_path = public, tools;
SET TIME ZONE 'Asia/Tokyo';

-- Functions, in the order opposite to that of their names.
CREATE FUNCTION tools.z_named(name text) RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE RETURN length(name) > 0;
CREATE FUNCTION tools.y_twice(n integer) RETURNS integer LANGUAGE rhai AS $$ n * 2 // it's $$;
CREATE FUNCTION tools.y_twice(m mood) RETURNS text LANGUAGE sql COST 5 AS $$ SELECT m::text || m::text $$;
CREATE TABLE writer (
    id serial PRIMARY KEY,
    name text CHECK (z_named(name)),
    feels mood,
    doubled integer GENERATED ALWAYS AS (y_twice(id)) STORED,
    born timestamptz DEFAULT '2000-01-01' CHECK (born >= '2000-01-01')
);
CREATE UNIQUE INDEX recent ON writer (y_twice(id)) WHERE born > '2010-01-01';
CREATE TABLE book (writer integer REFERENCES writer, at timestamptz, pages integer) WITH (retain_history = '1 hour');
CREATE FUNCTION "Old Place".books_of(who integer) RETURNS bigint STABLE RETURN (SELECT count(*) FROM book WHERE writer = who);
CREATE FUNCTION tools.plus(a bigint, b integer) RETURNS bigint STRICT RETURN a + b;
CREATE FUNCTION tools.minus(a bigint, b integer) RETURNS bigint STRICT RETURN a - b;
CREATE FUNCTION tools.shown(a bigint) RETURNS text RETURN a || ' pages';
CREATE AGGREGATE tools.a_total(integer) (
    sfunc = plus, stype = bigint, initcond = '0', finalfunc = shown,
    msfunc = plus, minvfunc = minus, mstype = bigint, minitcond = '0', mfinalfunc = shown
);
CREATE AGGREGATE a_product(integer) (sfunc = int4mul, stype = integer, initcond = '1');
ALTER FUNCTION y_twice(integer) OWNER TO ada;
ALTER AGGREGATE a_total(integer) OWNER TO ada;
COMMENT ON FUNCTION z_named IS 'Not empty';
COMMENT ON AGGREGATE a_product(integer) IS 'All multiplied';
INSERT INTO writer (name, feels) VALUES ('Ada', 'glad'), ('Bob', 'sad');
INSERT INTO book VALUES (1, '2024-01-01 20:00+00', 3), (1, '2024-01-01 10:00+00', 4), (2, '2024-01-02 20:00+00', 5);

-- Views that need a primary key, a time zone or a function.
CREATE VIEW a_keyed AS SELECT w.*, count(*) FROM writer w JOIN book b ON b.writer = w.id GROUP BY w.id;
CREATE MATERIALIZED VIEW a_over_keyed AS SELECT name, count FROM a_keyed;
CREATE MATERIALIZED VIEW a_kept AS SELECT id, name, a_total(pages), a_product(pages) FROM writer JOIN book ON writer = id GROUP BY id;
CREATE MATERIALIZED VIEW a_called AS SELECT y_twice(feels), "Old Place".books_of(id) FROM writer;
CREATE MATERIALIZED VIEW daily AS SELECT at::date AS day, count(*) FROM book GROUP BY 1;
CREATE VIEW late AS SELECT count(*), '2024-01-02' AS label FROM book WHERE at >= '2024-01-02' OR at = ANY ('{2024-01-01 10:00}');
CREATE VIEW writers AS SELECT * FROM writer;
CREATE VIEW listed AS TABLE writer;
CREATE VIEW wrapped AS SELECT ROW(w.*)::text FROM writer w;
SET TIME ZONE 'UTC';
CREATE MATERIALIZED VIEW daily_in_utc AS SELECT date_trunc('day', at), count(*) FROM book GROUP BY 1;

CREATE TABLE ledger (id integer PRIMARY KEY) WITH (retain_history = '1 day');
CREATE MATERIALIZED VIEW entries WITH (retain_history = '1 day') AS SELECT id FROM ledger;
INSERT INTO ledger VALUES (1);

CREATE TABLE word (text text COLLATE "C");
CREATE VIEW shouted AS SELECT upper(text) FROM word;
INSERT INTO word VALUES ('café');

-- Rows whose keys are not in the order of their times.
CREATE TABLE clicks (id integer PRIMARY KEY, ts timestamptz, WATERMARK FOR ts AS ts - interval '1 min')
    WITH (append_only = true, ttl = '36500 days', ttl_column = ts);
CREATE VIEW z_clicks AS SELECT id, ts FROM clicks;
CREATE MATERIALIZED VIEW a_hourly AS
    SELECT window_start, count(*) FROM TUMBLE(z_clicks, ts, interval '1 hour') GROUP BY 1 EMIT ON WINDOW CLOSE;
CREATE MATERIALIZED VIEW a_halves AS
    SELECT window_start, count(*) FROM TUMBLE(clicks, ts, interval '30 min') GROUP BY 1 EMIT ON WINDOW CLOSE;
INSERT INTO clicks VALUES (3, '2024-01-01 10:10+00'), (2, '2024-01-01 10:20+00'), (1, '2024-01-01 11:10+00');
GRANT SELECT ON a_hourly TO analysts;

-- Names with their schemas, stars beside whole rows, and objects in strings.
CREATE TABLE public.shelf (a integer PRIMARY KEY, b integer, CHECK (ROW(shelf.*) IS NOT NULL), CHECK (to_jsonb(shelf) ? 'a'));
INSERT INTO public.shelf VALUES (1, 2);
CREATE VIEW qualified AS SELECT public.shelf.a AS first, public.shelf.* FROM public.shelf;
CREATE VIEW starred AS SELECT '2024-01-02'::timestamptz AS at, *, to_jsonb(s) FROM public.shelf s;
CREATE VIEW tabled AS TABLE public.shelf;
CREATE VIEW quoted AS SELECT 'public.shelf_pkey'::regclass::text AS index, '"Old Place"'::regnamespace::text AS schema;
CREATE FUNCTION wide(n bigint, m bigint) RETURNS bigint RETURN n + m;
CREATE VIEW overloaded AS SELECT wide(wide(1, 2), (ARRAY[3, 4])[2]) AS nested, wide(1, 2);
CREATE FUNCTION wide(n integer, m integer) RETURNS bigint RETURN 0;
CREATE TABLE trio AS SELECT 1 AS a, 2 AS b, 3 AS c;
CREATE VIEW second AS SELECT y FROM trio AS t (x, y);
ALTER TABLE trio DROP a;
ALTER TABLE public.shelf ADD COLUMN c integer DEFAULT 3;
ALTER TABLE public.shelf RENAME b TO breadth;
ALTER INDEX public.shelf_pkey RENAME TO rack_pkey;
ALTER TABLE public.shelf RENAME TO rack;

-- Times in the bodies of functions.
SET TIME ZONE 'Asia/Tokyo';
CREATE FUNCTION fixed_noon() RETURNS timestamptz RETURN '2020-01-01 12:00'::timestamptz;
CREATE FUNCTION local_noon() RETURNS timestamptz IMMUTABLE LANGUAGE sql AS $$ SELECT '2020-01-01 12:00'::timestamptz $$;
CREATE TABLE noons (
    fixed timestamptz DEFAULT fixed_noon(),
    local timestamptz DEFAULT local_noon(),
    since interval GENERATED ALWAYS AS (fixed - local_noon()) STORED,
    CHECK (fixed = local_noon()),
    CHECK (ROW((noons).*) IS NOT NULL)
);
CREATE INDEX ON noons ((local - local_noon()));
INSERT INTO noons DEFAULT VALUES;
ALTER TABLE noons ADD remark text;
SET TIME ZONE 'UTC';

-- Names that a function gives to columns and to items of FROM.
CREATE FUNCTION inc(n integer) RETURNS integer RETURN n + 1;
CREATE VIEW labelled AS SELECT inc(1), (SELECT s.inc FROM (SELECT inc(2)::bigint)s) AS inner_one ORDER BY inc;
CREATE VIEW sourced AS SELECT inc.inc, inc AS whole FROM inc(3);
CREATE VIEW several AS SELECT r.inc, r.key, s.inc AS other, first
    FROM ROWS FROM (json_each_text('{"a": 1}'), inc(4)) r, ROWS FROM (abs(5), inc(5)) s (first);
CREATE FUNCTION inc_twice(n integer) RETURNS integer RETURN (SELECT inc + 1 FROM inc(n));
CREATE VIEW through_body AS SELECT inc_twice(1);
ALTER FUNCTION inc RENAME TO successor;

-- Tables that only their schemas tell apart.
CREATE TABLE public.twin AS SELECT 1 AS x;
CREATE TABLE tools.twin AS SELECT 2 AS x, 3 AS y;
CREATE VIEW twins AS SELECT public.twin.x, tools.twin.x AS other FROM public.twin, tools.twin;
CREATE VIEW twin_stars (a, b, c) AS SELECT * FROM public.twin, tools.twin;
CREATE VIEW nested_twins AS SELECT twin, (SELECT twin.x * 10 + public.twin.x FROM tools.twin) AS both_ FROM (SELECT 0 AS twin) s, public.twin;
CREATE VIEW hidden AS SELECT (SELECT twin.x * 10 + public.twin.x FROM (SELECT 7 AS x) twin) FROM public.twin;
CREATE FUNCTION twin_sum() RETURNS integer RETURN (SELECT public.twin.x * 10 + tools.twin.x FROM public.twin, tools.twin);
CREATE VIEW twins_in_body AS SELECT twin_sum();
ALTER TABLE tools.twin RENAME TO sibling;
ALTER TABLE tools.sibling SET SCHEMA public;
ALTER TABLE public.twin ADD z integer;

-- Equal strings, of which only one names an object.
CREATE SEQUENCE q;
CREATE FUNCTION described(a regclass, b text, c regclass) RETURNS text RETURN b || (a = c);
CREATE VIEW same_strings AS SELECT setval('q', length('q')), described('q', 'q', 'q');
ALTER SEQUENCE q RENAME TO counter;

-- Every kind of name changes afterwards.
ALTER TABLE writer RENAME TO author;
ALTER TABLE author RENAME name TO handle;
ALTER TABLE author ADD COLUMN pages text;
ALTER TABLE book RENAME writer TO author;
ALTER TABLE clicks RENAME TO taps;
ALTER SCHEMA "Old Place" RENAME TO "New Place";
ALTER FUNCTION z_named(text) RENAME TO z_has_name;
ALTER FUNCTION "New Place".books_of RENAME TO "Books Of";
ALTER FUNCTION plus SET SCHEMA "New Place";
RESET search_path;
