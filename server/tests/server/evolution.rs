//! Schema changes, writes, checkpoints, restarts and reads of the past, against a model.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Client, Fixture};

/// A column by its number; its name changes with `renames`.
#[derive(Clone, Default)]
struct Column {
    renames: usize,
    is_text: bool,
    default: Option<i64>,
    added_with: Option<i64>,
}

/// Each row has the columns that were written to it.
type Rows = BTreeMap<i64, BTreeMap<usize, Option<i64>>>;

/// The table `t`; `total` sums its column 0 from `floor` up, and `doubled` reads `total`.
#[derive(Clone)]
struct Model {
    columns: BTreeMap<usize, Column>,
    next_column: usize,
    rows: Rows,
    floor: i64,
    is_total_wide: bool,
}

impl Model {
    fn name(&self, number: usize) -> String {
        format!("c{number}_{}", self.columns[&number].renames)
    }

    fn show(&self, rows: &Rows) -> String {
        let line = |(id, row): (&i64, &BTreeMap<usize, Option<i64>>)| {
            let cells = self
                .columns
                .iter()
                .map(|(number, column)| *row.get(number).unwrap_or(&column.added_with));
            let cells = cells.map(|cell| cell.map_or("NULL".into(), |value| value.to_string()));
            [id.to_string()].into_iter().chain(cells).collect::<Vec<_>>().join(" ")
        };
        rows.iter().map(line).collect::<Vec<_>>().join("; ")
    }

    fn doubled(&self) -> String {
        let values = self.rows.values().filter_map(|row| row[&0]);
        (2 * values.filter(|value| *value >= self.floor).sum::<i64>()).to_string()
    }

    fn total(&self) -> String {
        let (value, more) = (self.name(0), if self.is_total_wide { ", count(*)" } else { "" });
        format!(
            "CREATE OR REPLACE MATERIALIZED VIEW total AS
             SELECT coalesce(sum({value}::int), 0) AS sum{more} FROM t WHERE {value}::int >= {}",
            self.floor
        )
    }

    /// Makes a change, and gives its SQL.
    fn change(&mut self, random: &mut StdRng, may_rewrite: bool) -> String {
        let numbers: Vec<usize> = self.columns.keys().copied().collect();
        let (number, id) = (*numbers.choose(random).unwrap(), random.random_range(0..700));
        let (name, value) =
            (self.name(number), random.random_bool(0.8).then(|| random.random_range(0..5)));
        let literal = value.map_or("NULL".into(), |value: i64| format!("'{value}'"));
        let ids = id..id + [1, 3, 300].choose(random).unwrap();
        let range = format!("id >= {} AND id < {}", ids.start, ids.end);
        match random.random_range(0..16) {
            0 => {
                self.columns.insert(
                    self.next_column,
                    Column { default: value, added_with: value, ..Column::default() },
                );
                self.next_column += 1;
                format!(
                    "ALTER TABLE t ADD {} int DEFAULT {literal}",
                    self.name(self.next_column - 1)
                )
            }
            1 if number > 0 => {
                self.columns.remove(&number);
                format!("ALTER TABLE t DROP {name}")
            }
            2 => {
                self.columns.get_mut(&number).unwrap().renames += 1;
                format!("ALTER TABLE t RENAME {name} TO {}", self.name(number))
            }
            3 => {
                self.columns.get_mut(&number).unwrap().default = value;
                format!("ALTER TABLE t ALTER {name} SET DEFAULT {literal}")
            }
            4 if !self.columns[&number].is_text => {
                format!("ALTER TABLE t ALTER {name} TYPE bigint CASCADE")
            }
            5 if may_rewrite => {
                let column = self.columns.get_mut(&number).unwrap();
                (column.is_text, column.default) = (!column.is_text, None);
                let ty = if column.is_text { "text" } else { "int" };
                format!(
                    "ALTER TABLE t ALTER {name} DROP DEFAULT, ALTER {name} TYPE {ty} USING {name}::{ty} CASCADE"
                )
            }
            6 => {
                (self.floor, self.is_total_wide) = (value.unwrap_or(0), random.random());
                self.total()
            }
            7 => format!("DROP INDEX IF EXISTS i; CREATE INDEX i ON t ({name})"),
            8 | 9 => {
                self.rows.retain(|id, _| !ids.contains(id));
                format!("DELETE FROM t WHERE {range}")
            }
            10..=12 => {
                self.rows.range_mut(ids).for_each(|(_, row)| _ = row.insert(number, value));
                format!("UPDATE t SET {name} = {literal} WHERE {range}")
            }
            _ => {
                let defaults =
                    self.columns.iter().map(|(number, column)| (*number, column.default));
                let row: BTreeMap<_, _> = defaults.chain([(number, value)]).collect();
                ids.clone().for_each(|id| _ = self.rows.entry(id).or_insert_with(|| row.clone()));
                format!(
                    "INSERT INTO t (id, {name}) SELECT n, {literal} FROM generate_series({}, {}) n
                     WHERE n NOT IN (SELECT id FROM t)",
                    ids.start,
                    ids.end - 1
                )
            }
        }
    }

