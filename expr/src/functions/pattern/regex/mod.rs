//! PostgreSQL's regular expressions.
//!
//! They do not choose among matches as Perl's do, and so as the regex libraries do. The match that
//! starts first wins. Of those, the longest does, or the shortest if the pattern's first quantifier
//! is lazy. Only then is it [divided](division) among the groups.
//!
//! The regex library says whether and where a match starts, if it can express the pattern. All else
//! is done by [automata](automaton), in time that is polynomial in the text. Back references alone
//! need a search, whose steps are limited.

mod automaton;
mod division;
mod flags;
mod node;
mod parser;
mod subject;

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use automaton::Automaton;
use division::{Division, Part, reserve};
pub use flags::Flags;
use freshet_types::{Error, Result, SqlState};
use node::{Kind, Node};
use regex_automata::{Input, meta};
use subject::{Subject, around_bit};

/// How many states all the automata of a pattern may have.
const MAX_STATES: usize = 4_000_000;
/// The steps that a pattern with back references may take on one text, and on each of its bytes.
const STEPS: u64 = 200_000_000;
const STEPS_PER_BYTE: u64 = 1000;
/// The library cannot be interrupted, and may take a step for each state at each byte. Beyond this many
/// such steps, the automata do its part too.
const MAX_LIBRARY_STEPS: usize = 1 << 25;
/// Nor can its compiler be interrupted, so the automata do all the work for a longer pattern.
const MAX_LIBRARY_BYTES: usize = 64 << 10;
/// The library compiles by recursion.
const COMPILER_STACK_BYTES: usize = 2 << 20;

/// Where the whole match and each group lie.
pub type Match = Vec<Option<Range<usize>>>;

fn invalid(reason: &str) -> Error {
    let message = format!("invalid regular expression: {reason}");
    Error::new(SqlState::INVALID_REGULAR_EXPRESSION, message)
}

fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

pub struct Regex {
    root: Part,
    groups: usize,
    ignores_case: bool,
    library: Option<meta::Regex>,
    /// Read from the end of a text, it matches wherever a match starts.
    starts: Automaton,
    /// For each lookaround: what matches wherever its pattern does, whether it looks behind, and
    /// whether it is negated.
    arounds: Vec<(Automaton, bool, bool)>,
}

impl Regex {
    pub fn new(source: &str, flags: Flags) -> Result<Regex> {
        let pattern = parser::parse(source, flags)?;
        let mut room = MAX_STATES;
        let root = Part::new(&pattern.root, &mut room)?;
        let joined = |first, second| Node::new(Kind::Sequence(vec![first, second]));
        let mut arounds = Vec::new();
        for parser::Around { node, is_behind, is_negated } in pattern.arounds {
            reserve(&node, &mut room)?;
            let automaton = if is_behind {
                Automaton::forward(joined(Node::anything(), node))
            } else {
                Automaton::backward(joined(node, Node::anything()))
            };
            arounds.push((automaton, is_behind, is_negated));
        }
        let library = stacker::maybe_grow(COMPILER_STACK_BYTES / 2, COMPILER_STACK_BYTES, || {
            let hir = (source.len() <= MAX_LIBRARY_BYTES).then(|| pattern.root.to_hir())??;
            meta::Regex::builder().build_from_hir(&hir).ok()
        });
        let starts = Automaton::backward(joined(pattern.root, Node::anything()));
        let (groups, ignores_case) = (pattern.groups, pattern.ignores_case);
        Ok(Regex { root, groups, ignores_case, library, starts, arounds })
    }

    /// Whether matching may give up on some text.
    pub fn can_fail(&self) -> bool {
        self.root.node.has_reference
    }

    fn library_for(&self, text: &str) -> Option<&meta::Regex> {
        let steps = self.root.node.size.saturating_mul(text.len());
        self.library.as_ref().filter(|_| steps <= MAX_LIBRARY_STEPS)
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        if let Some(library) = self.library_for(text) {
            return Ok(library.is_match(text));
        }
        if self.can_fail() {
            return Ok(self.search(text)?.find(0)?.is_some());
        }
        Ok(self.starts.shortest(&self.subject(text)?, text.len(), 0, 0)?.is_some())
    }

    /// The text, with the places at which each lookaround holds.
    fn subject<'t>(&self, text: &'t str) -> Result<Subject<'t>> {
        let mut subject = Subject { text, arounds: Vec::new(), budget: Cell::new(u64::MAX) };
        for (position, (automaton, is_behind, is_negated)) in self.arounds.iter().enumerate() {
            let mut holds = vec![*is_negated; text.len() + 1];
            let (from, limit) = if *is_behind { (0, text.len()) } else { (text.len(), 0) };
            automaton.scan(&subject, from, limit, |at| {
                holds[at] = !is_negated;
                ControlFlow::Continue(())
            })?;
            subject.arounds.resize(holds.len(), 0);
            for (constraints, holds) in subject.arounds.iter_mut().zip(holds) {
                *constraints |= if holds { around_bit(position) } else { 0 };
            }
        }
        Ok(subject)
    }

    pub fn search<'a>(&'a self, text: &'a str) -> Result<Search<'a>> {
        let (subject, mut starts) = (self.subject(text)?, Vec::new());
        if self.library_for(text).is_none() {
            starts = self.starts.all(&subject, text.len(), 0)?;
        }
        if self.can_fail() {
            subject.budget.set(STEPS + STEPS_PER_BYTE * text.len() as u64);
        }
        Ok(Search { regex: self, subject, starts })
    }
}

/// Finds matches in one text, from left to right.
pub struct Search<'a> {
    regex: &'a Regex,
    subject: Subject<'a>,
    /// Without the library: where the matches that are still to come may start, the last first.
    starts: Vec<usize>,
}

impl Search<'_> {
    /// The first match that starts at the byte `from` or later.
    pub fn find(&mut self, from: usize) -> Result<Option<Match>> {
        if let Some(library) = self.regex.library_for(self.subject.text) {
            let found = library.find(Input::new(self.subject.text).range(from..));
            return found.map_or(Ok(None), |found| self.match_at(found.start()));
        }
        while let Some(start) = self.starts.pop() {
            if start >= from
                && let Some(found) = self.match_at(start)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn match_at(&self, start: usize) -> Result<Option<Match>> {
        let (root, subject, limit) = (&self.regex.root, &self.subject, self.subject.text.len());
        let mut ends = if root.node.has_reference {
            root.automaton.all(subject, start, limit)?
        } else if root.is_lazy() {
            Vec::from_iter(root.automaton.shortest(subject, start, start, limit)?)
        } else {
            Vec::from_iter(root.automaton.longest(subject, start, limit)?)
        };
        if !root.is_lazy() {
            ends.reverse();
        }
        let groups = vec![None; self.regex.groups + 1];
        let mut division = Division { subject, ignores_case: self.regex.ignores_case, groups };
        for end in ends {
            if division.divide(root, start..end)? {
                division.groups[0] = Some(start..end);
                return Ok(Some(division.groups));
            }
        }
        Ok(None)
    }
}
