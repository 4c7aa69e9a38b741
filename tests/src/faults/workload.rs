//! Numbered transactions. What the database should hold follows from which of them have committed.

use std::collections::{BTreeMap, BTreeSet};

pub const SETUP: &str = "
    CREATE TABLE done (id int PRIMARY KEY);
    CREATE TABLE entries (made_by int, account int, amount int, note text);
    CREATE INDEX ON entries (made_by);
    CREATE MATERIALIZED VIEW totals AS
        SELECT id, count(amount), coalesce(sum(amount), 0) AS total FROM done LEFT JOIN entries ON made_by = id GROUP BY id;
    CREATE MATERIALIZED VIEW best AS SELECT id FROM totals ORDER BY total DESC, id LIMIT 3";

/// Gives the one column, of text, of a query's rows.
pub type Query<'a> = &'a mut dyn FnMut(&str) -> Vec<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Committed,
    Refused,
    Unknown,
}

#[derive(Default)]
pub struct Fates(pub BTreeMap<i32, Fate>);

/// Which of `choices` a transaction takes.
fn choice(id: i32, choices: u32) -> u32 {
    (id.cast_unsigned().wrapping_add(choices).wrapping_mul(0x9e37_79b1) >> 12) % choices
}

/// The largest are stepped before they are sequenced, merged in the background, and saved as segments.
fn rows(id: i32) -> i32 {
    [1, 1, 2, 3, 20, 300][choice(id, 6) as usize]
}

fn updates(id: i32) -> bool {
    choice(id, 3) == 0
}

fn deletes(id: i32) -> bool {
    choice(id, 2) == 0
}

fn creates_view(id: i32) -> bool {
    choice(id, 13) < 2
}

fn adds_column(id: i32) -> bool {
    choice(id, 13) == 2
}

/// It changes what its last few predecessors made.
pub fn transaction(id: i32) -> String {
    let view = "SELECT account, max(amount), count(*) FROM entries";
    let parts = [
        (adds_column(id), format!("ALTER TABLE entries ADD c{id} int DEFAULT {id}")),
        (true, format!("INSERT INTO done VALUES ({id})")),
        (
            true,
            format!(
                "INSERT INTO entries SELECT {id}, i % 7, 1, repeat('x', 250) FROM generate_series(1, {}) i",
                rows(id)
            ),
        ),
        (updates(id), format!("UPDATE entries SET amount = 2 WHERE made_by = {}", id - 2)),
        (deletes(id), format!("DELETE FROM entries WHERE made_by = {}", id - 3)),
        (
            creates_view(id),
            format!("CREATE MATERIALIZED VIEW v{id} AS {view} WHERE made_by <> {id} GROUP BY 1"),
        ),
        (creates_view(id - 4), format!("DROP MATERIALIZED VIEW IF EXISTS v{}", id - 4)),
    ];
    parts.into_iter().filter_map(|(is_in, sql)| is_in.then_some(sql)).collect::<Vec<_>>().join("; ")
}

impl Fates {
    /// After a restart, what it finds of the unknown transactions is settled for good.
    pub fn check(&mut self, query: Query, has_restarted: bool) {
        let done: BTreeSet<i32> =
            query("SELECT id::text FROM done").iter().map(|id| id.parse().unwrap()).collect();
        assert!(done.iter().all(|id| self.0.contains_key(id)), "{done:?}");
        for (id, fate) in &mut self.0 {
            let found = if done.contains(id) { Fate::Committed } else { Fate::Refused };
            assert!([found, Fate::Unknown].contains(fate), "transaction {id} was {fate:?}");
            *fate = if has_restarted { found } else { *fate };
        }
        let total = |id: &i32| {
            let rows = if done.contains(&(id + 3)) && deletes(id + 3) { 0 } else { rows(*id) };
            format!(
                "({id},{rows},{})",
                rows * if done.contains(&(id + 2)) && updates(id + 2) { 2 } else { 1 }
            )
        };
        assert_eq!(
            query("SELECT t::text FROM totals t ORDER BY id"),
            Vec::from_iter(done.iter().map(total))
        );
        assert_eq!(
            query("SELECT made_by::text FROM entries EXCEPT SELECT id::text FROM done"),
            [""; 0]
        );

        let views = done.iter().filter(|id| creates_view(**id) && !done.contains(&(**id + 4)));
        let views: BTreeSet<_> =
            views.map(|id| format!("v{id}")).chain(["best".into(), "totals".into()]).collect();
        assert_eq!(
            BTreeSet::from_iter(query(
                "SELECT relname::text FROM pg_class WHERE relkind = 'm' AND relname <> 'tally'"
            )),
            views
        );
        for view in views {
            assert_eq!(query(&format!("VERIFY MATERIALIZED VIEW {view}")), [""; 0], "{view}");
        }
        let columns = query(
            "SELECT attname::text FROM pg_attribute WHERE attrelid = 'entries'::regclass AND attnum > 4",
        );
        let added = done.iter().filter(|id| adds_column(**id)).map(|id| format!("c{id}"));
        assert_eq!(BTreeSet::from_iter(columns), added.collect());
    }
}
