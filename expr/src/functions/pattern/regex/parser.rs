//! Reads the syntax of PostgreSQL's advanced regular expressions. The classes are the C locale's.

use std::rc::Rc;

use freshet_types::{Error, Result};
use recursive::recursive;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange, Look};

use super::node::{Count, Greed, Kind, Node};
use super::subject::MAX_AROUNDS;
use super::{Flags, invalid, too_complex};

const MAX_COUNT: u32 = 255;
const MAX_DEPTH: usize = 100;

/// Each class's ranges, as pairs of characters.
const CLASSES: &[(&str, &[u8])] = &[
    ("alnum", b"09AZaz"),
    ("alpha", b"AZaz"),
    ("ascii", b"\0\x7f"),
    ("blank", b"\t\t  "),
    ("cntrl", b"\0\x1f\x7f\x9f"),
    ("digit", b"09"),
    ("graph", b"!~"),
    ("lower", b"az"),
    ("print", b" ~"),
    ("punct", b"!/:@[`{~"),
    ("space", b"\t\r  "),
    ("upper", b"AZ"),
    ("word", b"09AZ__az"),
    ("xdigit", b"09AFaf"),
];

pub struct Pattern {
    pub root: Rc<Node>,
    pub groups: usize,
    /// Inner ones come before those that hold them.
    pub arounds: Vec<Around>,
    pub ignores_case: bool,
}

/// A lookahead or a lookbehind.
pub struct Around {
    pub node: Rc<Node>,
    pub is_behind: bool,
    pub is_negated: bool,
}

pub fn parse(mut source: &str, mut flags: Flags) -> Result<Pattern> {
    if !flags.literal {
        if let Some(rest) = source.strip_prefix("***=") {
            (source, flags.literal) = (rest, true);
        } else {
            source = source.strip_prefix("***:").unwrap_or(source);
        }
    }
    if !flags.literal
        && let Some(options) = source.strip_prefix("(?")
        && options.starts_with(|first: char| first.is_ascii_alphabetic())
    {
        let bad = || invalid("invalid embedded option");
        let (letters, rest) = options.split_once(')').ok_or_else(bad)?;
        if !letters.chars().all(|letter| "bceimnpqstwx".contains(letter)) {
            return Err(bad());
        }
        (source, flags) = (rest, flags.with(letters)?);
    }
    let mut parser = Parser {
        rest: source,
        flags,
        groups: Vec::new(),
        arounds: Vec::new(),
        depth: 0,
        is_in_around: false,
    };
    let root = if flags.literal {
        Node::new(Kind::Sequence(source.chars().map(|next| parser.literal(next)).collect()))
    } else {
        let root = parser.choice()?;
        if !parser.rest.is_empty() {
            return Err(invalid("parentheses () not balanced"));
        }
        root
    };
    let Parser { groups, arounds, .. } = parser;
    Ok(Pattern { root, groups: groups.len(), arounds, ignores_case: flags.ignores_case })
}

/// What a backslash or a member of a bracket stands for.
enum Item {
    Character(char),
    Class(ClassUnicode),
    Look(Look),
    Reference(usize),
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    /// Those that have been opened; `None` until they are closed.
    groups: Vec<Option<Rc<Node>>>,
    arounds: Vec<Around>,
    depth: usize,
    /// Parentheses do not capture in a lookahead or a lookbehind.
    is_in_around: bool,
}