    #[track_caller]
    fn check(&self, client: &mut Client) {
        assert_eq!(client.run("SELECT * FROM t ORDER BY id"), self.show(&self.rows));
        assert_eq!(client.run("TABLE doubled"), self.doubled());
        for (number, column) in &self.columns {
            let mut threes = self.rows.clone();
            threes.retain(|_, row| *row.get(number).unwrap_or(&column.added_with) == Some(3));
            let by_index =
                format!("SELECT * FROM t WHERE {} = '3' ORDER BY id", self.name(*number));
            assert_eq!(client.run(&by_index), self.show(&threes));
        }
    }
}

fn play(seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let columns = [(0, Column::default())].into();
    let mut model =
        Model { columns, next_column: 1, rows: Rows::new(), floor: 0, is_total_wide: false };
    let key = if seed.is_multiple_of(2) { "PRIMARY KEY" } else { "" };
    let mut fixture = Fixture::new(&format!(
        "CREATE TABLE t (id int {key}, c0_0 int) WITH (retain_history = '1 day'); {};
         CREATE MATERIALIZED VIEW doubled WITH (retain_history = '1 day') AS SELECT 2 * sum AS twice FROM total",
        model.total()
    ));
    let mut past = Vec::new();
    for _ in 0..60 {
        let (mut client, mut draft) = (fixture.client(), model.clone());
        client.run("BEGIN");
        for step in 0..random.random_range(1..4) {
            // A rewrite after the transaction's own writes would end the history.
            let sql = draft.change(&mut random, step == 0);
            println!("{seed}: {sql}");
            client.run(&sql);
            if random.random_bool(0.3) {
                draft.check(&mut client);
                model.check(&mut fixture.client());
            }
        }
        if client.run(if random.random_bool(0.85) { "COMMIT" } else { "ROLLBACK" }) == "COMMIT" {
            model = draft;
        }
        model.check(&mut client);
        past.push((
            client.run("SELECT freshet.current_commit()"),
            client.run("SELECT clock_timestamp()"),
            model.clone(),
        ));

        let (commit, time, then) = past.choose(&mut random).unwrap();
        for moment in
            [format!("SYSTEM_VERSION AS OF {commit}"), format!("SYSTEM_TIME AS OF '{time}'")]
        {
            assert_eq!(
                client.run(&format!("SELECT * FROM t FOR {moment} ORDER BY id")),
                model.show(&then.rows),
                "{moment}"
            );
            assert_eq!(
                client.run(&format!("TABLE doubled FOR {moment}")),
                then.doubled(),
                "{moment}"
            );
        }
        drop(client);
        match random.random_range(0..10) {
            0 => fixture.database.checkpoint().unwrap(),
            1 => fixture = fixture.reopen(random.random_range(1..3)),
            _ => {}
        }
    }
}

#[test]
fn the_database_follows_the_model() {
    (0..4).for_each(play);
}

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
        runs.filter(|run| run.load().unwrap().len() > 1000)
            .map(|run| run.serial())
            .collect::<BTreeSet<_>>()
    };
    let (mut client, before) = (fixture.client(), large_runs());
    for change in changes {
        client.run(change);
        assert_eq!(large_runs(), before, "{change}");
    }
    assert_eq!(
        client.run("VERIFY MATERIALIZED VIEW regions")
            + client.run("VERIFY MATERIALIZED VIEW matches").as_str(),
        ""
    );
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

#[test]
fn history_is_freed_after_its_retention() {
    let fixture = Fixture::new("CREATE TABLE t (a int) WITH (retain_history = '1 hour')");
    let mut client = fixture.client();
    let first = client.run("SELECT freshet.current_commit()");
    client.run("INSERT INTO t SELECT generate_series(1, 2000)");
    client.run("ALTER TABLE t SET (retain_history = '1 microsecond')");
    let error = client.fails(&format!("TABLE t FOR SYSTEM_VERSION AS OF {first}"), "72000");
    assert!(error.message().contains("oldest available is commit 2"), "{error}");
    let entries = || {
        fixture
            .database
            .snapshot()
            .save()
            .indexes
            .iter()
            .flat_map(|(_, runs)| runs)
            .map(|run| run.load().unwrap().len())
            .sum::<usize>()
    };
    while entries() > 2001 {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    client.run("ALTER TABLE t SET (retain_history = '1 hour')");
    client.fails(&format!("TABLE t FOR SYSTEM_VERSION AS OF {first}"), "72000");
}

#[test]
fn a_prepared_statement_notices_a_new_result_shape() {
    let fixture = Fixture::new("CREATE TABLE t (a int)");
    let mut client = fixture.client();
    let parsed = client.0.parse("TABLE t").unwrap().remove(0);
    let prepared = client.0.prepare(parsed, &[]).unwrap();
    client.run("ALTER TABLE t ADD b int");
    let error = client.0.execute(&prepared, Vec::new()).map(drop).unwrap_err();
    assert_eq!(
        (error.code().as_str(), error.message()),
        ("0A000", "cached plan must not change result type")
    );
}
