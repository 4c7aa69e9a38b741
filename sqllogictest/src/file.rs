//! Runs one file, going on after a failure, and records results into it.

use std::fs;
use std::future::ready;
use std::path::Path;

use sqllogictest::{
    DefaultColumnType, ExpectedError, Normalizer, QueryExpect, Record, Runner, StatementExpect,
    TestError, TestErrorKind,
};

use crate::connection::Connection;
use crate::sandbox::Sandbox;
use crate::{Options, Result};

/// Describes each record that fails.
pub fn run(path: &Path, options: &Options) -> Result<Vec<String>> {
    let name = path.to_str().ok_or("the path is not UTF-8")?;
    let text = fs::read_to_string(path)?;
    let records = sqllogictest::parse_file(name)?;
    if !records.iter().any(|it| matches!(it, Record::Statement { .. } | Record::Query { .. })) {
        return Err("the file has no statements or queries".into());
    }

    let sandbox = Sandbox::new(options)?;
    let mut runner = Runner::new(|| {
        ready(
            sandbox.connect().map(|client| Connection { client, plain_views: options.plain_views }),
        )
    });
    runner.with_validator(rows_match);
    let mut failures: Vec<TestError> = records
        .into_iter()
        .take_while(|record| !matches!(record, Record::Halt { .. }))
        .filter_map(|record| runner.run(with_sqlstate(record)).err())
        .collect();
    drop(runner);
    let removed = sandbox.remove();

    if options.record {
        let rows = |failure: &TestError| match failure.kind() {
            TestErrorKind::QueryResultMismatch { actual, .. }
                if failure.location().file() == name =>
            {
                Some((failure.location().line() as usize, actual))
            }
            _ => None,
        };
        match failures.iter().map(rows).collect::<Option<Vec<_>>>() {
            Some(results) if results.is_empty() => {}
            Some(results) => fs::write(path, with_results(&text, &results)?)?,
            None => {}
        }
        failures.retain(|failure| rows(failure).is_none());
    }
    let describe =
        |it: &TestError| format!("{}: {}", it.location(), it.kind().to_string().trim_end());
    Ok(failures.iter().map(describe).chain(removed.err().map(|it| it.to_string())).collect())
}

/// Reads `error 22012` as that SQLSTATE, where the library sees a pattern for the message.
fn with_sqlstate(mut record: Record<DefaultColumnType>) -> Record<DefaultColumnType> {
    if let Record::Statement { expected: StatementExpect::Error(expected), .. }
    | Record::Query { expected: QueryExpect::Error(expected), .. } = &mut record
        && let ExpectedError::Inline(pattern) = expected
        && let code @ [_, _, _, _, _] = pattern.as_str().as_bytes()
        && code.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        && code.iter().any(u8::is_ascii_digit)
    {
        *expected = ExpectedError::SqlState(pattern.as_str().to_owned());
    }
    record
}

/// Spaces within values count, unlike in the library's comparison: `char(n)` pads with them.
fn rows_match(_: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let text = |separator| Vec::from_iter(actual.iter().map(|row| row.join(separator))).join("\n");
    let expected = expected.join("\n");
    text(" ") == expected || text("\t") == expected
}

/// Replaces the expected rows of the queries that start on these lines, counted from 1.
fn with_results(text: &str, results: &[(usize, String)]) -> Result<String> {
    let mut lines: Vec<&str> = text.lines().collect();
    for (line, rows) in results.iter().rev() {
        if rows.lines().any(str::is_empty) {
            return Err(format!("line {line}: an empty line in a value cannot be recorded").into());
        }
        let end = (*line..lines.len()).find(|at| lines[*at].is_empty()).unwrap_or(lines.len());
        let divider = (*line..end).find(|at| lines[*at] == "----").unwrap_or(end);
        lines.splice(divider..end, ["----"].into_iter().chain(rows.lines()));
    }
    Ok(lines.join("\n") + "\n")
}
