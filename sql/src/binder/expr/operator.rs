//! Operators and comparisons, between values and between rows.

use freshet_expr::{Comparison, Expr, resolve};
use freshet_types::{Error, Result, SqlState, Type};

use crate::binder::coerce::types_of;
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, ExprKind};
use crate::plan::{columns_of, is_null};

/// `BETWEEN` and its kin repeat an operand. Nested in each other they double in size, so the nodes
/// that a statement may copy are limited.
const MAX_COPIED_NODES: usize = 1_000_000;

/// One side of a comparison.
pub enum Side {
    Value(Expr),
    /// A row constructor, which is compared field by field.
    Row(Vec<Expr>),
}

fn comparison(symbol: &str) -> Option<Comparison> {
    Some(match symbol {
        "=" => Comparison::Eq,
        "<>" => Comparison::NotEq,
        "<" => Comparison::Lt,
        "<=" => Comparison::LtEq,
        ">" => Comparison::Gt,
        ">=" => Comparison::GtEq,
        _ => return None,
    })
}

impl<'a> Binder<'a> {
    pub(in crate::binder) fn operator(
        &mut self,
        symbol: &str,
        mut operands: Vec<Expr>,
    ) -> Result<Expr> {
        if let (Some(comparison), 2) = (comparison(symbol), operands.len()) {
            let right = operands.remove(1);
            return self.compare(symbol, comparison, operands.remove(0), right);
        }
        let resolved = resolve::operator(symbol, &types_of(&operands))?;
        if let Some(like @ ("~~" | "!~~")) = symbol.strip_suffix('*')
            && self.folds_ascii_only()
            && operands.iter().all(|operand| !matches!(operand.ty(), Type::Char(_)))
        {
            let folded = operands.into_iter().map(|operand| self.ascii_case(operand, false));
            return Expr::call(like, folded.collect::<Result<_>>()?);
        }
        self.applied(resolved, operands)
    }

    fn compare(&mut self, symbol: &str, how: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        let ty = resolve::comparison(symbol, &left.ty(), &right.ty())?;
        if self.frozen.is_none() {
            check_alike(&left.ty(), &right.ty())?;
        }
        let (left, right) = (self.argument(left, &ty)?, self.argument(right, &ty)?);
        if !matches!(how, Comparison::Eq | Comparison::NotEq)
            && let Some((left, right)) = self.sorted_oid(&left).zip(self.sorted_oid(&right))
        {
            return Ok(Expr::compare(how, left, right));
        }
        Ok(Expr::compare(how, left, right))
    }

    pub(super) fn side(&mut self, expr: &'a ast::Expr) -> Result<Side> {
        match &expr.kind {
            ExprKind::Row(fields) => self.expanded(fields).map(Side::Row),
            _ => self.expr(expr).map(Side::Value),
        }
    }

    fn value(&mut self, side: Side) -> Result<Expr> {
        match side {
            Side::Value(value) => Ok(value),
            Side::Row(fields) => {
                fields.into_iter().map(|f| self.settle(f)).collect::<Result<_>>().map(super::record)
            }
        }
    }

    pub(super) fn infix(
        &mut self,
        symbol: &str,
        left: &'a ast::Expr,
        right: &'a ast::Expr,
    ) -> Result<Expr> {
        let left = self.side(left)?;
        let right = match (&left, &right.kind) {
            (Side::Row(_), ExprKind::Subquery(query)) => Side::Row(self.row_subquery(query)?),
            _ => self.side(right)?,
        };
        self.between_sides(symbol, left, right)
    }

    pub(super) fn between_sides(&mut self, symbol: &str, left: Side, right: Side) -> Result<Expr> {
        let (left, right, how) = match (left, right, comparison(symbol)) {
            (Side::Row(left), Side::Row(right), Some(how)) => (left, right, how),
            (left, right, _) => {
                let operands = vec![self.value(left)?, self.value(right)?];
                return self.operator(symbol, operands);
            }
        };
        if left.is_empty() && right.is_empty() && self.frozen.is_none() {
            return Err(Error::unsupported("comparing rows of zero length"));
        }
        let pairs = paired(left, right)?;
        if let Comparison::Eq | Comparison::NotEq = how {
            let tests = pairs.map(|(left, right)| self.compare(symbol, how, left, right));
            let tests = tests.collect::<Result<Vec<_>>>()?;
            return Ok(if how == Comparison::Eq { Expr::and(tests) } else { Expr::or(tests) });
        }
        // The first pair that is not equal decides.
        let strict = if symbol.starts_with('<') { Comparison::Lt } else { Comparison::Gt };
        let mut decided: Option<Expr> = None;
        for (left, right) in pairs.rev() {
            decided = Some(match decided {
                None => self.compare(symbol, how, left, right)?,
                Some(rest) => {
                    let copies = (self.copy_of(&left)?, self.copy_of(&right)?);
                    let equal = self.compare(symbol, Comparison::Eq, copies.0, copies.1)?;
                    Expr::or([self.compare(symbol, strict, left, right)?, Expr::and([equal, rest])])
                }
            });
        }
        Ok(decided.expect("the rows have fields"))
    }

    pub(super) fn not_distinct(
        &mut self,
        left: &'a ast::Expr,
        right: &'a ast::Expr,
    ) -> Result<Expr> {
        let (left, right) = match (self.side(left)?, self.side(right)?) {
            (Side::Row(left), Side::Row(right)) => (left, right),
            (left, right) => (vec![self.value(left)?], vec![self.value(right)?]),
        };
        let test = |pair| match pair {
            (Expr::Literal(null, Type::Unknown), other)
            | (other, Expr::Literal(null, Type::Unknown))
                if null.is_null() =>
            {
                self.settle(other).map(is_null)
            }
            (left, right) => self.compare("=", Comparison::NotDistinct, left, right),
        };
        paired(left, right)?.map(test).collect::<Result<Vec<_>>>().map(Expr::and)
    }

