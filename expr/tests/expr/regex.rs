//! Regular expressions, against a matcher that follows their definition.

use std::collections::BTreeSet;

use freshet_expr::Expr;
use freshet_types::{Result, SqlState, Type, Value};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

enum Pattern {
    Letter(u8),
    Then(Box<Pattern>, Box<Pattern>),
    Or(Box<Pattern>, Box<Pattern>),
    Star(Box<Pattern>),
    NotBefore(Box<Pattern>),
}

impl Pattern {
    fn random(random: &mut StdRng, depth: u32) -> Box<Self> {
        let kind = random.random_range(0..if depth == 0 { 1 } else { 7 });
        let mut inner = || Self::random(random, depth - 1);
        Box::new(match kind {
            1 | 2 => Self::Then(inner(), inner()),
            3 => Self::Or(inner(), inner()),
            4 | 5 => Self::Star(inner()),
            6 => Self::NotBefore(inner()),
            _ => Self::Letter(random.random_range(b'a'..=b'b')),
        })
    }

    fn source(&self) -> String {
        match self {
            Self::Letter(letter) => char::from(*letter).into(),
            Self::Then(first, second) => format!("{}{}", first.source(), second.source()),
            Self::Or(one, other) => format!("(?:{}|{})", one.source(), other.source()),
            Self::Star(inner) => format!("(?:{})*", inner.source()),
            Self::NotBefore(inner) => format!("(?!{})", inner.source()),
        }
    }

    /// Where its matches from `start` end.
    fn ends(&self, text: &[u8], start: usize) -> BTreeSet<usize> {
        match self {
            Self::Letter(letter) if text.get(start) == Some(letter) => [start + 1].into(),
            Self::NotBefore(inner) if inner.ends(text, start).is_empty() => [start].into(),
            Self::Letter(_) | Self::NotBefore(_) => BTreeSet::new(),
            Self::Then(first, second) => {
                first.ends(text, start).into_iter().flat_map(|at| second.ends(text, at)).collect()
            }
            Self::Or(one, other) => &one.ends(text, start) | &other.ends(text, start),
            Self::Star(inner) => {
                let further = inner.ends(text, start).into_iter().filter(|at| *at > start);
                further.flat_map(|at| self.ends(text, at)).chain([start]).collect()
            }
        }
    }
}

fn regexp_match(text: &str, pattern: &str) -> Result<Value> {
    let arguments = [text, pattern].map(|it| Expr::Literal(Value::Text(it.into()), Type::Text));
    Expr::call("regexp_match", arguments.into())?.constant()
}

#[test]
fn the_match_is_the_first_and_then_the_longest_or_shortest_and_so_is_its_first_group() {
    let random = &mut StdRng::seed_from_u64(1);
    for _ in 0..500 {
        let (first, second) = (Pattern::random(random, 3), Pattern::random(random, 3));
        let text: String = (0..6).map(|_| random.random_range('a'..='b')).collect();
        let is_lazy = random.random();
        let bytes = text.as_bytes();
        let expected = (0..=text.len()).find_map(|start| {
            let cuts = first.ends(bytes, start).into_iter();
            let ways =
                cuts.flat_map(|cut| second.ends(bytes, cut).into_iter().map(move |end| (end, cut)));
            let (end, cut) = if is_lazy { ways.min() } else { ways.max() }?;
            Some(Value::List(
                [start..cut, cut..end].map(|part| Value::Text(text[part].into())).into(),
            ))
        });
        let greed = if is_lazy { "{1,1}?" } else { "{1,1}" };
        let pattern = format!("({}){greed}({})", first.source(), second.source());
        let found = regexp_match(&text, &pattern);
        assert_eq!(found, Ok(expected.unwrap_or(Value::Null)), "{pattern} in {text}");
    }
}

#[test]
fn any_pattern_is_matched_or_refused() {
    const PIECES: [&str; 20] = [
        "a",
        "é",
        "(",
        ")",
        "(?:",
        "(?<=",
        "[",
        "]",
        "^",
        "-",
        "*",
        "?",
        "{2",
        ",}",
        "|",
        "\\",
        "1",
        "\\1",
        "\\y",
        "[:alpha:]",
    ];
    let random = &mut StdRng::seed_from_u64(2);
    let length = |random: &mut StdRng| random.random_range(1..8);
    let mut patterns: Vec<String> = (0..2000)
        .map(|_| {
            (0..length(random)).map(|_| PIECES[random.random_range(0..PIECES.len())]).collect()
        })
        .collect();
    patterns.extend([
        "(".repeat(100_000),
        "(a)".repeat(10_000),
        "(((a{255}){255}){255}){255}".into(),
    ]);
    for pattern in patterns {
        if let Err(error) = regexp_match("aéa-1", &pattern) {
            assert_eq!(error.code(), SqlState::INVALID_REGULAR_EXPRESSION, "{pattern}");
        }
    }
}
