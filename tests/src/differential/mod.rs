//! Runs random cases on Freshet and on PostgreSQL, and shrinks those on which they differ.
//!
//! Each query is run as it is and kept as a materialized view. After every transaction, and within
//! some, both must give the types and rows that the query gives in PostgreSQL.

mod expression;
mod peer;
mod query;
mod schema;
mod tape;
mod vocabulary;

use std::fmt;
use std::ops::Range;

use expression::Generator;
use peer::{Answer, Peer};
use schema::Script;
use tape::Tape;

pub const QUERIES_PER_CASE: u64 = 20;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Tester {
    postgres: Peer,
    freshet: Peer,
    summary: Summary,
    /// What the current case has sent, to be shown if it fails.
    log: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub queries: u64,
    pub comparisons: u64,
    /// Comparisons in which PostgreSQL gave some rows, and in which it gave an error.
    pub with_rows: u64,
    pub with_errors: u64,
    /// Queries that PostgreSQL itself does not support.
    pub skipped: u64,
    pub failures: u64,
}

struct Difference {
    /// `None` if a write was answered differently.
    query: Option<usize>,
    report: String,
}

impl Tester {
    /// Without a DSN for Freshet, starts one in a temporary folder.
    pub fn new(postgres: &str, freshet: Option<&str>) -> Result<Self> {
        let mut postgres = Peer::connect(postgres)?;
        postgres.require("SET jit = off")?;
        let freshet = freshet.map_or_else(Peer::start, Peer::connect)?;
        Ok(Self { postgres, freshet, summary: Summary::default(), log: Vec::new() })
    }

    pub fn run(&mut self, seeds: Range<u64>, mut report: impl FnMut(String)) -> Result<Summary> {
        for seed in seeds {
            let script = Script::new(seed);
            let tapes = (0..QUERIES_PER_CASE).map(|number| Tape::new(seed << 8 | number));
            let (tapes, queries): (Vec<_>, Vec<_>) =
                tapes.map(|tape| generate(&script, tape)).unzip();
            self.summary.queries += QUERIES_PER_CASE;
            if let Some(difference) = self.case(&script, &queries)? {
                let summary = Summary { failures: self.summary.failures + 1, ..self.summary };
                let tape = difference.query.map(|at| tapes[at].clone());
                report(format!("-- seed {seed}\n{}", self.shrink(script, tape, difference)?));
                self.summary = summary;
            }
        }
        Ok(self.summary)
    }

    fn case(&mut self, script: &Script, queries: &[String]) -> Result<Option<Difference>> {
        self.log.clear();
        for peer in [&mut self.postgres, &mut self.freshet] {
            peer.enter_new_schema()?;
        }
        let difference = self.play(script, queries).err();
        for peer in [&mut self.postgres, &mut self.freshet] {
            peer.drop_schema()?;
        }
        Ok(difference)
    }

    fn play(&mut self, script: &Script, queries: &[String]) -> std::result::Result<(), Difference> {
        script
            .definitions
            .iter()
            .chain(&script.rows)
            .try_for_each(|sql| self.both(sql).map(drop))?;
        let mut views = Vec::new();
        for (number, query) in queries.iter().enumerate() {
            let (expected, create) = (
                self.postgres.ask(query),
                format!("CREATE MATERIALIZED VIEW v{number} AS {query}"),
            );
            if expected.code() == Some("0A000") {
                self.summary.skipped += 1;
                continue;
            }
            match self.freshet.ask(&create) {
                created if created.code().is_none() => views.push((number, query)),
                refused => self.compare(Some(number), &create, &expected, &refused)?,
            }
            self.log.push(create);
        }
        self.read(&views)?;
        for transaction in &script.transactions {
            self.both("BEGIN")?;
            let mut is_open = true;
            for write in &transaction.writes {
                is_open &= self.both(write)?;
            }
            if is_open && transaction.is_read_within {
                self.read(&views)?;
            }
            self.both(transaction.end)?;
            self.read(&views)?;
        }
        Ok(())
    }

    /// Tells whether the statement succeeded.
    fn both(&mut self, sql: &str) -> std::result::Result<bool, Difference> {
        let (expected, found) = (self.postgres.ask(sql), self.freshet.ask(sql));
        if expected != found {
            return Err(self.difference(None, sql, &expected, &found));
        }
        self.log.push(sql.to_owned());
        Ok(expected.code().is_none())
    }

    fn read(&mut self, views: &[(usize, &String)]) -> std::result::Result<(), Difference> {
        for (number, query) in views {
            let expected = self.postgres.ask(query);
            for sql in [*query, &format!("SELECT * FROM v{number}")] {
                let found = self.freshet.ask(sql);
                self.compare(Some(*number), sql, &expected, &found)?;
            }
        }
        Ok(())
    }

    fn compare(
        &mut self,
        query: Option<usize>,
        sql: &str,
        expected: &Answer,
        found: &Answer,
    ) -> std::result::Result<(), Difference> {
        self.summary.comparisons += 1;
        self.summary.with_rows +=
            u64::from(matches!(expected, Answer::Rows { rows, .. } if !rows.is_empty()));
        self.summary.with_errors += u64::from(expected.code().is_some());
        if expected == found { Ok(()) } else { Err(self.difference(query, sql, expected, found)) }
    }

    fn difference(
        &self,
        query: Option<usize>,
        sql: &str,
        expected: &Answer,
        found: &Answer,
    ) -> Difference {
        let log: String = self.log.iter().map(|sql| format!("{sql};\n")).collect();
        Difference {
            query,
            report: format!("{log}{sql};\n-- PostgreSQL: {expected}\n-- Freshet:    {found}"),
        }
    }

    /// Drops choices of the query and statements of the script, for as long as the case fails.
    fn shrink(
        &mut self,
        mut script: Script,
        mut tape: Option<Tape>,
        mut last: Difference,
    ) -> Result<String> {
        let mut fails = |script: &Script, tape: &Option<Tape>| -> Result<bool> {
            let query = tape.clone().map(|tape| generate(script, tape).1);
            Ok(self.case(script, query.as_slice())?.map(|found| last = found).is_some())
        };
        for length in [16, 4, 2, 1] {
            let mut at = 0;
            while let Some(current) = tape.clone().filter(|tape| at < tape.len()) {
                let size = generate(&script, current.clone()).1.len();
                let candidates = current.without(at, length).map(|tape| generate(&script, tape));
                at += length;
                for (smaller, _) in candidates.into_iter().filter(|(_, sql)| sql.len() < size) {
                    if fails(&script, &Some(smaller.clone()))? {
                        (tape, at) = (Some(smaller), at - length);
                        break;
                    }
                }
            }
        }
        for position in (0..script.parts()).rev() {
            let smaller = script.without(position);
            if fails(&smaller, &tape)? {
                script = smaller;
            }
        }
        Ok(last.report)
    }
}

/// The query, and the part of the tape that made it.
fn generate(script: &Script, tape: Tape) -> (Tape, String) {
    let mut generator = Generator::new(tape, &script.tables);
    let sql = generator.statement();
    (generator.tape.used(), sql)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queries, comparisons, with_rows, with_errors, skipped, failures } = self;
        write!(
            f,
            "{queries} queries ({skipped} that PostgreSQL refuses), {comparisons} comparisons \
             ({with_rows} with rows, {with_errors} with errors), {failures} failing cases"
        )
    }
}
