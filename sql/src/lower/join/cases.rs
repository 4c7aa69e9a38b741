//! Splits a join that no one index can serve into disjoint cases that each have one.
//!
//! ```sql
//! a JOIN t ON t.payer = a.id OR t.payee = a.id
//! -- is the sum of
//! a JOIN t ON t.payer = a.id
//! a JOIN t ON t.payee = a.id AND (t.payer = a.id) IS NOT TRUE
//!
//! a JOIN b ON a.start <= b.stop AND b.start <= a.stop
//! -- is the sum of that join where a.start <= b.start, and where b.start < a.start
//! ```
//!
//! In each case of the second, one row's start lies within the other's range.

use freshet_expr::{Comparison, Expr};

use super::links::Links;
use crate::optimizer::exprs::is_true;
use crate::plan::not;

/// The conjuncts of each case, of which there are at most `most`.
pub fn split(links: &Links, conjuncts: &[Expr], most: usize) -> Option<Vec<Vec<Expr>>> {
    by_alternatives(links, conjuncts, most)
        .or_else(|| by_earlier_start(links, conjuncts).filter(|cases| cases.len() <= most))
}

fn by_alternatives(links: &Links, conjuncts: &[Expr], most: usize) -> Option<Vec<Vec<Expr>>> {
    let has_key = |case: &Expr| case.conjuncts().into_iter().any(|test| links.is_new_key(test));
    conjuncts.iter().enumerate().find_map(|(at, conjunct)| {
        let alternatives = match conjunct {
            Expr::Or(operands) if operands.len() <= most => operands.clone(),
            Expr::InList(operand, values) if values.len() <= most => {
                let equal = |value: &Expr| {
                    Expr::compare(Comparison::Eq, Expr::clone(operand), value.clone())
                };
                values.iter().map(equal).collect()
            }
            _ => return None,
        };
        // A key is computed for every row, whichever alternatives would have been tried for it.
        if conjunct.can_fail() || !alternatives.iter().all(has_key) {
            return None;
        }
        let case = |(number, own): (usize, &Expr)| {
            let earlier = alternatives[..number].iter().map(|it| not(is_true(it.clone())));
            let mut conjuncts = conjuncts.to_vec();
            conjuncts.splice(at..=at, own.clone().into_conjuncts().into_iter().chain(earlier));
            conjuncts
        };
        Some(alternatives.iter().enumerate().map(case).collect())
    })
}

/// `lesser < greater`, or `<=`, with the input of each.
struct Inequality<'a> {
    lesser: &'a Expr,
    greater: &'a Expr,
    inputs: [usize; 2],
}

fn by_earlier_start(links: &Links, conjuncts: &[Expr]) -> Option<Vec<Vec<Expr>>> {
    let inequalities: Vec<Inequality> = (conjuncts.iter())
        .filter_map(|conjunct| {
            let (lesser, greater) = match conjunct {
                Expr::Compare(Comparison::Lt | Comparison::LtEq, a, b) => (&**a, &**b),
                Expr::Compare(Comparison::Gt | Comparison::GtEq, a, b) => (&**b, &**a),
                _ => return None,
            };
            Some(Inequality { lesser, greater, inputs: links.loose_pair(lesser, greater)? })
        })
        .collect();
    let opposed = || {
        let pairs = inequalities.iter().flat_map(|a| inequalities.iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.inputs == [b.inputs[1], b.inputs[0]])
    };
    let has_band = |inputs| {
        opposed()
            .any(|(a, b)| a.inputs == inputs && (a.greater == b.lesser || a.lesser == b.greater))
    };
    let (a, b) = opposed().find(|(a, b)| {
        a.lesser.ty().unmodified() == b.lesser.ty().unmodified() && !has_band(a.inputs)
    })?;
    let case = |how, first: &Inequality, second: &Inequality| {
        let order = Expr::compare(how, first.lesser.clone(), second.lesser.clone());
        [conjuncts, &[order]].concat()
    };
    Some(vec![case(Comparison::LtEq, a, b), case(Comparison::Lt, b, a)])
}
