//! Divides a match among the parts of its pattern, which gives the groups their texts.
//!
//! The whole match is fixed first. Then, from left to right, each part takes as much as it can, or
//! as little if it is lazy, while the rest can still match. Neighbours without groups count as one
//! part, as long as they agree in greed. The automata say which cuts are possible, so the first that
//! is tried holds, unless a back reference turns out not to match.

use std::ops::Range;
use std::rc::Rc;

use freshet_types::Result;
use hashbrown::HashSet;
use recursive::recursive;

use super::automaton::Automaton;
use super::node::{Count, Greed, Kind, Node};
use super::subject::Subject;
use super::{Match, too_complex};

/// What trying one cut costs of a subject's budget, in characters read.
const STEPS_PER_TRY: usize = 16;

pub struct Part {
    pub node: Rc<Node>,
    pub automaton: Automaton,
    plan: Plan,
}

enum Plan {
    /// Nothing in it needs a text.
    Plain,
    Group(usize, Box<Part>),
    /// Each part, with the backward automaton of all that follow it.
    Sequence(Vec<(Part, Automaton)>),
    Choice(Vec<Part>),
    Loop(Box<Part>, Count),
    Reference(usize, Count),
}

impl Part {
    /// `room` is how many more states the pattern's automata may have.
    #[recursive]
    pub fn new(node: &Rc<Node>, room: &mut usize) -> Result<Part> {
        let plan = match &node.kind {
            _ if node.is_plain() => Plan::Plain,
            Kind::Group(number, inner) => Plan::Group(*number, Box::new(Part::new(inner, room)?)),
            Kind::Sequence(nodes) if nodes.len() == 1 => Part::new(&nodes[0], room)?.plan,
            Kind::Sequence(nodes) => {
                let parts = runs(nodes).into_iter().map(|run| Part::new(&run, room));
                sequence(parts.collect::<Result<_>>()?, room)?
            }
            Kind::Choice(nodes) => {
                Plan::Choice(nodes.iter().map(|node| Part::new(node, room)).collect::<Result<_>>()?)
            }
            Kind::Reference(number, _) => Plan::Reference(*number, Count { min: 1, max: Some(1) }),
            Kind::Repeat(inner, count) => match inner.kind {
                Kind::Reference(number, _) => Plan::Reference(number, *count),
                _ if count.min == 1 && count.max == Some(1) => Part::new(inner, room)?.plan,
                // Groups keep only the last repetition, so the earlier ones are one plain part.
                _ if count.min > 0 && !inner.has_reference => {
                    let fewer = Count { min: count.min - 1, max: count.max.map(|max| max - 1) };
                    let earlier = Node::with_greed(Kind::Repeat(inner.clone(), fewer), node.greed);
                    let earlier = Part::planned(earlier, Plan::Plain, room)?;
                    sequence(vec![earlier, Part::new(inner, room)?], room)?
                }
                _ => Plan::Loop(Box::new(Part::new(inner, room)?), *count),
            },
            Kind::Class(_) | Kind::Look(_) | Kind::Around(_) => Plan::Plain,
        };
        Part::planned(node.clone(), plan, room)
    }

    fn planned(node: Rc<Node>, plan: Plan, room: &mut usize) -> Result<Part> {
        reserve(&node, room)?;
        Ok(Part { automaton: Automaton::forward(node.clone()), node, plan })
    }

    pub fn is_lazy(&self) -> bool {
        self.node.greed == Some(Greed::Shortest)
    }
}

pub fn reserve(node: &Node, room: &mut usize) -> Result<()> {
    *room = room.checked_sub(node.size).ok_or_else(too_complex)?;
    Ok(())
}

/// Joins the neighbours that count as one part.
fn runs(nodes: &[Rc<Node>]) -> Vec<Rc<Node>> {
    let (mut parts, mut run, mut greed) = (Vec::new(), Vec::new(), None);
    for node in nodes {
        if node.is_plain() && !node.is_mixed && !node.opposes(greed) {
            greed = greed.or(node.greed);
            run.push(node.clone());
            continue;
        }
        if !run.is_empty() {
            parts.push(Node::new(Kind::Sequence(std::mem::take(&mut run))));
        }
        parts.push(node.clone());
        greed = None;
    }
    if !run.is_empty() {
        parts.push(Node::new(Kind::Sequence(run)));
    }
    parts
}

fn sequence(parts: Vec<Part>, room: &mut usize) -> Result<Plan> {
    let nodes: Vec<_> = parts.iter().map(|part| part.node.clone()).collect();
    let mut steps = Vec::new();
    for (position, part) in parts.into_iter().enumerate() {
        let rest = Node::new(Kind::Sequence(nodes[position + 1..].to_vec()));
        reserve(&rest, room)?;
        steps.push((part, Automaton::backward(rest)));
    }
    Ok(Plan::Sequence(steps))
}

pub struct Division<'a> {
    pub subject: &'a Subject<'a>,
    pub ignores_case: bool,
    pub groups: Match,
}

