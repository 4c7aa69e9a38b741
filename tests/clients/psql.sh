#!/usr/bin/env bash
# psql's own commands, and a dump that restores to the same dump.
set -euo pipefail

sql() { psql -X -A -t -q -v ON_ERROR_STOP=1 "$@"; }
shows() {
    local output
    output=$(psql -X -A -c "$1" 2>&1) || true
    [[ $output == *"$2"* ]] || { printf '%s\nshould show: %s\n%s\n' "$1" "$2" "$output" >&2; exit 1; }
}
dump() { pg_dump | grep -v '^\\\(un\)\?restrict '; }

printf '1,2.50\n1,4\n2,1\n' | sql -c '\copy shop.orders (customer, amount) FROM pstdin (FORMAT csv)'
shows 'TABLE shop.spent' 'a|6.50'
shows '\conninfo' 'SSL connection'
shows '\dm+ shop.*' 'By customer'
shows '\d+ shop.spent' 'GROUP BY name'
shows '\d shop.orders' 'FOREIGN KEY (customer) REFERENCES shop.customers(id) ON DELETE CASCADE'
shows '\d shop.customers_name_key' 'unique, btree'
shows '\dX shop.*' 'page, day FROM shop.visits'
shows '\dT+ shop.*' 'gold'
PGPASSWORD=wrong shows 'SELECT' 'password authentication failed'

sql -c 'CREATE ROLE reader; GRANT SELECT ON shop.spent TO reader; ALTER TABLE shop.customers RENAME name TO handle'
shows '\dp shop.spent' 'reader=r/freshet'
before=$(dump)
sql -c 'SET client_min_messages = warning; DROP SCHEMA shop CASCADE'
sql -o /dev/null <<<"$before"
after=$(dump)
diff <(echo "$before") <(echo "$after")
for kept in 'Unlogged table' 'page|text||not null||external|lz4|500' 'INCLUDE (day) WITH (fillfactor=' ' CLUSTER' \
    'page COLLATE "C" text_pattern_ops' 'brin (day)' '"shop.pairs" (mcv)' 'Replica Identity: FULL' \
    'autovacuum_enabled=false, toast.vacuum_truncate=off'; do
    shows '\d+ shop.visits' "$kept"
done
sql -c 'INSERT INTO shop.orders (customer, amount) VALUES (2, 1)'
shows 'TABLE shop.spent' 'b|2.00'
