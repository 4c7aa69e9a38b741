//! Rewrites the two things in a script's source that rhai would not do exactly with a `numeric`.
//!
//! rhai reads `0.1` as a float, so where exactness is wanted it becomes `parse_decimal("0.1")`. And
//! `switch` compares only rhai's own types, so its subject goes through an operator that turns a
//! `numeric` into one of those: `switch x {` becomes `switch freshet_case() | x {`.

/// The function whose result, before `|`, makes what follows fit for `switch`.
pub const CASE: &str = "freshet_case";

/// `source` must compile.
pub fn rewrite(source: &str, has_exact_literals: bool) -> String {
    let (mut out, mut rest) = (String::new(), source);
    // For each open brace, whether it is the `${` of a string in backticks.
    let mut braces = Vec::new();
    while let Some(first) = rest.chars().next() {
        let is_word = |next: char| next.is_alphanumeric() || next == '_';
        let length = match first {
            '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            '/' if rest.starts_with("/*") => comment_length(rest),
            '"' | '\'' => quoted_length(rest, first),
            '#' if rest.trim_start_matches('#').starts_with('"') => raw_length(rest),
            '{' => {
                braces.push(false);
                1
            }
            '`' | '}' if first == '`' || braces.pop() == Some(true) => {
                let length = interpolated_length(rest);
                if rest[1..length].ends_with('{') {
                    braces.push(true);
                }
                length
            }
            '0'..='9' => number_length(rest),
            _ if is_word(first) => rest.find(|next| !is_word(next)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        if token == "switch" {
            out += &format!("switch {CASE}() |");
        } else if has_exact_literals && is_float(token) && !follows_case(after) {
            out += &format!("parse_decimal(\"{}\")", token.replace('_', ""));
        } else {
            out.push_str(token);
        }
        rest = after;
    }
    out
}

fn is_float(token: &str) -> bool {
    let plain = || token.replace('_', "");
    token.starts_with(|first: char| first.is_ascii_digit())
        && plain().parse::<i64>().is_err()
        && plain().parse::<f64>().is_ok()
}

/// Whether this comes after a case of a `switch`, which must stay a literal.
fn follows_case(after: &str) -> bool {
    let after = after.trim_start();
    after.starts_with("=>")
        || after.starts_with("if")
        || after.starts_with('|') && !after.starts_with("||")
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_decimal = !matches!(bytes.get(1), Some(b'x' | b'X'));
    let is_part = |at: &usize| match bytes[*at] {
        b'.' => bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
        b'+' | b'-' => is_decimal && bytes[at - 1] == b'e',
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    (0..bytes.len()).take_while(is_part).count()
}

/// Comments nest.
fn comment_length(text: &str) -> usize {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 2, 1);
    while depth > 0 && at < bytes.len() {
        match bytes[at..] {
            [b'/', b'*', ..] => (at, depth) = (at + 2, depth + 1),
            [b'*', b'/', ..] => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    at
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return at + 1;
        } else if character == '\\' {
            characters.next();
        }
    }
    text.len()
}

/// `#"…"#`, with any number of `#`.
fn raw_length(text: &str) -> usize {
    let hashes = text.len() - text.trim_start_matches('#').len();
    let end = text[hashes + 1..].find(&format!("\"{}", &text[..hashes]));
    end.map_or(text.len(), |end| end + 2 * (hashes + 1))
}

/// A piece of a string in backticks: up to its end, or to the next `${`.
fn interpolated_length(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() {
        match bytes[at..] {
            [b'\\', b'$', b'{', ..] => at += 3,
            [b'$', b'{', ..] => return at + 2,
            [b'`', ..] => return at + 1,
            _ => at += 1,
        }
    }
    at
}
