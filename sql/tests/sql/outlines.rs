//! The scanner of literals, against the tokenizer.

use freshet_sql::tokens::{Kind, tokenize};
use freshet_sql::{Literal, LiteralKind, Scanner};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", " ", " ", " ", " ", "\n", "\r", ";", ",", "(", ")", "[", ".", "::", ":", "-", "+",
    "*", "/", "<", "=", "?", "&", "@", "#", "\\", "a", "e", "E", "u", "x", "L", "_", "é", "t1",
    "$", "$1", "$23", "$$", "0", "7", "42", "1.5", "2e3", "2E-3", "2147483647", "2147483648",
    "2147483649", "9223372036854775808", "9223372036854775809", "'", "''", "'a'", "'i''s; 1'",
    "'\\'", "'--'", "\"", "\"a'1\"", "--", "-- '1;\n", "/*", "*/", "/* '/* 2 */; */",
];

fn examples(kind: LiteralKind) -> &'static [&'static str] {
    match kind {
        LiteralKind::Int4 => &["0", "007", "2147483647"],
        LiteralKind::Int8 => &["2147483649", "9223372036854775807"],
        LiteralKind::Numeric => &["0.0", "1e5", "1.5E+2", "9223372036854775809"],
        LiteralKind::String => &["''", "''''", "'\\'", "'\"/*;--\n$$'"],
    }
}

/// Each token as it is written, but a literal only by its kind. `None` for an invalid text.
fn shape(text: &str) -> Option<Vec<&str>> {
    let spelled = tokenize(text).ok()?.into_iter().map(|token| match token.kind {
        Kind::Number => "number",
        Kind::String(_) => "string",
        _ => &text[token.at..token.end],
    });
    Some(spelled.collect())
}

#[test]
fn the_scanner_agrees_with_the_tokenizer() {
    let (mut random, mut scanner, mut compared) = (StdRng::seed_from_u64(1), Scanner::default(), 0);
    for _ in 0..30_000 {
        let length = random.random_range(1..10);
        let text: String = (0..length).map(|_| *PIECES.choose(&mut random).unwrap()).collect();
        let (Some(count), Ok(tokens)) = (scanner.scan(&text, 0), tokenize(&text)) else {
            continue;
        };
        let statements: Vec<_> = tokens
            .split(|token| token.kind == Kind::End || &text[token.at..token.end] == ";")
            .filter(|tokens| !tokens.is_empty())
            .collect();
        assert_eq!(count, statements.len(), "{text:?}");
        for (number, tokens) in statements.into_iter().enumerate() {
            let outline = scanner.outline(&text, number);
            assert_eq!(outline.span, tokens[0].at..tokens[tokens.len() - 1].end, "{text:?}");

            // Strings on adjacent lines are one token, so compare the bytes that each side covers.
            let is_literal = |kind: &Kind| matches!(kind, Kind::Number | Kind::String(_));
            let literals: Vec<_> = tokens.iter().filter(|it| is_literal(&it.kind)).collect();
            for Literal { span, .. } in outline.literals {
                let is_within = literals.iter().any(|it| it.at <= span.start && span.end <= it.end);
                assert!(is_within, "{text:?}");
            }
            for token in literals {
                let is_found = outline.literals.iter().any(|it| it.span.start == token.at);
                let written = text[token.at..token.end].trim_start_matches('0');
                let is_least = ["2147483648", "9223372036854775808"].contains(&written);
                assert_eq!(is_found, !is_least, "{text:?}");
            }

            // Another literal of the same kind changes neither the key nor any other token.
            let Some(Literal { kind, span }) = outline.literals.choose(&mut random) else {
                continue;
            };
            let (mut other, mut rescanner) = (text.clone(), Scanner::default());
            other.replace_range(span.clone(), examples(*kind).choose(&mut random).unwrap());
            assert_eq!(rescanner.scan(&other, 0), Some(count), "{text:?} {other:?}");
            let (mut key, mut other_key) = (Vec::new(), Vec::new());
            outline.write_key(&mut key);
            rescanner.outline(&other, number).write_key(&mut other_key);
            assert_eq!((key, shape(&text)), (other_key, shape(&other)), "{text:?} {other:?}");
            compared += 1;
        }
    }
    assert!(compared > 2000, "only {compared} texts had literals");
}
