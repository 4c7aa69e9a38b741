//! The order in which one input's changes visit the others: always the fewest matches next.

use super::graph::{Class, Graph, Inequality, Term};
use crate::plan::ColumnSet;

/// Views are often created over empty tables, whose sizes say nothing.
const MIN_ROWS: f64 = 1000.0;

/// One lookup.
pub struct Hop<'a> {
    pub input: usize,
    /// A column of `input`, a column already there that it equals, and their class.
    pub equal: Vec<(&'a Term, &'a Term, &'a Class)>,
    pub search: Reach<'a>,
}

/// How inequalities narrow a lookup.
pub enum Reach<'a> {
    All,
    /// One column of the input has a lower bound, an upper bound or both.
    Range {
        column: &'a Term,
        lower: Option<&'a Inequality>,
        upper: Option<&'a Inequality>,
    },
    /// Two columns of the input lie either side of one that is already there.
    Around {
        low: &'a Term,
        point: &'a Term,
        high: &'a Term,
    },
}

pub fn route(graph: &Graph, start: usize) -> Vec<Hop<'_>> {
    let mut visited = vec![start];
    let mut hops = Vec::new();
    loop {
        let open = (0..graph.inputs.len()).filter(|input| !visited.contains(input));
        let costed = open.map(|input| Hop::new(graph, input, &visited)).map(|h| (h.cost(graph), h));
        let Some((_, hop)) = costed.min_by(|(a, _), (b, _)| a.total_cmp(b)) else { return hops };
        visited.push(hop.input);
        hops.push(hop);
    }
}

impl<'a> Hop<'a> {
    fn new(graph: &'a Graph, input: usize, visited: &[usize]) -> Self {
        let is_there = |term: &&Term| visited.contains(&term.input);
        let equal = graph.classes.iter().filter_map(|class| {
            Some((class.of(input).next()?, class.terms.iter().find(is_there)?, class))
        });
        let mut hop = Self { input, equal: equal.collect(), search: Reach::All };
        if hop.equal.is_empty() || !hop.is_unique(graph) {
            hop.search = reach(graph, input, visited);
        }
        hop
    }

    fn is_unique(&self, graph: &Graph) -> bool {
        let known: ColumnSet = self.equal.iter().map(|(own, ..)| own.column.id).collect();
        graph.inputs[self.input].unique_keys.iter().any(|key| key.is_subset(&known))
    }

    /// A guess at how many values the hop's key has, among so many rows.
    fn values(&self, graph: &Graph, rows: f64) -> f64 {
        let size_if_unique = |input: usize, columns: &ColumnSet| {
            let owner = &graph.inputs[input];
            let is_key = owner.unique_keys.iter().any(|key| key == columns);
            (is_key && owner.unfiltered_rows > 1.0).then_some(owner.unfiltered_rows)
        };
        let (mut values, mut guess) = (1.0, rows);
        for (.., class) in &self.equal {
            let sizes = (class.terms.iter())
                .filter_map(|term| size_if_unique(term.input, &[term.column.id].into()));
            // Columns that are no keys are seldom independent, so each counts less than the last.
            values *= sizes.reduce(f64::min).unwrap_or_else(|| {
                guess = guess.sqrt();
                guess
            });
        }
        // Together they may be the key of an input.
        let terms = || self.equal.iter().flat_map(|(.., class)| &class.terms);
        let sizes = (0..graph.inputs.len()).filter_map(|input| {
            let own = terms().filter(|term| term.input == input);
            size_if_unique(input, &own.map(|term| term.column.id).collect())
        });
        sizes.reduce(f64::min).filter(|_| self.equal.len() > 1).unwrap_or(values)
    }

    /// A guess at the matches for each row.
    fn cost(&self, graph: &Graph) -> f64 {
        let input = &graph.inputs[self.input];
        let kept = input.rows / input.unfiltered_rows.max(input.rows);
        if self.is_unique(graph) {
            return kept;
        }
        let rows = input.unfiltered_rows.max(MIN_ROWS);
        let groups = self.values(graph, rows);
        let narrowing = match self.search {
            Reach::All if self.equal.is_empty() => return f64::MAX * kept.min(1.0),
            Reach::All => 1.0,
            Reach::Range { lower: None, .. } | Reach::Range { upper: None, .. } => 2.0,
            Reach::Range { .. } | Reach::Around { .. } => rows.sqrt(),
        };
        1.0 + kept * rows / groups / narrowing
    }
}

/// The narrowest search that the inequalities allow.
fn reach<'a>(graph: &'a Graph, input: usize, visited: &[usize]) -> Reach<'a> {
    let links = |own: &Term, other: &Term| own.input == input && visited.contains(&other.input);
    let lowers: Vec<_> =
        graph.inequalities.iter().filter(|pair| links(&pair.greater, &pair.lesser)).collect();
    let uppers: Vec<_> =
        graph.inequalities.iter().filter(|pair| links(&pair.lesser, &pair.greater)).collect();
    let pairs = || lowers.iter().flat_map(|lower| uppers.iter().map(move |upper| (*lower, *upper)));
    if let Some((lower, upper)) = pairs().find(|(lower, upper)| lower.greater == upper.lesser) {
        return Reach::Range { column: &lower.greater, lower: Some(lower), upper: Some(upper) };
    }
    if let Some((lower, upper)) = pairs().find(|(lower, upper)| lower.lesser == upper.greater) {
        return Reach::Around { low: &upper.lesser, point: &lower.lesser, high: &lower.greater };
    }
    match (lowers.first().copied(), uppers.first().copied()) {
        (lower @ Some(bound), _) => Reach::Range { column: &bound.greater, lower, upper: None },
        (None, upper @ Some(bound)) => Reach::Range { column: &bound.lesser, lower: None, upper },
        (None, None) => Reach::All,
    }
}
