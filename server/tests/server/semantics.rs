//! What functions, casts and operators' state come to, against the record of this version of the
//! semantics. A change that is not in the stamp would leave stored views wrong.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use freshet_expr::resolve::{Parameter, Signature};
use freshet_expr::{AggregateFunction, Expr, Function, SetFunction};
use freshet_server::semantics::VERSION;
use freshet_types::{Batch, TimeZone, Type, Value, text};

use crate::support::Fixture;

/// The most calls of one overload.
const CALLS: usize = 150;

const SAMPLES: &[(&str, &[&str])] = &[
    ("bool", &["t", "f"]),
    ("int2", &["-3", "0", "2", "7"]),
    ("int4", &["-3", "0", "2", "7", "65"]),
    ("int8", &["-3", "0", "2", "7"]),
    ("oid", &["0", "23"]),
    ("float4", &["-2.5", "0", "0.1", "Infinity"]),
    ("float8", &["-2.5", "0", "0.1", "3", "1e300", "NaN"]),
    ("numeric", &["-2.50", "0", "0.125", "3", "12.5", "NaN"]),
    (
        "text",
        &[
            "",
            "a",
            "Straße İ 4711 ǆ",
            "lot4711, <b>Lot</b> 12",
            "(.*?)(\\d+)",
            "%o_4%",
            "g",
            "hex",
            "UTF8",
            "month",
            "epoch",
            "2024-03-31 02:30",
            "YYYY-MM-DD HH24:MI",
            "FMDay IW Mon",
            "9G990D99S",
            "Europe/Berlin",
        ],
    ),
    ("bpchar", &["", "a  "]),
    ("varchar", &["", "12 "]),
    ("name", &["a"]),
    ("bytea", &["", "\\x00ff41", "<p>One.</p><p>Two &amp; three.</p>"]),
    ("date", &["2024-02-29", "0044-03-15 BC", "infinity"]),
    ("time", &["00:00", "23:59:59.5"]),
    ("timestamp", &["2024-03-31 02:30", "1999-12-31 23:59:59.5", "-infinity"]),
    ("timestamptz", &["2024-10-27 00:30Z", "1969-12-31 23:59:59.5Z", "infinity"]),
    ("interval", &["1 mon 2 days 03:04:05.6", "-36 hours", "90 days"]),
    ("uuid", &["0190a3b2-7c4d-7e5f-8a6b-1c2d3e4f5a6b"]),
    ("json", &[r#"{"b": 1.50, "a": [1, null], "b": {"a": "é"}}"#, "[3, \"a\"]", "2"]),
    ("jsonb", &[r#"{"b": 1.50, "a": [1, null], "c": {"a": "é"}}"#, "[3, \"a\"]", "2"]),
    ("vector", &["[1,2]", "[0,-0.5]"]),
    ("int4[]", &["{}", "{2,NULL,7,2}"]),
    ("text[]", &["{a}", "{a,0}"]),
    ("float4[]", &["{0.5,1}"]),
    ("float8[]", &["{0.25,0.5}"]),
];

const VIEWS: &[(&str, &str)] = &[
    ("groups", "SELECT k, count(*), sum(n), avg(x), min(s), count(DISTINCT n) AS kinds, mode() WITHIN GROUP (ORDER BY n),
        percentile_disc(0.5) WITHIN GROUP (ORDER BY n), approx_count_distinct(n) FROM t GROUP BY k"),
    ("errors", "SELECT k, 1 / (count(*) - 5) FROM t WHERE 1 / (n - 9) < 5 GROUP BY k"),
    ("joins", "SELECT a.n, b.s FROM t a LEFT JOIN t b ON b.k = a.k AND b.n BETWEEN a.n AND a.n + 4"),
    ("top", "SELECT DISTINCT ON (k) k, n FROM t ORDER BY k, x DESC"),
    ("windows", "SELECT n, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w, ntile(2) OVER w,
        lag(s) OVER w, nth_value(s, 2) OVER w, sum(x) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY n)"),
    ("recursion", "WITH RECURSIVE r AS (SELECT 1 AS m UNION SELECT n FROM r JOIN t ON k = m) TABLE r"),
    ("hops", "SELECT window_start, count(*) FROM HOP(t, at, '2 min', '4 min') GROUP BY 1"),
    ("sessions", "SELECT DISTINCT window_start, window_end FROM SESSION(t, at, '4 min', k)"),
    ("deduplicate", "SELECT * FROM deduplicate(t, instance => k, value => s)"),
];

/// What came of each subject.
type Outcomes = BTreeMap<String, String>;

fn samples(parameter: &Parameter) -> Vec<(&'static str, &'static str)> {
    let name = match parameter {
        Parameter::Exact(ty) => {
            ty.element().map_or(ty.name().to_owned(), |it| format!("{}[]", it.name()))
        }
        Parameter::Array | Parameter::CompatibleArray => "int4[]".to_owned(),
        Parameter::Any => "numeric".to_owned(),
        _ => "int4".to_owned(),
    };
    let found = SAMPLES.iter().filter(|(ty, _)| *ty == name);
    found.flat_map(|(ty, texts)| texts.iter().map(move |text| (*ty, *text))).collect()
}

/// Lists of arguments, spread evenly over all that the samples make.
fn calls(signature: &Signature) -> Vec<Vec<(&'static str, &'static str)>> {
    let choices: Vec<_> = signature.parameters.iter().map(samples).collect();
    let count: usize = choices.iter().map(Vec::len).product();
    let call = |number: usize| {
        let mut rest = if count > CALLS { number * 7919 % count } else { number };
        let pick = |choice: &Vec<_>| {
            let picked = choice[rest % choice.len()];
            rest /= choice.len();
            picked
        };
        choices.iter().map(pick).collect()
    };
    (0..count.min(CALLS)).map(call).collect()
}

fn literal((name, written): (&str, &str)) -> Expr {
    let element = Type::from_name(name.trim_end_matches("[]")).unwrap();
    let ty = if name.ends_with("[]") { Type::array(element) } else { element };
    Expr::Literal(text::parse(written, &ty, &TimeZone::utc()).unwrap(), ty)
}

fn sql((ty, written): &(&str, &str)) -> String {
    format!("'{written}'::{ty}")
}

fn functions(outcomes: &mut Outcomes) {
    let is_pure = |it: &Function| !it.is_volatile() && !it.reads_session() && it.task().is_none();
    for function in Function::all().filter(is_pure).filter(|it| !it.name().starts_with("freshet_"))
    {
        let outcome = outcomes.entry(format!("{function:?}")).or_default();
        for arguments in calls(function.signature()) {
            let call = Expr::call(function.name(), arguments.into_iter().map(literal).collect());
            match call
                .and_then(|call| call.evaluate(&Batch::new(Vec::new(), 1), &Default::default()))
                .map(|it| Value::get(&it, 0))
            {
                // The last digits are those of the system's mathematical library.
                Ok(Value::Float(value)) => writeln!(outcome, "{value:.5e}"),
                other => writeln!(outcome, "{other:?}"),
            }
            .unwrap();
        }
    }
}

fn statements(outcomes: &mut Outcomes) {
    let fixture = Fixture::new("");
    let mut client = fixture.client();
    let mut note = |subject: String, query: String| {
        writeln!(outcomes.entry(subject).or_default(), "{:?}", client.attempt(&query)).unwrap();
    };
    for function in SetFunction::all() {
        for arguments in calls(function.signature()).iter().take(12) {
            let arguments = arguments.iter().map(sql).collect::<Vec<_>>().join(", ");
            note(
                format!("{function:?}"),
                format!("SELECT {}({arguments}) LIMIT 20", function.name()),
            );
        }
    }
    for (from, texts) in SAMPLES {
        let rows = texts.iter().map(|text| format!("({})", sql(&(from, text)))).collect::<Vec<_>>();
        for (to, _) in SAMPLES {
            for row in rows.iter().take(if *from == "text" { usize::MAX } else { 3 }) {
                note(format!("cast({from})"), format!("SELECT {row}::{to}"));
            }
        }
        if ["bool", "int4", "float4", "numeric", "text", "interval"].contains(from) {
            let values = format!("FROM (VALUES {}) AS v (x)", rows[..rows.len() - 1].join(", "));
            for function in AggregateFunction::ALL {
                for call in ["(x)", "(x, x)", "(0.3) WITHIN GROUP (ORDER BY x)"] {
                    note(
                        format!("aggregate({function})"),
                        format!("SELECT {function}{call} {values}"),
                    );
                }
            }
        }
    }
}

/// The entries of a view's indexes. Their names are left out, since those depend on oids.
fn state(outcomes: &mut Outcomes) {
    for (name, query) in VIEWS {
        let fixture = Fixture::new(&format!(
            "CREATE TABLE t (n int PRIMARY KEY, k int, x numeric, s text, at timestamp);
             CREATE MATERIALIZED VIEW v AS {query}"
        ));
        fixture.client().run(
            "INSERT INTO t SELECT n, n % 3, n * 1.5, chr(97 + n % 5), timestamp '2020-01-01' + n * n * interval '10 s'
             FROM generate_series(1, 14) n",
        );
        let snapshot = fixture.database.snapshot();
        let contents = |id| {
            let entries =
                snapshot.index(id).scan().map(|it| format!("{:?}", (it.key, it.row, it.weight)));
            entries.collect::<String>()
        };
        let mut indexes: Vec<String> = snapshot.index_ids().into_iter().map(contents).collect();
        indexes.sort();
        outcomes.insert(format!("state({name})"), indexes.concat());
    }
}

fn hash(outcome: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, outcome.as_bytes());
    digest.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// With `FRESHET_RECORD=1` it writes the record, but changes no line unless the version was raised.
#[test]
fn results_change_only_with_the_version() {
    let mut outcomes = Outcomes::new();
    [functions, statements, state].iter().for_each(|part| part(&mut outcomes));
    outcomes.retain(|_, outcome| !outcome.is_empty());
    let hashes: Outcomes = outcomes.into_iter().map(|(subject, it)| (subject, hash(&it))).collect();

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/semantics.txt");
    let recorded = std::fs::read_to_string(&path).unwrap();
    let mut lines = recorded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let version: u32 = lines.next().unwrap().1.parse().unwrap();
    let changed = lines.filter(|(subject, old)| hashes.get(*subject).is_none_or(|new| new != old));
    let changed: Vec<_> = changed.map(|(subject, _)| subject).collect();
    assert!(changed.is_empty() || VERSION > version, "raise semantics::VERSION, for {changed:?}");

    let lines = hashes.iter().map(|(subject, hash)| format!("{subject} {hash}\n"));
    let record = format!("version {VERSION}\n{}", lines.collect::<String>());
    if std::env::var_os("FRESHET_RECORD").is_some() {
        std::fs::write(path, record).unwrap();
    } else {
        assert!(
            record == recorded,
            "record the results, by running this test with FRESHET_RECORD=1"
        );
    }
}
