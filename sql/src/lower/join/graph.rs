//! A join's conditions, sorted by what an index can do with them.

use std::collections::BTreeMap;

use freshet_expr::{Comparison, Expr};
use freshet_types::{CastContext, Type};

use crate::lower::collection::Collection;
use crate::lower::frontier::Expiry;
use crate::lower::seals::{Seal, Seals, seal_of};
use crate::plan::{Column, ColumnId, ColumnSet, Ids, columns_of};

#[derive(Clone)]
pub struct Input {
    pub source: Collection,
    pub unique_keys: Vec<ColumnSet>,
    pub rows: f64,
    pub unfiltered_rows: f64,
    /// Frees the rows that nothing can come to match any more.
    pub expiry: Option<Expiry>,
}

impl Input {
    pub fn of_one_row(source: Collection, unique_keys: Vec<ColumnSet>) -> Self {
        Self { source, unique_keys, rows: 1.0, unfiltered_rows: 1.0, expiry: None }
    }

    pub fn age(&self) -> Option<ColumnId> {
        self.expiry?.age
    }
}

/// A column of one input.
#[derive(Clone, PartialEq)]
pub struct Term {
    pub input: usize,
    pub column: Column,
}

/// Columns that are all equal.
pub struct Class {
    pub terms: Vec<Term>,
    pub null_matches: bool,
}

pub struct Inequality {
    pub lesser: Term,
    pub greater: Term,
    pub or_equal: bool,
}

pub struct Graph {
    /// The largest is last: that input's path is the one that fills the view.
    pub inputs: Vec<Input>,
    pub classes: Vec<Class>,
    pub inequalities: Vec<Inequality>,
    /// Other conditions, which apply as soon as their columns are there.
    pub filters: Vec<Expr>,
    /// Conditions that can fail, which apply to complete rows only.
    pub final_filters: Vec<Expr>,
    pub output: Vec<Column>,
    /// The keys that are no plain columns of an input.
    computed: BTreeMap<ColumnId, Expr>,
}

impl Graph {
    pub fn new(
        mut inputs: Vec<Input>,
        conjuncts: Vec<Expr>,
        needed: &ColumnSet,
        ids: &mut Ids,
    ) -> Self {
        inputs.sort_by(|left, right| left.rows.total_cmp(&right.rows));
        let mut read = needed | &columns_of(&conjuncts);
        read.extend(inputs.iter().filter_map(Input::age));
        let owner = |id: ColumnId| {
            let mut sources = inputs.iter().map(|input| &input.source).enumerate();
            sources.find_map(|(input, source)| Some(Term { input, column: source.column(id)? }))
        };
        let owners: BTreeMap<ColumnId, Term> =
            read.iter().filter_map(|id| Some((*id, owner(*id)?))).collect();
        let output = needed.iter().filter_map(|id| Some(owners.get(id)?.column.clone())).collect();
        let mut computed = vec![Vec::new(); inputs.len()];
        let mut graph = Self {
            inputs: Vec::new(),
            classes: Vec::new(),
            inequalities: Vec::new(),
            filters: Vec::new(),
            final_filters: Vec::new(),
            output,
            computed: BTreeMap::new(),
        };
        let sole_input = |expr: &Expr| {
            let mut inputs = columns_of([expr]).into_iter().map(|id| owners[&id].input);
            inputs.next().filter(|first| inputs.all(|other| other == *first))
        };
        for conjunct in conjuncts {
            if let Expr::Compare(comparison, left, right) = &conjunct
                && *comparison != Comparison::NotEq
                && let (Some(left_input), Some(right_input)) = (sole_input(left), sole_input(right))
                && left_input != right_input
            {
                let [left, right] =
                    [(left, left_input), (right, right_input)].map(|(expr, input)| Term {
                        input,
                        column: key_column(expr, &mut computed[input], ids),
                    });
                graph.relate(*comparison, left, right);
            } else if conjunct.can_fail() {
                graph.final_filters.push(conjunct);
            } else {
                graph.filters.push(conjunct);
            }
        }
        graph.computed = computed.iter().flatten().cloned().collect();
        let extended = |(input, computed): (Input, _)| Input {
            source: input.source.extend(&read, computed),
            ..input
        };
        graph.inputs = inputs.into_iter().zip(computed).map(extended).collect();
        graph
    }

