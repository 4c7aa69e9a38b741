//! Calls of window functions, their windows and frames.

use freshet_expr::{
    AggregateFunction, Expr, Frame, FrameBound, FrameUnits, SortKey, WindowCall, WindowFunction,
    resolve,
};
use freshet_types::{CastContext, Category, Error, Result, SqlState, Type, cast};

use super::int4;
use crate::binder::coerce::{check_comparable, types_of};
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, Ident, Over};
use crate::plan::{ColumnId, DEFAULT_FRAME, Plan};

/// A call, and the window that it runs over.
pub struct Windowed {
    pub id: ColumnId,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub call: WindowCall,
}

impl Windowed {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let order = self.order.iter_mut().map(|key| &mut key.expr);
        self.partition.iter_mut().chain(order).chain(self.call.exprs_mut())
    }
}

/// A window, with what it takes from the one that it names.
#[derive(Default)]
struct Definition<'a> {
    partition: &'a [ast::Expr],
    order: &'a [ast::SortKey],
    frame: Option<&'a ast::Frame>,
}

#[rustfmt::skip]
pub fn is_window_function(name: &str) -> bool {
    matches!(name,
        "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist" | "ntile" | "lag"
        | "lead" | "first_value" | "last_value" | "nth_value")
}

impl<'a> Binder<'a> {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        call: &'a ast::Call,
        over: &'a Over,
    ) -> Result<Expr> {
        let clause = self.level().clause;
        if !clause.windows {
            let message = format!("window functions are not allowed in {}", clause.name);
            return fail(SqlState::WINDOWING_ERROR, message);
        }
        self.level().clause =
            Clause { name: "window function calls", windows: false, sets: false, ..clause };
        let (mut function, mut ty) = self.window_function(name, call)?;
        let mut named_type = None;
        if let WindowFunction::Aggregate(call) = &mut function {
            named_type = self.aggregate_by_oids(call);
            ty = call.ty.clone();
        }

        self.level().clause = Clause { name: "window definitions", windows: false, ..clause };
        let named = self.level().named_windows;
        let definition = match over {
            Over::Named(name) => named_window(name, named)?,
            Over::Window(window) => definition(window, named)?,
        };
        let partition = definition.partition.iter().map(|key| {
            let key = self.expr(key).and_then(|key| self.settle(key))?;
            check_comparable(&key.ty(), "equality").and(Ok(key))
        });
        let partition = partition.collect::<Result<Vec<_>>>()?;
        let mut order = self.sort_keys(definition.order)?;
        let frame = self.frame(definition.frame, &order)?;
        self.sort_by_oids(&mut order);
        self.level().clause = clause;

        let call = WindowCall { function, frame, ty: ty.clone(), zone: None };
        let fresh = self.ids.fresh();
        let windows = &mut self.level().windows;
        let same = |known: &&Windowed| {
            (&known.partition, &known.order, &known.call) == (&partition, &order, &call)
        };
        let id = match windows.iter().find(same) {
            Some(known) => known.id,
            None => windows.push_mut(Windowed { id: fresh, partition, order, call }).id,
        };
        match named_type {
            Some(named) => self.named_again(Expr::Column(id, ty), &named),
            None => Ok(Expr::Column(id, ty)),
        }
    }

    fn window_function(
        &mut self,
        name: &str,
        call: &'a ast::Call,
    ) -> Result<(WindowFunction, Type)> {
        use WindowFunction::*;
        if self.is_aggregate(name, call)? {
            if call.distinct || !call.order.is_empty() {
                return Err(Error::unsupported("DISTINCT or ORDER BY in a window function's call"));
            }
            let call = self.aggregate_call(name, call)?;
            if call.function == AggregateFunction::TopK {
                return Err(Error::unsupported("top_k as a window function"));
            }
            return Ok(call.ty.clone()).map(|ty| (Aggregate(call), ty));
        }
        if call.filter.is_some() || call.distinct {
            return Err(Error::unsupported(format!("FILTER or DISTINCT with {name}")));
        }
        let arguments = self.plain_arguments(name, call)?;
        let types = types_of(&arguments);
        if !is_window_function(name) {
            self.function(name, arguments)?;
            let message = format!(
                "OVER specified, but {name} is not a window function nor an aggregate function"
            );
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        let undefined = || resolve::undefined_function(name, &types);
        let integer =
            |binder: &mut Self, count: &Expr| match cast::context(&count.ty(), &Type::Int4) {
                Some(CastContext::Implicit) => binder.implicit(count.clone(), &Type::Int4),
                _ => Err(undefined()),
            };
        let function = match (name, &arguments[..]) {
            ("row_number", []) => return Ok((RowNumber, Type::Int8)),
            ("rank", []) => return Ok((Rank, Type::Int8)),
            ("dense_rank", []) => return Ok((DenseRank, Type::Int8)),
            ("percent_rank", []) => return Ok((PercentRank, Type::Float8)),
            ("cume_dist", []) => return Ok((CumeDist, Type::Float8)),
            ("ntile", [count]) => return Ok((Ntile(integer(self, count)?), Type::Int4)),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let offset = integer(self, rest.first().unwrap_or(&int4(1)))?;
                let default = rest.get(1).cloned().unwrap_or(Expr::null(Type::Unknown));
                let ty = resolve::common_type(name, &[value.ty(), default.ty()]);
                let ty = ty.map_err(|_| undefined())?.unmodified();
                let (value, default) =
                    (self.implicit(value.clone(), &ty)?, self.implicit(default, &ty)?);
                let function = match name {
                    "lag" => Lag { value, offset, default },
                    _ => Lead { value, offset, default },
                };
                return Ok((function, ty));
            }
            ("first_value", [value]) => FirstValue(self.settle(value.clone())?),
            ("last_value", [value]) => LastValue(self.settle(value.clone())?),
            ("nth_value", [value, nth]) => {
                NthValue { value: self.settle(value.clone())?, nth: integer(self, nth)? }
            }
            _ => return Err(undefined()),
        };
        Ok((function, resolve::common_type(name, &types[..1])?.unmodified()))
    }

    fn frame(&mut self, frame: Option<&'a ast::Frame>, order: &[SortKey]) -> Result<Frame> {
        let Some(ast::Frame { units, start, end, exclusion }) = frame else {
            return Ok(DEFAULT_FRAME);
        };
        if *units == FrameUnits::Groups && order.is_empty() {
            return fail(SqlState::WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause");
        }
        let mut bound = |bound: &'a ast::FrameBound| match bound {
            ast::FrameBound::First | ast::FrameBound::Last => Ok(FrameBound::Unbounded),
            ast::FrameBound::CurrentRow => Ok(FrameBound::CurrentRow),
            ast::FrameBound::Preceding(by) => {
                self.frame_offset(by, *units, order).at(by.at).map(FrameBound::Preceding)
            }
            ast::FrameBound::Following(by) => {
                self.frame_offset(by, *units, order).at(by.at).map(FrameBound::Following)
            }
        };
        Ok(Frame { units: *units, start: bound(start)?, end: bound(end)?, exclusion: *exclusion })
    }

    fn frame_offset(
        &mut self,
        offset: &'a ast::Expr,
        units: FrameUnits,
        order: &[SortKey],
    ) -> Result<Expr> {
        let clause = Clause { subqueries: false, ..Clause::plain("a frame's offset") };
        let offset = self.expr_in(clause, offset)?;
        if !self.level().reach([&offset]).is_empty() {
            return fail(
                SqlState::INVALID_COLUMN_REFERENCE,
                "a frame's offset must not contain variables",
            );
        }
        if units != FrameUnits::Range {
            return self.require(offset, &Type::Int8, "ROWS");
        }
        let [key] = order else {
            let message =
                "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column";
            return fail(SqlState::WINDOWING_ERROR, message);
        };
        let (key, given) = (key.expr.ty(), offset.ty());
        let ty = match &key {
            _ if key.is_integer() => Some(Type::Int8),
            Type::Float4 | Type::Float8 => Some(Type::Float8),
            Type::Numeric(_) => Some(Type::Numeric(None)),
            _ => matches!(key.category(), Category::DateTime | Category::Timespan)
                .then_some(Type::Interval),
        };
        match ty.filter(|ty| cast::context(&given, ty) == Some(CastContext::Implicit)) {
            Some(ty) => self.implicit(offset, &ty),
            None => Err(Error::unsupported(format!(
                "RANGE with offset PRECEDING/FOLLOWING for column type {key} and offset type {given}"
            ))),
        }
    }

    /// Adds this level's calls to `plan`, with one operator for each window.
    pub(in crate::binder) fn windows(&mut self, mut plan: Plan) -> Plan {
        let mut calls = std::mem::take(&mut self.level().windows);
        plan =
            self.provide(plan, calls.iter_mut().flat_map(Windowed::exprs_mut).map(|expr| &*expr));
        while let Some(first) = calls.first() {
            let (partition, order) = (first.partition.clone(), first.order.clone());
            let same =
                calls.extract_if(.., |call| call.partition == partition && call.order == order);
            let calls = same.map(|call| (call.id, call.call)).collect();
            plan = Plan::Window { input: Box::new(plan), partition, order, calls };
        }
        plan
    }
}

