-- For each name in $names: the table's shape, and the file nodes of its members.
-- A catalog row's xmin changes whenever the row does, so it also shows a change that was undone.
-- Columns that older servers lack are read through to_jsonb.
FROM unnest($names) WITH ORDINALITY AS named (name, place)
LEFT JOIN pg_class root ON root.oid = to_regclass(named.name)
LEFT JOIN pg_publication publication ON pubname = $publication
CROSS JOIN LATERAL (
    WITH RECURSIVE tree (oid) AS (
        SELECT root.oid
        UNION
        SELECT inhrelid FROM tree JOIN pg_inherits i ON inhparent = tree.oid
        WHERE to_jsonb(i) ->> 'inhdetachpending' IS DISTINCT FROM 'true'
    ), types (oid) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = root.oid AND atttypid >= 16384
        UNION
        SELECT part FROM types, LATERAL (
            SELECT unnest(
                ARRAY[typelem, typbasetype]
                || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid)
                || ARRAY(SELECT rngsubtype FROM pg_range r
                    WHERE t.typtype IN ('r', 'm')
                    AND t.oid::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')))
            FROM pg_type t WHERE t.oid = types.oid
        ) AS parts (part) WHERE part >= 16384
    )
    SELECT json_build_object(
        'publication', concat(publication.oid, '/', publication.xmin),
        'may_publish', has_database_privilege(current_database(), 'CREATE'),
        'types', (
            SELECT md5(coalesce(string_agg(concat(
                ARRAY(SELECT concat(e.oid, '/', e.xmin) FROM pg_enum e
                    WHERE enumtypid = types.oid ORDER BY e.oid),
                ARRAY(SELECT concat(attnum, '/', attisdropped) FROM pg_attribute
                    WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = types.oid)
                    ORDER BY attnum)
            ), '' ORDER BY oid), '')) FROM types),
        'root', (array_agg(member) FILTER (WHERE oid = root.oid))[1],
        'descendants', coalesce(json_agg(member ORDER BY oid) FILTER (WHERE oid <> root.oid), '[]')
    ) AS shape, json_object_agg(oid, relfilenode::int8) AS file_nodes
    FROM tree, LATERAL (
        SELECT relfilenode, json_build_object(
            'oid', c.oid::int8,
            'name', format('%I.%I', (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname),
            'kind', relkind,
            'identity', relreplident,
            'is_partition', relispartition,
            'is_logged', relpersistence = 'p',
            'is_owned', pg_has_role(relowner, 'USAGE'),
            'is_readable', (has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)) IS TRUE,
            'membership', (
                SELECT r.oid::int8 FROM pg_publication_rel r
                WHERE prrelid = c.oid AND prpubid = publication.oid
                AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL),
            'key', ARRAY(
                SELECT number FROM pg_index, unnest(indkey) WITH ORDINALITY AS k (number, place)
                WHERE indrelid = c.oid AND indisvalid AND indimmediate AND k.place <= indnkeyatts
                AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
                ORDER BY k.place),
            'columns', ARRAY(
                SELECT (
                    SELECT json_build_object(
                        'number', attnum,
                        'name', attname,
                        'ty', atttypid::int8,
                        'modifier', atttypmod,
                        'base', (CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END)::int8,
                        'base_modifier', CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END,
                        'is_enum', typcategory = 'E',
                        'is_generated', attgenerated <> '',
                        'is_sent', attgenerated = '' OR attgenerated = 's' AND $sends_stored,
                        'xmin', a.xmin::text::int8)
                    FROM pg_type t WHERE t.oid = atttypid)
                FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                ORDER BY attnum)
        ) AS member
        FROM pg_class c WHERE c.oid = tree.oid AND (relpersistence <> 't' OR c.oid = root.oid)
        OFFSET 0
    ) AS members
) AS found
ORDER BY named.place
