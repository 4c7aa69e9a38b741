//! Lifts literals out of a statement, so that one plan serves whatever values they have.
//!
//! A statement is bound with its literals as they are written, so it gets the same types and the same
//! errors as ever. A literal then becomes a parameter only in a place where nothing but its type can
//! matter: where it is assigned to a column, or compared or combined with something that reads one.
//!
//! ```sql
//! UPDATE t SET n = n + 5, note = 'x' WHERE id IN (1, 2) AND name LIKE 'a%'
//! -- is bound as
//! UPDATE t SET n = n + $1, note = $2 WHERE id IN ($3, $4) AND name LIKE 'a%'
//! ```
//!
//! Every other literal stays fixed, and the plan serves only statements that have the same one.

use freshet_expr::Expr;
use freshet_types::{CastContext, Error, Notation, Numeric, Result, Type, Value, cast, text};

use super::Binder;
use crate::parser::ast::{self, ExprKind};
use crate::parser::{LiteralKind, Outline};
use crate::plan::{ColumnSet, Plan, Query, columns_of};

/// In other clauses expressions are matched with each other, as a target is with a key of `GROUP BY`.
const CLAUSES: [&str; 5] = ["WHERE", "JOIN/ON", "UPDATE", "VALUES", "WHEN"];

/// The optimiser looks at the right side of `/`, `%` and `LIKE`, to learn whether they can fail.
const OPERATORS: [&str; 10] = ["=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "||"];

/// How the value of a parameter is read from one of its statement's literals.
#[derive(Clone, Debug)]
pub struct Lifted {
    /// Its position among the literals of the statement's [`Outline`].
    pub literal: usize,
    is_negated: bool,
    ty: Type,
    /// The casts that the optimiser would have folded, innermost first.
    casts: Vec<(Type, CastContext)>,
}

impl Lifted {
    /// `None` if the literal is invalid or out of range. Binding its statement tells why.
    pub fn value(&self, outline: &Outline, notation: Notation) -> Option<Value> {
        let (mut value, mut from) = (self.read(outline, notation)?, &self.ty);
        for (to, context) in &self.casts {
            value = match cast_directly(&value, from, to, notation) {
                Some(value) => value,
                None => {
                    let array = cast::cast(&value.repeat(from, 1), from, to, *context, notation);
                    Value::get(&array.ok()?, 0)
                }
            };
            from = to;
        }
        Some(value)
    }

    fn read(&self, outline: &Outline, notation: Notation) -> Option<Value> {
        let literal = &outline.literals[self.literal];
        let written = &outline.text[literal.span.clone()];
        match literal.kind {
            LiteralKind::Int4 | LiteralKind::Int8 => {
                let number: i64 = written.parse().ok()?;
                Some(Value::Int(if self.is_negated { -number } else { number }))
            }
            LiteralKind::Numeric if self.is_negated => {
                Numeric::parse(&format!("-{written}")).ok().map(Value::Numeric)
            }
            LiteralKind::Numeric => Numeric::parse(written).ok().map(Value::Numeric),
            LiteralKind::String => match &written[1..written.len() - 1] {
                inside if inside.contains('\'') => {
                    text::parse(&inside.replace("''", "'"), &self.ty, notation).ok()
                }
                inside => text::parse(inside, &self.ty, notation).ok(),
            },
        }
    }
}

/// The usual casts of a literal into a column's type, without an array. `None` for any other, and
/// for a value that does not fit.
fn cast_directly(value: &Value, from: &Type, to: &Type, notation: Notation) -> Option<Value> {
    let numeric = |number: Numeric| match to {
        Type::Numeric(Some(modifier)) => number.with_modifier(*modifier).ok().map(Value::Numeric),
        _ => Some(Value::Numeric(number)),
    };
    match (value, to) {
        (Value::Int(number), _) if from.is_integer() => match to {
            Type::Int2 => i16::try_from(*number).ok().map(|_| Value::Int(*number)),
            Type::Int4 => i32::try_from(*number).ok().map(|_| Value::Int(*number)),
            Type::Int8 => Some(Value::Int(*number)),
            Type::Numeric(_) => numeric(Numeric::from(*number)),
            _ => None,
        },
        (Value::Numeric(number), Type::Numeric(_)) => numeric(number.clone()),
        (Value::Text(text), Type::Varchar(_) | Type::Char(_)) if *from == to.unmodified() => {
            text::parse(text, to, notation).ok()
        }
        _ => None,
    }
}

/// The state of lifting the literals of one statement.
pub(super) struct Lifting<'a> {
    outline: &'a Outline<'a>,
    /// The parameter that the first lifted literal becomes. The client's own come before it.
    first: usize,
    lifted: Vec<Lifted>,
    /// For each literal, how often it has been bound.
    bindings: Vec<usize>,
}