impl Parser<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// Skips comments, and in the expanded syntax white space.
    fn skip_blanks(&mut self) {
        loop {
            if self.flags.expanded {
                self.rest = self.rest.trim_start_matches(|c| matches!(c, ' ' | '\t'..='\r'));
            }
            let end = if self.flags.expanded && self.eat("#") {
                '\n'
            } else if self.eat("(?#") {
                ')'
            } else {
                return;
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    #[recursive]
    fn choice(&mut self) -> Result<Rc<Node>> {
        let mut branches = vec![self.branch()?];
        while self.eat("|") {
            branches.push(self.branch()?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Node::new(Kind::Choice(branches)) })
    }

    fn branch(&mut self) -> Result<Rc<Node>> {
        let mut nodes = Vec::new();
        loop {
            self.skip_blanks();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(Node::new(Kind::Sequence(nodes)));
            }
            if self.quantifier()?.is_some() {
                return Err(invalid("quantifier operand invalid"));
            }
            let atom = self.atom()?;
            self.skip_blanks();
            let is_constraint = matches!(atom.kind, Kind::Look(_) | Kind::Around(_));
            match if is_constraint { None } else { self.quantifier()? } {
                None => nodes.push(atom),
                Some((Count { max: Some(0), .. }, _)) => {}
                Some((count, greed)) => {
                    nodes.push(Node::with_greed(Kind::Repeat(atom, count), greed))
                }
            }
        }
    }

    /// An exact count, `{n}`, has no greed.
    fn quantifier(&mut self) -> Result<Option<(Count, Option<Greed>)>> {
        let (start, mut has_greed) = (self.rest, true);
        let (min, max) = match self.next() {
            Some('*') => (0, None),
            Some('+') => (1, None),
            Some('?') => (0, Some(1)),
            Some('{') if let Some(min) = self.bound()? => {
                has_greed = self.eat(",");
                let max = if has_greed { self.bound()? } else { Some(min) };
                if self.rest.is_empty() {
                    return Err(invalid("braces {} not balanced"));
                }
                if !self.eat("}") || max.is_some_and(|max| max < min) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                (min, max)
            }
            _ => {
                self.rest = start;
                return Ok(None);
            }
        };
        let greed = if self.eat("?") { Greed::Shortest } else { Greed::Longest };
        Ok(Some((Count { min, max }, has_greed.then_some(greed))))
    }

    fn bound(&mut self) -> Result<Option<u32>> {
        if self.flags.expanded {
            self.skip_blanks();
        }
        let bound = self.digits(10, 1, usize::MAX);
        if self.flags.expanded {
            self.skip_blanks();
        }
        if bound > Some(MAX_COUNT) {
            Err(invalid("invalid repetition count(s)"))
        } else {
            Ok(bound)
        }
    }

    /// Takes a number of so many digits. One that is too large gives the largest.
    fn digits(&mut self, radix: u32, least: usize, most: usize) -> Option<u32> {
        let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        if length < least {
            return None;
        }
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some(u32::from_str_radix(digits, radix).unwrap_or(u32::MAX))
    }

    fn atom(&mut self) -> Result<Rc<Node>> {
        let lines = self.flags.anchors_lines;
        let item = match self.next().expect("a branch stops at the end") {
            '(' => return self.parenthesized(),
            '[' if self.eat("[:<:]]") => Item::Look(Look::WordStartAscii),
            '[' if self.eat("[:>:]]") => Item::Look(Look::WordEndAscii),
            '[' => Item::Class(self.bracket()?),
            '.' => Item::Class(self.negated(ClassUnicode::empty())),
            '^' => Item::Look(if lines { Look::StartLF } else { Look::Start }),
            '$' => Item::Look(if lines { Look::EndLF } else { Look::End }),
            '\\' => self.escape()?,
            character => Item::Character(character),
        };
        Ok(match item {
            Item::Character(character) => self.literal(character),
            Item::Class(class) => Node::new(Kind::Class(class)),
            Item::Look(look) => Node::new(Kind::Look(look)),
            Item::Reference(number) => match self.groups.get(number - 1) {
                Some(Some(group)) if !self.is_in_around => {
                    Node::new(Kind::Reference(number, group.clone()))
                }
                _ => return Err(invalid("invalid backreference number")),
            },
        })
    }

    fn literal(&self, character: char) -> Rc<Node> {
        Node::new(Kind::Class(self.range(character, character)))
    }

    fn range(&self, first: char, last: char) -> ClassUnicode {
        let mut class = ClassUnicode::new([ClassUnicodeRange::new(first, last)]);
        if self.flags.ignores_case {
            class.case_fold_simple();
        }
        class
    }

    fn negated(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.flags.stops_at_newline {
            class.push(ClassUnicodeRange::new('\n', '\n'));
        }
        class.negate();
        class
    }

    /// What follows an opening parenthesis.
    fn parenthesized(&mut self) -> Result<Rc<Node>> {
        let arounds =
            [("?=", false, false), ("?!", false, true), ("?<=", true, false), ("?<!", true, true)];
        if let Some((_, is_behind, is_negated)) =
            arounds.into_iter().find(|(mark, ..)| self.eat(mark))
        {
            let was_in_around = std::mem::replace(&mut self.is_in_around, true);
            let node = self.enclosed()?;
            self.is_in_around = was_in_around;
            if self.arounds.len() == MAX_AROUNDS {
                return Err(too_complex());
            }
            self.arounds.push(Around { node, is_behind, is_negated });
            return Ok(Node::new(Kind::Around(self.arounds.len() - 1)));
        }
        if self.eat("?:") || self.is_in_around {
            return self.enclosed();
        }
        self.groups.push(None);
        let number = self.groups.len();
        let node = self.enclosed()?;
        self.groups[number - 1] = Some(node.clone());
        Ok(Node::new(Kind::Group(number, node)))
    }

    fn enclosed(&mut self) -> Result<Rc<Node>> {
        if self.depth == MAX_DEPTH {
            return Err(too_complex());
        }
        self.depth += 1;
        let node = self.choice()?;
        self.depth -= 1;
        // Parentheses add up to four levels each, and references more.
        if node.depth > 4 * MAX_DEPTH {
            return Err(too_complex());
        }
        if self.eat(")") { Ok(node) } else { Err(invalid("parentheses () not balanced")) }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Result<Item> {
        let bad = || invalid("invalid escape \\ sequence");
        let start = self.rest;
        let code = match self.next().ok_or_else(bad)? {
            letter @ ('d' | 's' | 'w' | 'D' | 'S' | 'W') => {
                let mut class = self.named_class(match letter.to_ascii_lowercase() {
                    'd' => "digit",
                    's' => "space",
                    _ => "word",
                })?;
                if letter.is_ascii_uppercase() {
                    class.negate();
                }
                return Ok(Item::Class(class));
            }
            'A' => return Ok(Item::Look(Look::Start)),
            'Z' => return Ok(Item::Look(Look::End)),
            'm' => return Ok(Item::Look(Look::WordStartAscii)),
            'M' => return Ok(Item::Look(Look::WordEndAscii)),
            'y' => return Ok(Item::Look(Look::WordAscii)),
            'Y' => return Ok(Item::Look(Look::WordAsciiNegate)),
            first @ '0'..='9' => {
                // Several digits are a reference only if there is such a group, and else octal.
                self.rest = start;
                let number = self.digits(10, 1, usize::MAX).ok_or_else(bad)? as usize;
                let is_single = start.len() - self.rest.len() == 1;
                if first != '0' && (is_single || number <= self.groups.len()) {
                    return Ok(Item::Reference(number));
                }
                self.rest = start;
                self.digits(8, 1, if first <= '3' { 3 } else { 2 })
            }
            'a' => Some(0x07),
            'b' => Some(0x08),
            'B' => Some('\\'.into()),
            'c' => self.next().map(|character| u32::from(character) & 0x1f),
            'e' => Some(0x1b),
            'f' => Some(0x0c),
            'n' => Some(0x0a),
            'r' => Some(0x0d),
            't' => Some(0x09),
            'v' => Some(0x0b),
            'u' => self.digits(16, 4, 4),
            'U' => self.digits(16, 8, 8),
            'x' => self.digits(16, 1, 255),
            other => (!other.is_ascii_alphanumeric()).then_some(other.into()),
        };
        // No text has a code that is no character, and none has NUL.
        let code = code.filter(|code| *code < i32::MAX as u32).ok_or_else(bad)?;
        Ok(Item::Character(char::from_u32(code).unwrap_or('\0')))
    }

    fn named_class(&self, name: &str) -> Result<ClassUnicode> {
        let is_cased = self.flags.ignores_case && matches!(name, "lower" | "upper");
        let name = if is_cased { "alpha" } else { name };
        let found = CLASSES.iter().find(|(known, _)| *known == name);
        let (_, pairs) = found.ok_or_else(|| invalid("invalid character class"))?;
        let range = |pair: &[u8]| ClassUnicodeRange::new(pair[0].into(), pair[1].into());
        Ok(ClassUnicode::new(pairs.chunks(2).map(range)))
    }

    /// What follows an opening bracket.
    fn bracket(&mut self) -> Result<ClassUnicode> {
        let bad_range = || invalid("invalid character range");
        let is_negated = self.eat("^");
        let (mut class, mut is_first) = (ClassUnicode::empty(), true);
        while is_first || !self.eat("]") {
            freshet_types::interrupt::check();
            let sees_range = |rest: &str| rest.starts_with('-') && !rest.starts_with("-]");
            if !is_first && sees_range(self.rest) {
                return Err(bad_range());
            }
            is_first = false;
            class.union(&match self.member()? {
                Item::Character(first) if sees_range(self.rest) => {
                    self.next();
                    match self.member()? {
                        Item::Character(last) if first <= last => self.range(first, last),
                        _ => return Err(bad_range()),
                    }
                }
                Item::Character(only) => self.range(only, only),
                Item::Class(members) => members,
                _ => return Err(invalid("invalid escape \\ sequence")),
            });
        }
        Ok(if is_negated { self.negated(class) } else { class })
    }

    fn member(&mut self) -> Result<Item> {
        let unbalanced = || invalid("brackets [] not balanced");
        let Some((_, end)) = [("[:", ":]"), ("[.", ".]"), ("[=", "=]")]
            .into_iter()
            .find(|(start, _)| self.eat(start))
        else {
            return match self.next().ok_or_else(unbalanced)? {
                '\\' => self.escape(),
                character => Ok(Item::Character(character)),
            };
        };
        let (name, rest) = self.rest.split_once(end).ok_or_else(unbalanced)?;
        self.rest = rest;
        match (end, name.parse::<char>()) {
            (":]", _) => self.named_class(name).map(Item::Class),
            (".]", Ok(only)) => Ok(Item::Character(only)),
            (_, Ok(only)) => Ok(Item::Class(self.range(only, only))),
            _ if name.is_empty() => Err(invalid("invalid collating element")),
            _ => Err(Error::unsupported("a collating element with a name")),
        }
    }
}
