//! Finds where the matches of a part end, or start, in one pass over the text.
//!
//! It is a Thompson automaton that is made deterministic as it runs: each set of states that is
//! reached is numbered, and so is each move between sets. A back reference stands for anything that
//! its group could match, so the answers for a part that has one include some that are false.

use std::cell::{OnceCell, RefCell};
use std::ops::ControlFlow;
use std::rc::Rc;

use freshet_types::{Result, interrupt};
use hashbrown::HashMap;
use recursive::recursive;

use super::node::{Kind, Node};
use super::subject::{Constraints, Subject, around_bit, look_bit};

/// The sets and moves that are remembered take about this many words, and are then forgotten.
const MAX_CACHE_WORDS: usize = 1 << 18;
const UNKNOWN: u32 = u32::MAX;
const ACCEPT: u32 = 0;

enum State {
    Accept,
    /// Takes a character of a class.
    Take(Rc<Node>, u32),
    Fork(u32, u32),
    Require(Constraints, u32),
}

pub struct Automaton {
    node: Rc<Node>,
    is_backward: bool,
    machine: OnceCell<RefCell<Machine>>,
}

impl Automaton {
    pub fn forward(node: Rc<Node>) -> Self {
        Self { node, is_backward: false, machine: OnceCell::new() }
    }

    pub fn backward(node: Rc<Node>) -> Self {
        Self { node, is_backward: true, machine: OnceCell::new() }
    }

    /// Reads from the byte `from` towards `limit`, and visits each position up to which it matches.
    pub fn scan(
        &self,
        subject: &Subject,
        from: usize,
        limit: usize,
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) -> Result<()> {
        let machine =
            self.machine.get_or_init(|| Machine::new(&self.node, self.is_backward).into());
        let machine = &mut *machine.borrow_mut();
        let mut rest = subject.text[from.min(limit)..from.max(limit)].chars();
        let (mut at, mut set) = (from, machine.start());
        while !machine.sets[set].states.is_empty() {
            interrupt::check();
            if machine.sets[set].awaited != 0 {
                let holding = subject.constraints(at);
                if holding & machine.sets[set].awaited != 0 {
                    set = machine.satisfy(set, holding);
                }
            }
            if machine.sets[set].accepts && visit(at).is_break() {
                break;
            }
            let Some(character) = (if self.is_backward { rest.next_back() } else { rest.next() })
            else {
                break;
            };
            at = if self.is_backward {
                at - character.len_utf8()
            } else {
                at + character.len_utf8()
            };
            set = machine.take(set, character);
        }
        subject.spend(1 + at.abs_diff(from))
    }