impl Division<'_> {
    /// Sets the groups of a part whose automaton matches `span`. False if a back reference does not
    /// match, and then its groups are unset.
    #[recursive]
    pub fn divide(&mut self, part: &Part, span: Range<usize>) -> Result<bool> {
        self.subject.spend(STEPS_PER_TRY)?;
        let matches = match &part.plan {
            Plan::Plain => return Ok(true),
            Plan::Group(number, inner) => {
                self.groups[*number] = Some(span.clone());
                self.divide(inner, span)?
            }
            Plan::Sequence(steps) => self.sequence(steps, span)?,
            Plan::Choice(branches) => self.choice(branches, span)?,
            Plan::Loop(body, count) => self.repetitions(body, *count, span)?,
            Plan::Reference(number, count) => self.reference(*number, *count, span)?,
        };
        if !matches {
            self.unset(part);
        }
        Ok(matches)
    }

    fn unset(&mut self, part: &Part) {
        self.groups[part.node.groups.clone()].fill(None);
    }

    #[recursive]
    fn sequence(&mut self, steps: &[(Part, Automaton)], span: Range<usize>) -> Result<bool> {
        let ((first, rest), others) = match steps {
            [(last, _)] => return self.divide(last, span),
            [step, others @ ..] if steps.iter().any(|(part, _)| !part.node.is_plain()) => {
                (step, others)
            }
            _ => return Ok(true),
        };
        let mut cuts = first.automaton.all(self.subject, span.start, span.end)?;
        // Since the whole matches, a part that can end in only one place does end there.
        if cuts.len() > 1 {
            let starts = rest.all(self.subject, span.end, cuts[0])?;
            cuts.retain(|cut| starts.binary_search_by(|start| cut.cmp(start)).is_ok());
        }
        if !first.is_lazy() {
            cuts.reverse();
        }
        for cut in cuts {
            if self.divide(first, span.start..cut)? && self.sequence(others, cut..span.end)? {
                return Ok(true);
            }
            self.unset(first);
        }
        Ok(false)
    }

    fn choice(&mut self, branches: &[Part], span: Range<usize>) -> Result<bool> {
        for branch in branches {
            if branch.automaton.longest(self.subject, span.start, span.end)? == Some(span.end)
                && self.divide(branch, span.clone())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A depth-first search for the repetitions, each as long or as short as the body prefers. One
    /// may be empty only if the count cannot be reached otherwise.
    fn repetitions(&mut self, body: &Part, count: Count, span: Range<usize>) -> Result<bool> {
        if span.is_empty() && count.min == 0 && body.is_lazy() {
            return Ok(true);
        }
        let min = count.min.max(1) as usize;
        let max = count.max.map_or(usize::MAX, |max| max as usize);
        // Without a limit, it makes no difference by how many the minimum has been passed.
        let key =
            |at: usize, done: usize| (at, if max == usize::MAX { done.min(min) } else { done });
        let mut dead_ends = HashSet::new();
        // Where each repetition so far starts, and the end that was last tried for it.
        let mut path = vec![(span.start, None)];
        while let Some(&(start, tried)) = path.last() {
            let done = path.len();
            let Some(end) = self.next_end(body, start, tried, span.end)? else {
                dead_ends.insert(key(start, done - 1));
                path.pop();
                continue;
            };
            path[done - 1].1 = Some(end);
            let is_last = end == span.end && done >= min;
            let may_be_empty = done < min && min - done >= span.end - end;
            let goes_on = done < max
                && end < span.end
                && (end > start || may_be_empty)
                && !dead_ends.contains(&key(end, done));
            if is_last || goes_on && body.node.has_reference {
                self.unset(body);
                if !self.divide(body, start..end)? {
                    continue;
                }
            }
            if is_last {
                return Ok(true);
            }
            if goes_on {
                path.push((end, None));
            }
        }
        self.unset(body);
        Ok(span.is_empty() && count.min == 0)
    }

    /// The end of a match of `part` that it prefers next after `tried`.
    fn next_end(
        &self,
        part: &Part,
        start: usize,
        tried: Option<usize>,
        limit: usize,
    ) -> Result<Option<usize>> {
        let (automaton, subject) = (&part.automaton, self.subject);
        match tried {
            _ if part.is_lazy() => {
                automaton.shortest(subject, start, tried.map_or(start, |end| end + 1), limit)
            }
            None => automaton.longest(subject, start, limit),
            Some(end) if end == start => Ok(None),
            Some(end) => {
                automaton.longest(subject, start, subject.text.floor_char_boundary(end - 1))
            }
        }
    }

    fn reference(&self, number: usize, count: Count, span: Range<usize>) -> Result<bool> {
        let Some(group) = self.groups[number].clone() else { return Ok(false) };
        let (wanted, mut rest) = (&self.subject.text[group], self.subject.text[span].chars());
        if wanted.is_empty() {
            return Ok(rest.as_str().is_empty());
        }
        let is_same = |one: char, other: char| {
            one == other || self.ignores_case && one.to_lowercase().eq(other.to_lowercase())
        };
        let (length, mut times, mut matches) = (rest.as_str().len(), 0, true);
        while matches && !rest.as_str().is_empty() {
            matches =
                wanted.chars().all(|one| rest.next().is_some_and(|other| is_same(one, other)));
            times += 1;
        }
        self.subject.spend(length - rest.as_str().len())?;
        Ok(matches && times >= count.min && count.max.is_none_or(|max| times <= max))
    }
}