impl<'a> Lifting<'a> {
    pub fn new(outline: &'a Outline<'a>, declared: usize) -> Self {
        let (first, bindings) = (declared.max(outline.parameters), vec![0; outline.literals.len()]);
        Self { outline, first, lifted: Vec::new(), bindings }
    }

    /// Fails if a literal was bound twice and lifted only once, or the parameters were miscounted.
    pub fn finish(self, parameters: usize) -> Result<Vec<Lifted>> {
        let mut lifts = vec![0; self.bindings.len()];
        self.lifted.iter().for_each(|lifted| lifts[lifted.literal] += 1);
        let is_whole =
            lifts.iter().zip(&self.bindings).all(|(lifts, all)| *lifts == 0 || lifts == all);
        if !is_whole || parameters != self.first {
            return Err(Error::internal("the literals cannot be lifted"));
        }
        Ok(self.lifted)
    }

    /// The position of the literal that an expression is, and whether a minus sign belongs to it.
    fn find(&self, expr: &ast::Expr) -> Option<(usize, bool)> {
        let (ExprKind::Number(meant) | ExprKind::String(meant)) = &expr.kind else { return None };
        let position = self.outline.literals.partition_point(|it| it.span.start < expr.at);
        let literal = self.outline.literals.get(position)?;
        let written = &self.outline.text[literal.span.clone()];
        if literal.kind != LiteralKind::String {
            let is_same = matches!(expr.kind, ExprKind::Number(_))
                && meant.trim_start_matches('-') == written;
            return is_same.then_some((position, meant.starts_with('-')));
        }
        // A string that goes on in the next line is two literals to the scanner.
        let is_continued = self.outline.literals.get(position + 1).is_some_and(|next| {
            let between = self.outline.text[literal.span.end..next.span.start].trim_start();
            between.is_empty() || between.starts_with("--") || between.starts_with("/*")
        });
        (literal.span.start == expr.at && !is_continued).then_some((position, false))
    }

    /// Replaces `bound` with a parameter, if it is what a literal or a cast of one was bound to.
    fn lift(&mut self, written: &ast::Expr, mut bound: &mut Expr, notation: Notation) {
        let written = match &written.kind {
            ExprKind::Cast(operand, ty) if ty.interval_fields.is_none() => operand,
            _ => written,
        };
        let Some((literal, is_negated)) = self.find(written) else { return };
        if !is_plain(bound) {
            return;
        }
        while needs_session(bound) {
            let Expr::Cast { operand, .. } = bound else { return };
            bound = operand;
        }
        let (mut casts, mut inner) = (Vec::new(), &*bound);
        while let Expr::Cast { operand, ty, context, .. } = inner {
            casts.insert(0, (ty.clone(), *context));
            inner = operand;
        }
        let lifted = Lifted { literal, is_negated, ty: inner.ty(), casts };
        if lifted.read(self.outline, notation).as_ref() == inner.as_literal() {
            *bound = Expr::Parameter(self.first + self.lifted.len(), bound.ty());
            self.lifted.push(lifted);
        }
    }

    /// `written` has the two sides of `bound`, which is a comparison or a call of an operator.
    fn lift_sides(&mut self, written: [&ast::Expr; 2], bound: &mut Expr, notation: Notation) {
        let is_comparison = matches!(bound, Expr::Compare(..));
        let (left, right) = match bound {
            Expr::Compare(_, left, right) => (&mut **left, &mut **right),
            Expr::Call { arguments, .. } => match &mut arguments[..] {
                [left, right] => (left, right),
                _ => return,
            },
            _ => return,
        };
        let (written, constant, other) = match (reads_column(left), reads_column(right)) {
            (true, false) => (written[1], right, left),
            (false, true) => (written[0], left, right),
            _ => return,
        };
        // As the optimiser would, compare a `smallint` in its own width, so that an index can answer.
        if let (Expr::Cast { operand, .. }, Expr::Literal(Value::Int(value), Type::Int4)) =
            (&*other, &*constant)
            && is_comparison
            && operand.ty() == Type::Int2
            && i16::try_from(*value).is_ok()
            && self.find(written).is_some()
        {
            *other = Expr::clone(operand);
            *constant = constant.clone().cast(Type::Int2, CastContext::Assignment);
        }
        self.lift(written, constant, notation);
    }

