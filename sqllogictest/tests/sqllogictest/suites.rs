//! Runs the files under `suites/`: all, or those whose path contains `$FRESHET_SLT`.

use std::env;
use std::path::Path;

use freshet_sqllogictest::{Options, find_files, run_files};

fn run(options: &Options) {
    let mut files = find_files(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("suites")]).unwrap();
    let wanted = env::var("FRESHET_SLT").unwrap_or_default();
    files.retain(|path| path.to_string_lossy().contains(&wanted));
    files.retain(|path| {
        options.dsn.is_none() || !path.parent().unwrap().ends_with("suites/freshet")
    });
    assert!(!files.is_empty(), "no file matches {wanted:?}");
    let reports = run_files(&files, options);
    let (failing, all) = (reports.len(), files.len());
    assert!(failing == 0, "\n{}\n{failing} of {all} files fail", reports.join("\n"));
}

#[test]
fn freshet_passes_every_suite() {
    run(&Options::default());
}

/// Shows that the expected results are PostgreSQL's, where a server is given to ask.
#[test]
fn postgres_passes_the_suites_that_are_not_about_freshet_alone() {
    if let Ok(dsn) = env::var("FRESHET_TEST_POSTGRES") {
        run(&Options { dsn: Some(dsn), plain_views: true, ..Options::default() });
    }
}