    fn relate(&mut self, comparison: Comparison, left: Term, right: Term) {
        let or_equal = matches!(comparison, Comparison::LtEq | Comparison::GtEq);
        match comparison {
            Comparison::Lt | Comparison::LtEq => {
                self.inequalities.push(Inequality { lesser: left, greater: right, or_equal });
            }
            Comparison::Gt | Comparison::GtEq => {
                self.inequalities.push(Inequality { lesser: right, greater: left, or_equal });
            }
            _ => {
                let null_matches = comparison == Comparison::NotDistinct;
                let mut merged = Class { terms: vec![left.clone(), right.clone()], null_matches };
                let overlaps =
                    |class: &mut Class| class.terms.contains(&left) || class.terms.contains(&right);
                for class in self.classes.extract_if(.., overlaps) {
                    merged.terms.extend(class.terms);
                    merged.null_matches &= class.null_matches;
                }
                merged.terms.sort_by_key(|term| term.column.id);
                merged.terms.dedup();
                self.classes.push(merged);
            }
        }
    }

    /// Puts first a class in which each input has a sealed term, if there is one, and gives its seal.
    pub fn lead_with_sealed(&mut self, seals: &Seals) -> Option<Seal> {
        let seal = |term: &Term| {
            seal_of(self.computed.get(&term.column.id).unwrap_or(&term.column.expr()), seals)
        };
        let of_class = |(at, class): (usize, &Class)| {
            let each: Option<Vec<_>> =
                (0..self.inputs.len()).map(|input| seal(class.of(input).next()?)).collect();
            Some((at, each?.into_iter().reduce(|all, seal| all.join(&seal))?))
        };
        let (at, seal) = self.classes.iter().enumerate().find_map(of_class)?;
        self.classes.swap(0, at);
        Some(seal)
    }

    /// Every column that a condition or the output reads.
    pub fn columns(&self) -> ColumnSet {
        let equal = self.classes.iter().flat_map(|class| &class.terms);
        let unequal = self.inequalities.iter().flat_map(|pair| [&pair.lesser, &pair.greater]);
        let mut columns = columns_of(self.filters.iter().chain(&self.final_filters));
        columns.extend(equal.chain(unequal).map(|term| term.column.id));
        columns.extend(self.output.iter().map(|column| column.id));
        columns.extend(self.inputs.iter().filter_map(Input::age));
        columns
    }
}

impl Class {
    pub fn of(&self, input: usize) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(move |term| term.input == input)
    }

    pub fn equate(&self, left: &Term, right: &Term) -> Expr {
        let comparison = if self.null_matches { Comparison::NotDistinct } else { Comparison::Eq };
        compare(comparison, &left.column, &right.column)
    }
}

impl Inequality {
    pub fn expr(&self) -> Expr {
        let comparison = if self.or_equal { Comparison::LtEq } else { Comparison::Lt };
        compare(comparison, &self.lesser.column, &self.greater.column)
    }
}

/// A column whose key bytes are those of `expr`: one of `computed`, unless there is one already.
pub fn key_column(expr: &Expr, computed: &mut Vec<(ColumnId, Expr)>, ids: &mut Ids) -> Column {
    match expr {
        Expr::Column(id, ty) => Column::new(*id, ty.clone()),
        Expr::Cast { operand, ty, .. }
            if !expr.can_fail() && *ty == ty.unmodified() && operand.ty().has_keys_of(ty) =>
        {
            key_column(operand, computed, ids)
        }
        _ => {
            let known = computed.iter().find(|(_, other)| other == expr).map(|(id, _)| *id);
            let id = known.unwrap_or_else(|| ids.fresh());
            if known.is_none() {
                computed.push((id, expr.clone()));
            }
            Column::new(id, expr.ty())
        }
    }
}

/// Compares two results of [`key_column`], with the casts that it left out.
pub fn compare(comparison: Comparison, left: &Column, right: &Column) -> Expr {
    if left.ty.unmodified() == right.ty.unmodified() {
        return Expr::compare(comparison, left.expr(), right.expr());
    }
    let ty = if left.ty.is_integer() { Type::Int8 } else { Type::Text };
    let [left, right] =
        [left, right].map(|side| side.expr().cast(ty.clone(), CastContext::Implicit));
    Expr::compare(comparison, left, right)
}