    fn lift_operands(&mut self, written: &ast::Expr, bound: &mut Expr, notation: Notation) {
        match (&written.kind, bound) {
            (ExprKind::Infix(symbol, left, right), Expr::And(tests)) if symbol == "=" => {
                if let (ExprKind::Row(left), ExprKind::Row(right)) = (&left.kind, &right.kind)
                    && !left.iter().chain(right).any(ast::Expr::expands)
                    && left.len() == tests.len()
                {
                    for ((left, right), test) in left.iter().zip(right).zip(tests) {
                        self.lift_sides([left, right], test, notation);
                    }
                }
            }
            (ExprKind::Infix(symbol, left, right), bound) if OPERATORS.contains(&&**symbol) => {
                self.lift_sides([left, right], bound, notation);
            }
            (ExprKind::Between { operands, symmetric: false }, Expr::And(tests))
                if tests.len() == 2 =>
            {
                // The operand is in both tests, so only the bounds are lifted.
                let [operand, bounds @ ..] = &**operands;
                for (bound, test) in bounds.iter().zip(tests) {
                    if matches!(test, Expr::Compare(_, operand, _) if reads_column(operand)) {
                        self.lift_sides([operand, bound], test, notation);
                    }
                }
            }
            (ExprKind::InList(operand, items), test @ Expr::Compare(..)) if items.len() == 1 => {
                self.lift_sides([operand, &items[0]], test, notation);
            }
            (ExprKind::InList(_, items), Expr::InList(operand, list))
                if items.len() == list.len() && reads_column(operand) =>
            {
                for (item, bound) in items.iter().zip(list) {
                    self.lift(item, bound, notation);
                }
            }
            (ExprKind::Quantified { set, .. }, Expr::Quantified { operand, array, .. })
                if reads_column(operand) =>
            {
                self.lift(set, array, notation);
            }
            _ => {}
        }
    }
}

impl Binder<'_> {
    /// Follows the binding of each expression, and lifts those of its operands that can be.
    pub(super) fn lift_operands(&mut self, written: &ast::Expr, bound: &mut Expr) {
        let Some(lifting) = &mut self.lifting else { return };
        if let Some((literal, _)) = lifting.find(written) {
            lifting.bindings[literal] += 1;
        } else if self.may_lift()
            && let Some(lifting) = &mut self.lifting
        {
            lifting.lift_operands(written, bound, self.context.style.in_zone(self.context.zone));
        }
    }

    /// Lifts a literal that is assigned to a column.
    pub(super) fn lift_assigned(&mut self, written: &ast::Expr, mut bound: Expr) -> Expr {
        if self.may_lift()
            && let Some(lifting) = &mut self.lifting
        {
            lifting.lift(written, &mut bound, self.context.style.in_zone(self.context.zone));
        }
        bound
    }

    fn may_lift(&self) -> bool {
        let Some((level, outer)) = self.levels.split_last() else { return false };
        let allows = |name| matches!(name, "" | "FROM") || CLAUSES.contains(&name);
        CLAUSES.contains(&level.clause.name) && outer.iter().all(|it| allows(it.clause.name))
    }
}

fn reads_column(expr: &Expr) -> bool {
    !columns_of([expr]).is_empty()
}

/// Whether it is a literal, or casts of one. The binder reads the names of objects itself, so their
/// types are left out.
fn is_plain(expr: &Expr) -> bool {
    let is_special =
        |ty: &Type| matches!(ty, Type::Oid | Type::System(_) | Type::Record(_) | Type::Unknown);
    match expr {
        Expr::Literal(_, ty) => !ty.contains(&is_special),
        Expr::Cast { operand, ty, .. } => !ty.contains(&is_special) && is_plain(operand),
        _ => false,
    }
}

/// Whether one of these casts needs the zone or the style, so that the optimiser would not fold it.
fn needs_session(expr: &Expr) -> bool {
    let Expr::Cast { operand, ty, .. } = expr else { return false };
    let from = operand.ty();
    cast::uses_zone(&from, ty) || cast::uses_style(&from, ty) || needs_session(operand)
}

impl Query {
    /// Whether the optimiser might have made more of this query, had it known the values of the
    /// parameters from `first` on. That can change not only its cost, but also which errors it meets.
    pub fn needs_values(&self, first: usize) -> bool {
        let is_lifted = |expr: &Expr| matches!(expr, Expr::Parameter(at, _) if *at >= first);
        let mut ranks = ColumnSet::new();
        for plan in self.plan.all_operators() {
            if let Plan::Window { calls, .. } = plan {
                ranks.extend(calls.iter().map(|(id, _)| *id));
            }
        }
        let is_rank = |expr: &Expr| matches!(expr, Expr::Column(id, _) if ranks.contains(id));
        let needs_value = |node: &Expr| match node {
            Expr::Cast { .. } => false,
            // What all operands share is tested first, and may guard the rest.
            Expr::Or(_) => node.find(&is_lifted).is_some() && node.can_fail(),
            // A subquery's column may have turned out to be a constant, and a bound on a rank is a limit.
            _ => {
                node.children().any(is_lifted)
                    && (!reads_column(node) || node.children().any(is_rank))
            }
        };
        self.exprs().any(|expr| expr.find(&needs_value).is_some())
    }
}
