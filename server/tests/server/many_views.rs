//! A commit wakes only the views whose filter's constant one of its rows has.

use crate::churn::{any_write, churn, nullable, number};
use crate::support::Fixture;

#[test]
fn other_tenants_views_do_no_work() {
    let touched = [10, 100].map(|tenants| {
        let fixture = Fixture::new("CREATE TABLE t (id int PRIMARY KEY, tenant int2, v int)");
        let mut client = fixture.client();
        for n in 0..tenants {
            client.run(&format!(
                "CREATE MATERIALIZED VIEW v{n} AS SELECT sum(v) FROM t WHERE tenant = {n} AND v > 0"
            ));
        }
        let before = fixture.database.snapshot().rows_touched();
        client.run("INSERT INTO t VALUES (1, 3, 7), (2, 3, 1)");
        client.run("UPDATE t SET tenant = 4 WHERE id = 1");
        assert_eq!(client.run("SELECT (TABLE v3), (TABLE v4)"), "1 7");
        fixture.database.snapshot().rows_touched() - before
    });
    assert_eq!(touched[0], touched[1]);
}

#[test]
fn views_with_constants_stay_right() {
    const SETUP: &str = "
        CREATE TABLE a (id int PRIMARY KEY, k int8, s varchar(3), n numeric); CREATE TABLE b (LIKE a INCLUDING ALL);
        INSERT INTO a SELECT -i, i % 4, i % 4, i % 4 FROM generate_series(1, 20) i;
        ALTER TABLE a ADD c char(2) DEFAULT '1'; UPDATE a SET c = k WHERE id < -10;
        CREATE MATERIALIZED VIEW totals AS SELECT k, count(*) FROM a GROUP BY k";
    let shapes = [
        "SELECT id FROM a WHERE k = @",
        "SELECT id FROM a WHERE '@' = s",
        "SELECT id FROM a WHERE n IN (@.00, 9, NULL)",
        "SELECT count(*) FROM a WHERE c = '@ '",
        "SELECT count FROM totals WHERE k = @",
        "SELECT a.id, b.n FROM a LEFT JOIN b USING (s) WHERE a.k = @",
        "SELECT id FROM a WHERE k = @ UNION ALL SELECT id FROM a WHERE k = 3 - @",
        "SELECT id FROM a WHERE k = @ UNION ALL SELECT id FROM a",
    ];
    let queries: Vec<String> = shapes
        .iter()
        .flat_map(|shape| (0..4).map(|n| shape.replace('@', &n.to_string())))
        .collect();
    let pairs: Vec<_> = queries.iter().map(|query| (&**query, &**query)).collect();
    churn(SETUP, &pairs, |rng, step| {
        any_write(rng, step, "k, s, n", |rng| {
            let text = nullable(rng, |rng| format!("{}::text", number(rng, 4)));
            format!("{}, {text}, {} * 1.0", number(rng, 4), number(rng, 4))
        })
    });
}