    /// All the positions that [`Automaton::scan`] visits, in its order.
    pub fn all(&self, subject: &Subject, from: usize, limit: usize) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        self.scan(subject, from, limit, |at| {
            found.push(at);
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    /// The end of the longest match from `from` that goes no further than `limit`.
    pub fn longest(&self, subject: &Subject, from: usize, limit: usize) -> Result<Option<usize>> {
        let mut found = None;
        self.scan(subject, from, limit, |at| {
            found = Some(at);
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    /// The end of the shortest match from `from` that ends between `least` and `limit`.
    pub fn shortest(
        &self,
        subject: &Subject,
        from: usize,
        least: usize,
        limit: usize,
    ) -> Result<Option<usize>> {
        let mut found = None;
        self.scan(subject, from, limit, |at| {
            if at < least {
                return ControlFlow::Continue(());
            }
            found = Some(at);
            ControlFlow::Break(())
        })?;
        Ok(found)
    }
}

/// States that the automaton is in at once. None is a fork.
struct Set {
    states: Rc<[u32]>,
    accepts: bool,
    /// The constraints that some of them wait for.
    awaited: Constraints,
    after_ascii: Box<[u32; 128]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Move {
    Take(char),
    Satisfy(Constraints),
}

#[derive(Default)]
struct Machine {
    states: Vec<State>,
    entry: u32,
    /// The constraints that any state requires.
    required: Constraints,
    sets: Vec<Set>,
    numbers: HashMap<Rc<[u32]>, usize>,
    moves: HashMap<(usize, Move), usize>,
    start: Option<usize>,
    cache_words: usize,
}

impl Machine {
    fn new(node: &Rc<Node>, is_backward: bool) -> Self {
        let mut machine = Self { states: vec![State::Accept], ..Self::default() };
        machine.entry = machine.compile(node, ACCEPT, is_backward, true);
        machine
    }

    fn add(&mut self, state: State) -> u32 {
        interrupt::check();
        if let State::Require(constraint, _) = state {
            self.required |= constraint;
        }
        self.states.push(state);
        self.states.len() as u32 - 1
    }

    /// The state from which matching `node` leads to `next`.
    #[recursive]
    fn compile(&mut self, node: &Rc<Node>, next: u32, is_backward: bool, constrains: bool) -> u32 {
        match &node.kind {
            Kind::Class(_) => self.add(State::Take(node.clone(), next)),
            Kind::Look(_) | Kind::Around(_) if !constrains => next,
            Kind::Look(look) => self.add(State::Require(look_bit(*look), next)),
            Kind::Around(position) => self.add(State::Require(around_bit(*position), next)),
            Kind::Group(_, inner) => self.compile(inner, next, is_backward, constrains),
            // The group's constraints held where it matched, and need not hold here.
            Kind::Reference(_, group) => self.compile(group, next, is_backward, false),
            Kind::Sequence(nodes) => {
                let mut entry = next;
                for position in 0..nodes.len() {
                    let position = if is_backward { position } else { nodes.len() - 1 - position };
                    entry = self.compile(&nodes[position], entry, is_backward, constrains);
                }
                entry
            }
            Kind::Choice(nodes) => {
                let mut entry = self.compile(&nodes[0], next, is_backward, constrains);
                for node in &nodes[1..] {
                    let other = self.compile(node, next, is_backward, constrains);
                    entry = self.add(State::Fork(entry, other));
                }
                entry
            }
            Kind::Repeat(inner, count) => {
                let mut entry = next;
                if let Some(max) = count.max {
                    for _ in count.min..max {
                        let once_more = self.compile(inner, entry, is_backward, constrains);
                        entry = self.add(State::Fork(once_more, next));
                    }
                } else {
                    entry = self.add(State::Fork(next, next));
                    let once_more = self.compile(inner, entry, is_backward, constrains);
                    self.states[entry as usize] = State::Fork(once_more, next);
                }
                for _ in 0..count.min {
                    entry = self.compile(inner, entry, is_backward, constrains);
                }
                entry
            }
        }
    }

    fn start(&mut self) -> usize {
        let start = self.start.unwrap_or_else(|| self.closure(vec![self.entry], 0));
        *self.start.insert(start)
    }

    #[inline]
    fn take(&mut self, set: usize, character: char) -> usize {
        match self.sets[set].after_ascii.get(character as usize) {
            Some(&next) if next != UNKNOWN => next as usize,
            _ => self.follow(set, Move::Take(character)),
        }
    }

    fn satisfy(&mut self, set: usize, holding: Constraints) -> usize {
        self.follow(set, Move::Satisfy(holding & self.required))
    }

    fn follow(&mut self, mut set: usize, step: Move) -> usize {
        if let Some(next) = self.moves.get(&(set, step)) {
            return *next;
        }
        let states = self.sets[set].states.clone();
        if self.cache_words > MAX_CACHE_WORDS {
            (self.sets, self.numbers, self.moves) = Default::default();
            (self.start, self.cache_words) = (None, 0);
            set = self.number(states.clone());
        }
        let next = match step {
            Move::Satisfy(holding) => self.closure(states.to_vec(), holding),
            Move::Take(character) => {
                let after = |state: &u32| match &self.states[*state as usize] {
                    State::Take(class, next) if has(class, character) => Some(*next),
                    _ => None,
                };
                self.closure(states.iter().filter_map(after).collect(), 0)
            }
        };
        match step {
            Move::Take(character) if character.is_ascii() => {
                self.sets[set].after_ascii[character as usize] = next as u32;
            }
            _ => {
                self.moves.insert((set, step), next);
                self.cache_words += 8;
            }
        }
        next
    }

    /// The set that these states lead to without taking a character.
    fn closure(&mut self, mut pending: Vec<u32>, holding: Constraints) -> usize {
        let (mut seen, mut reached) = (vec![false; self.states.len()], Vec::new());
        while let Some(state) = pending.pop() {
            if std::mem::replace(&mut seen[state as usize], true) {
                continue;
            }
            match self.states[state as usize] {
                State::Fork(one, other) => pending.extend([one, other]),
                State::Require(constraint, next) if constraint & holding != 0 => pending.push(next),
                _ => reached.push(state),
            }
        }
        reached.sort_unstable();
        self.number(reached.into())
    }

    fn number(&mut self, states: Rc<[u32]>) -> usize {
        if let Some(number) = self.numbers.get(&states) {
            return *number;
        }
        let mut awaited = 0;
        for state in states.iter() {
            if let State::Require(constraint, _) = self.states[*state as usize] {
                awaited |= constraint;
            }
        }
        self.cache_words += states.len() + 128;
        self.numbers.insert(states.clone(), self.sets.len());
        let (accepts, after_ascii) = (states.first() == Some(&ACCEPT), Box::new([UNKNOWN; 128]));
        self.sets.push(Set { states, accepts, awaited, after_ascii });
        self.sets.len() - 1
    }
}

fn has(class: &Node, character: char) -> bool {
    let Kind::Class(class) = &class.kind else { return false };
    let ranges = class.ranges();
    let found = ranges.get(ranges.partition_point(|range| range.end() < character));
    found.is_some_and(|range| range.start() <= character)
}
