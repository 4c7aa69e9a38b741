//! The patterns of a template for numbers.

use freshet_types::{Error, Result, SqlState};

use super::{take_literal, take_pattern};

/// Each comes before any that it starts with.
const PATTERNS: &str = "9 0 . , B C D G L SG SP S MI PL PR RN TH V EEEE FM";

/// The patterns that may not come before each of these.
const CONFLICTS: &[(&str, &[&str])] = &[
    ("9", &["PR"]),
    ("0", &["PR"]),
    (".", &[".", "V"]),
    ("V", &["."]),
    ("S", &["S", "MI", "PL", "SG", "PR"]),
    ("MI", &["S"]),
    ("PL", &["S"]),
    ("SG", &["S"]),
    ("PR", &["S", "MI", "PL", "SG"]),
    ("EEEE", &["FM", "S", "MI", "PL", "SG", "PR", "RN", "V"]),
];

pub enum Token {
    /// By its name, with `.` for `D` and `,` for `G`, and whether it is in upper case.
    Pattern(&'static str, bool),
    Text(String),
}

#[derive(Default)]
pub struct Template {
    pub tokens: Vec<Token>,
    /// The patterns that it has, each once.
    names: Vec<&'static str>,
    /// The places before and after the point.
    pub whole: usize,
    pub fraction: usize,
    /// The nines after `V`, which are among the whole places.
    pub shift: usize,
    /// The first whole place that shows a zero, and how many places there are up to the last `0`.
    pub first_zero: Option<usize>,
    pub zeros_end: usize,
    /// How many whole places come before `S`, if that is before the point. Those after `V` do not count.
    pub places_before_sign: Option<usize>,
}

impl Template {
    pub fn new(mut text: &str) -> Result<Template> {
        let mut template = Template::default();
        while !text.is_empty() {
            freshet_types::interrupt::check();
            let is_upper = text.starts_with(char::is_uppercase);
            match PATTERNS.split(' ').find(|name| take_pattern(&mut text, name)) {
                Some("D") => template.add(".", is_upper)?,
                Some("G") => template.add(",", is_upper)?,
                Some(name) => template.add(name, is_upper)?,
                None => template.tokens.push(Token::Text(take_literal(&mut text))),
            }
        }
        Ok(template)
    }

    fn add(&mut self, name: &'static str, is_upper: bool) -> Result<()> {
        let conflicts = CONFLICTS.iter().filter(|(later, _)| *later == name).flat_map(|it| it.1);
        if let Some(earlier) = conflicts.chain(&["EEEE"]).find(|earlier| self.has(earlier)) {
            let message =
                format!("cannot use \"{name}\" after \"{earlier}\" in a number's template");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message));
        }
        let is_whole = !self.has(".");
        match name {
            "9" | "0" if !is_whole => self.fraction += 1,
            "9" | "0" => self.whole += 1,
            "S" if is_whole => self.places_before_sign = Some(self.whole - self.shift),
            _ => {}
        }
        self.shift += usize::from(name == "9" && self.has("V"));
        if name == "0" {
            self.zeros_end = self.whole + self.fraction - self.shift;
            if is_whole {
                self.first_zero.get_or_insert(self.zeros_end - 1);
            }
        }
        if !self.has(name) {
            self.names.push(name);
        }
        self.tokens.push(Token::Pattern(name, is_upper));
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(&name)
    }
}
