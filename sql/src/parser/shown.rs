//! A statement's text as logs and `pg_stat_activity` show it, without secrets.

use super::Parsed;
use super::ast::{Define, ObjectKind, Statement};
use super::tokens::{Kind, Token, tokenize};

/// As PostgreSQL's `track_activity_query_size`.
const MAX_BYTES: usize = 1024;

impl Parsed {
    /// All of its text, unless it may hold a secret.
    pub fn shown_whole(&self) -> std::borrow::Cow<'_, str> {
        match may_hold_secret(&self.statement) {
            true => self.shown(),
            false => self.text[self.span.clone()].into(),
        }
    }

    /// The start of its text. One that may hold a password or options ends before them.
    pub fn shown(&self) -> std::borrow::Cow<'_, str> {
        let text = &self.text[self.span.clone()];
        let text = &text[..text.floor_char_boundary(MAX_BYTES)];
        if !may_hold_secret(&self.statement) {
            return text.into();
        }
        let tokens = whole_tokens(text);
        let is_safe = |token: &&Token| match token.kind {
            Kind::Symbol => matches!(&text[token.at..token.end], "." | ","),
            Kind::Word(_) | Kind::Quoted(_) => true,
            _ => false,
        };
        let safe = tokens.iter().take_while(is_safe).count();
        let is_whole = tokens[..safe].last().is_some_and(|last| last.end == self.span.len());
        let rest = if is_whole { "" } else { " ..." };
        (spell(text, &tokens[..safe]) + rest).into()
    }
}

/// What [`Parsed::shown`] gave, on one line, without its comments and the contents of its strings.
pub fn without_strings(shown: &str) -> String {
    spell(shown, &whole_tokens(shown))
}

fn may_hold_secret(statement: &Statement) -> bool {
    use ObjectKind::{Model, Secret, Sink, Source};
    match statement {
        Statement::Sequence(steps) => steps.iter().any(may_hold_secret),
        Statement::Define(define) => match &**define {
            Define::Alter(alter) => matches!(alter.kind, Source | Sink | Secret | Model),
            Define::Access(_)
            | Define::Defaults(_)
            | Define::Source(_)
            | Define::Sink { .. }
            | Define::Secret { .. }
            | Define::Model { .. } => true,
            _ => false,
        },
        _ => false,
    }
}

/// The text may have been cut inside a string or a comment, which is then left out.
fn whole_tokens(mut text: &str) -> Vec<Token> {
    loop {
        match tokenize(text) {
            Ok(tokens) => return tokens.into_iter().filter(|it| it.kind != Kind::End).collect(),
            Err(_) => text = &text[..text.rfind(['\'', '"', '$', '/']).unwrap_or(0)],
        }
    }
}

fn spell(text: &str, tokens: &[Token]) -> String {
    let (mut line, mut end) = (String::new(), 0);
    for token in tokens {
        line.extend((token.at > end).then_some(' '));
        line += match token.kind {
            Kind::String(_) => "'...'",
            _ => &text[token.at..token.end],
        };
        end = token.end;
    }
    line
}
