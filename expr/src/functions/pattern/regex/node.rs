//! The syntax tree of a regular expression.

use std::ops::Range;
use std::rc::Rc;

use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, Hir, Look};

/// Whether a part would rather match much or little.
#[derive(Clone, Copy, PartialEq)]
pub enum Greed {
    Longest,
    Shortest,
}

/// How often a part is repeated. No `max` is no limit.
#[derive(Clone, Copy)]
pub struct Count {
    pub min: u32,
    pub max: Option<u32>,
}

pub enum Kind {
    /// One character.
    Class(ClassUnicode),
    /// An anchor or a word boundary.
    Look(Look),
    /// A lookahead or a lookbehind, by its position among the pattern's.
    Around(usize),
    Sequence(Vec<Rc<Node>>),
    Choice(Vec<Rc<Node>>),
    /// A capturing group, by its number.
    Group(usize, Rc<Node>),
    Repeat(Rc<Node>, Count),
    /// A back reference: a group's number, and the group.
    Reference(usize, Rc<Node>),
}

pub struct Node {
    pub kind: Kind,
    /// That of the first quantifier that has one. A choice is greedy.
    pub greed: Option<Greed>,
    /// It has both greedy and lazy parts.
    pub is_mixed: bool,
    /// The numbers of the groups in it.
    pub groups: Range<usize>,
    pub has_reference: bool,
    /// How deep it nests, also through the groups that it refers to.
    pub depth: usize,
    /// At least the number of states in its automaton.
    pub size: usize,
}

impl Node {
    pub fn new(kind: Kind) -> Rc<Node> {
        Self::with_greed(kind, None)
    }

    pub fn with_greed(kind: Kind, greed: Option<Greed>) -> Rc<Node> {
        freshet_types::interrupt::check();
        let (greed, mut groups, children) = match &kind {
            Kind::Sequence(nodes) => (greed, 0..0, &nodes[..]),
            Kind::Choice(nodes) => (Some(Greed::Longest), 0..0, &nodes[..]),
            Kind::Group(number, node) => (greed, *number..number + 1, std::slice::from_ref(node)),
            Kind::Repeat(node, _) => (greed, 0..0, std::slice::from_ref(node)),
            Kind::Class(_) | Kind::Look(_) | Kind::Around(_) | Kind::Reference(..) => {
                (greed, 0..0, &[][..])
            }
        };
        let greed = greed.or_else(|| children.iter().find_map(|child| child.greed));
        let mut size = 1_usize;
        for child in children {
            size = size.saturating_add(child.size).saturating_add(1);
            if groups.is_empty() {
                groups = child.groups.clone();
            }
            groups.end = groups.end.max(child.groups.end);
        }
        Rc::new(Node {
            greed,
            is_mixed: children.iter().any(|child| child.is_mixed || child.opposes(greed)),
            groups,
            has_reference: matches!(kind, Kind::Reference(..))
                || children.iter().any(|child| child.has_reference),
            depth: match &kind {
                Kind::Reference(_, group) => group.depth + 1,
                _ => children.iter().map(|child| child.depth + 1).max().unwrap_or(0),
            },
            size: match &kind {
                Kind::Repeat(_, count) => {
                    size.saturating_mul(count.max.unwrap_or(count.min + 1).max(1) as usize)
                }
                Kind::Reference(_, group) => group.size,
                _ => size,
            },
            kind,
        })
    }

    /// Any text.
    pub fn anything() -> Rc<Node> {
        let any = ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)]);
        Node::new(Kind::Repeat(Node::new(Kind::Class(any)), Count { min: 0, max: None }))
    }

    pub fn opposes(&self, greed: Option<Greed>) -> bool {
        self.greed.zip(greed).is_some_and(|(own, other)| own != other)
    }

    /// Whether it is enough to know that it matches a text, and not how.
    pub fn is_plain(&self) -> bool {
        self.groups.is_empty() && !self.has_reference
    }

    /// What matches the same texts in the regex library, if that can say it.
    pub fn to_hir(&self) -> Option<Hir> {
        let all =
            |nodes: &[Rc<Node>]| nodes.iter().map(|node| node.to_hir()).collect::<Option<_>>();
        Some(match &self.kind {
            Kind::Class(class) => Hir::class(hir::Class::Unicode(class.clone())),
            Kind::Look(look) => Hir::look(*look),
            Kind::Sequence(nodes) => Hir::concat(all(nodes)?),
            Kind::Choice(nodes) => Hir::alternation(all(nodes)?),
            Kind::Group(_, node) => node.to_hir()?,
            &Kind::Repeat(ref node, Count { min, max }) => {
                let sub = Box::new(node.to_hir()?);
                // Only where a match starts is asked of it, so it may as well end soon.
                Hir::repetition(hir::Repetition { min, max, greedy: false, sub })
            }
            Kind::Around(_) | Kind::Reference(..) => return None,
        })
    }
}