fn named_window<'a>(name: &Ident, named: &'a [(Ident, ast::Window)]) -> Result<Definition<'a>> {
    match named.iter().position(|(known, _)| known.text == name.text) {
        Some(position) => definition(&named[position].1, &named[..position]),
        None => {
            fail(SqlState::UNDEFINED_OBJECT, format!("window \"{}\" does not exist", name.text))
        }
    }
    .at(name.at)
}

#[recursive::recursive]
fn definition<'a>(
    window: &'a ast::Window,
    named: &'a [(Ident, ast::Window)],
) -> Result<Definition<'a>> {
    let ast::Window { base, partition, order, frame } = window;
    let Some(name) = base else {
        return Ok(Definition { partition, order, frame: frame.as_ref() });
    };
    let base = named_window(name, named)?;
    let fault = if !partition.is_empty() {
        "cannot override PARTITION BY clause of"
    } else if !order.is_empty() && !base.order.is_empty() {
        "cannot override ORDER BY clause of"
    } else if base.frame.is_some() {
        "cannot copy the frame clause of"
    } else {
        let order = if order.is_empty() { base.order } else { order };
        return Ok(Definition { partition: base.partition, order, frame: frame.as_ref() });
    };
    fail(SqlState::WINDOWING_ERROR, format!("{fault} window \"{}\"", name.text))
}
