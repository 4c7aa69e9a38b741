//! What `ALTER TABLE` and the replacement of a view cost, and what they let go on beside them.

use std::collections::BTreeSet;

use crate::support::Fixture;

const SALES: &str = "CREATE TABLE shops (id int PRIMARY KEY, region int);
    CREATE TABLE sales (shop int, amount int);
    CREATE MATERIALIZED VIEW regions AS
    SELECT region, sum(amount) AS total FROM sales JOIN shops ON shop = id GROUP BY region;
    CREATE MATERIALIZED VIEW matches AS SELECT count(*) FROM regions JOIN sales ON amount = total;
    INSERT INTO shops SELECT n, n % 3 FROM generate_series(1, 50) n;
    INSERT INTO sales SELECT n % 50 + 1, n FROM generate_series(1, 5000) n";

#[test]
fn changes_that_rewrite_nothing_keep_every_large_run() {
    let fixture = Fixture::new(SALES);
    let changes = [
        "ALTER TABLE sales ADD currency varchar(3) DEFAULT 'USD' NOT NULL",
        "ALTER TABLE sales ALTER currency TYPE varchar(9)",
        "ALTER TABLE sales RENAME amount TO cents",
        "ALTER TABLE sales DROP currency",
        "CREATE OR REPLACE MATERIALIZED VIEW regions AS SELECT region, sum(cents) + 1 AS total, count(*)
         FROM sales JOIN shops ON shop = id GROUP BY region HAVING count(*) > 1",
    ];
    let large_runs = || {
        let runs =
            fixture.database.snapshot().save().indexes.into_iter().flat_map(|(_, runs)| runs);
        runs.filter(|run| run.len() > 1000).map(|run| run.serial()).collect::<BTreeSet<_>>()
    };
    let (mut client, before) = (fixture.client(), large_runs());
    assert!(!before.is_empty());
    for change in changes {
        client.run(change);
        assert_eq!(large_runs(), before, "{change}");
    }
    client.verify("regions");
    client.verify("matches");
}

#[test]
fn a_replacement_catches_up_with_the_writes_beside_it() {
    let fixture = Fixture::new(SALES);
    let (mut replacer, mut writer) = (fixture.client(), fixture.client());
    replacer.run("BEGIN; CREATE OR REPLACE MATERIALIZED VIEW regions AS SELECT shop AS region, max(amount)::bigint AS total FROM sales GROUP BY 1");
    assert_eq!(writer.run("INSERT INTO sales VALUES (1, 5000); TABLE matches"), "0");
    assert_eq!(replacer.run("TABLE matches"), "51");
    let reader = fixture.client().blocks("CREATE MATERIALIZED VIEW above AS TABLE matches");
    writer.run("INSERT INTO sales VALUES (2, 5000)");
    replacer.run("COMMIT");
    assert_eq!(reader.result(), "SELECT 1");
    assert_eq!(writer.run("TABLE above"), "54");
}