    pub(super) fn between(
        &mut self,
        operands: &'a [ast::Expr; 3],
        symmetric: bool,
    ) -> Result<Expr> {
        let [value, low, high] = operands;
        let (value, low, high) = (self.side(value)?, self.side(low)?, self.side(high)?);
        let mut test = |symbol, bound: &Side| {
            let (value, bound) = (self.copy_of_side(&value)?, self.copy_of_side(bound)?);
            self.between_sides(symbol, value, bound)
        };
        let within = Expr::and([test(">=", &low)?, test("<=", &high)?]);
        Ok(match symmetric {
            true => Expr::or([within, Expr::and([test(">=", &high)?, test("<=", &low)?])]),
            false => within,
        })
    }

    /// As in PostgreSQL, several items that read no column meet the operand in one type; any other
    /// is compared on its own.
    pub(super) fn in_list(
        &mut self,
        operand: &'a ast::Expr,
        items: &'a [ast::Expr],
    ) -> Result<Expr> {
        let operand = self.side(operand)?;
        let (mut constants, mut others, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for item in items {
            match self.side(item)? {
                Side::Value(value) if columns_of([&value]).is_empty() => constants.push(value),
                other => others.push(other),
            }
        }
        if let (Side::Value(value), 2..) = (&operand, constants.len())
            && let Ok(ty) =
                resolve::common_type("IN", &[vec![value.ty()], types_of(&constants)].concat())
            && ty.element().is_none()
        {
            let ty = resolve::comparison("=", &ty, &ty)?;
            let list = constants.drain(..).map(|item| self.argument(item, &ty));
            let list = list.collect::<Result<_>>()?;
            let value = self.copy_of(value)?;
            tests.push(Expr::InList(Box::new(self.argument(value, &ty)?), list));
        }
        for item in constants.into_iter().map(Side::Value).chain(others) {
            let operand = self.copy_of_side(&operand)?;
            tests.push(self.between_sides("=", operand, item)?);
        }
        Ok(Expr::or(tests))
    }

    pub(super) fn quantified_array(
        &mut self,
        symbol: &str,
        all: bool,
        operand: &'a ast::Expr,
        set: &'a ast::Expr,
    ) -> Result<Expr> {
        let (operand, array) =
            (self.expr(operand)?, self.expr(set).and_then(|set| self.as_array(set))?);
        let given = match array.ty() {
            Type::Array(element) => [operand.ty(), Type::clone(&element)],
            Type::Unknown => [operand.ty(), Type::Unknown],
            _ => {
                let message = "op ANY/ALL (array) requires array on right side";
                return fail(SqlState::WRONG_OBJECT_TYPE, message);
            }
        };
        let types = match comparison(symbol) {
            Some(_) => vec![resolve::comparison(symbol, &given[0], &given[1])?; 2],
            None => resolve::operator(symbol, &given)?.arguments,
        };
        if types[1].element().is_some() {
            return Err(Error::unsupported("a multidimensional array"));
        }
        let operand = Box::new(self.argument(operand, &types[0])?);
        let array = Box::new(self.argument(array, &Type::array(types[1].clone())).at(set.at)?);
        let columns = types.into_iter().enumerate().map(|(at, ty)| Expr::Column(at, ty));
        let test = Box::new(self.operator(symbol, columns.collect())?);
        if test.ty() != Type::Bool {
            let message = "op ANY/ALL (array) requires operator to yield boolean";
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        Ok(Expr::Quantified { all, operand, array, test })
    }

    /// An `int2vector` or `oidvector` serves wherever an array does.
    pub(super) fn as_array(&mut self, value: Expr) -> Result<Expr> {
        match value.ty().vector_as_array() {
            Some(array) => self.implicit(value, &array),
            None => Ok(value),
        }
    }

    pub(super) fn copy_of(&mut self, expr: &Expr) -> Result<Expr> {
        let mut nodes: Vec<&Expr> = expr.children().collect();
        while let Some(node) = nodes.pop() {
            self.copied_nodes += 1;
            nodes.extend(node.children());
        }
        if self.copied_nodes > MAX_COPIED_NODES {
            let message = "the statement repeats too much in BETWEEN, IN, CASE or row comparisons";
            return fail(SqlState::STATEMENT_TOO_COMPLEX, message);
        }
        Ok(expr.clone())
    }

    fn copy_of_side(&mut self, side: &Side) -> Result<Side> {
        match side {
            Side::Value(value) => self.copy_of(value).map(Side::Value),
            Side::Row(fields) => {
                fields.iter().map(|f| self.copy_of(f)).collect::<Result<_>>().map(Side::Row)
            }
        }
    }
}

/// Unlike two row constructors, two records are compared without converting their fields.
fn check_alike(left: &Type, right: &Type) -> Result<()> {
    let (Type::Record(left), Type::Record(right)) = (left, right) else { return Ok(()) };
    for ((left, right), number) in left.iter().zip(right.iter()).zip(1..) {
        let (left, right) = (left.ty.unmodified(), right.ty.unmodified());
        if left.oid() != right.oid() {
            let message = format!(
                "cannot compare dissimilar column types {left} and {right} at record column {number}"
            );
            return fail(SqlState::DATATYPE_MISMATCH, message);
        }
    }
    Ok(())
}

fn paired(
    left: Vec<Expr>,
    right: Vec<Expr>,
) -> Result<impl DoubleEndedIterator<Item = (Expr, Expr)>> {
    match left.len() == right.len() {
        true => Ok(left.into_iter().zip(right)),
        false => fail(SqlState::SYNTAX_ERROR, "unequal number of entries in row expressions"),
    }
}
