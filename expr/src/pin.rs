//! Writing a context into an expression, which then gives the same results without it.
//!
//! Statements do not need this. It is for what outlives or leaves its session: a materialized view,
//! a filter that goes to another node, and the text of `EXPLAIN`.

use freshet_types::{Result, Style, Type, cast};
use recursive::recursive;

use crate::functions::in_terms_of_now;
use crate::routine::{Body, Routine};
use crate::{Context, Expr};

impl Expr {
    /// Pins time zones and styles where they are unset, and makes literals of the parameters and of
    /// the calls that are fixed for a statement. Without a session, the clock's functions become
    /// casts of `now()`, which a view follows.
    #[recursive]
    pub fn resolve(&mut self, context: &Context) -> Result<()> {
        if let Expr::Call { function, arguments, ty, .. } = self
            && function.is_clock()
            && !context.host.is_session()
        {
            *self = in_terms_of_now(arguments, ty)?;
        }
        for child in self.children_mut() {
            child.resolve(context)?;
        }
        let (lacks_zone, lacks_style) = (self.lacks_zone(), self.lacks_style());
        if let Expr::Cast { zone, style, .. } | Expr::Call { zone, style, .. } = self {
            if lacks_zone {
                *zone = Some(context.zone.clone());
            }
            if lacks_style {
                *style = Some(context.style);
            }
        }
        let is_fixed = match self {
            Expr::Parameter(index, ty) => {
                *self = Expr::Literal(context.parameter(*index)?.clone(), ty.clone());
                false
            }
            Expr::Quantified { test, .. } => {
                test.resolve(context)?;
                false
            }
            // Folding has no host, so it leaves the calls of bodies that are queries.
            Expr::Apply { routine, .. } => {
                routine.resolve(context)?;
                matches!(routine.body, Body::Query(_))
            }
            Expr::Call { function, .. } => function.reads_session() && !function.is_hosted(),
            _ => false,
        };
        // A call that fails is left, so that only a row that reaches it raises its error.
        if is_fixed
            && self.is_fixed()
            && let Ok(value) = self.evaluate_constant(context)
        {
            *self = Expr::Literal(value, self.ty());
        }
        Ok(())
    }

    /// Pins the default style, so that an expression that a table keeps is the same for all sessions.
    #[recursive]
    pub fn pin_default_style(&mut self) {
        self.children_mut().for_each(Expr::pin_default_style);
        let lacks_style = self.lacks_style();
        match self {
            Expr::Cast { style, .. } | Expr::Call { style, .. } if lacks_style => {
                *style = Some(Style::default());
            }
            Expr::Quantified { test, .. } => test.pin_default_style(),
            Expr::Apply { routine, .. } => {
                if let Body::Sql(body) = &mut routine.body {
                    body.pin_default_style();
                }
            }
            _ => {}
        }
    }

    /// Whether this node depends on a time zone, and has none yet.
    pub(crate) fn lacks_zone(&self) -> bool {
        match self {
            Expr::Cast { operand, ty, zone: None, .. } => cast::uses_zone(operand.ty_ref(), ty),
            Expr::Call { function, arguments, zone: None, .. } => {
                function.uses_zone() || function.prints() && printing(arguments, cast::uses_zone)
            }
            _ => false,
        }
    }

    /// Whether this node depends on a style, and has none yet.
    pub(crate) fn lacks_style(&self) -> bool {
        match self {
            Expr::Cast { operand, ty, style: None, .. } => cast::uses_style(operand.ty_ref(), ty),
            Expr::Call { function, arguments, style: None, .. } => {
                function.prints() && printing(arguments, cast::uses_style)
            }
            _ => false,
        }
    }
}

/// Whether `uses` holds for the cast of any of these to text.
pub(crate) fn printing(arguments: &[Expr], uses: fn(&Type, &Type) -> bool) -> bool {
    arguments.iter().any(|argument| uses(argument.ty_ref(), &Type::Text))
}

impl Routine {
    pub(crate) fn resolve(&mut self, context: &Context) -> Result<()> {
        if let Body::Sql(body) = &mut self.body { body.resolve(context) } else { Ok(()) }
    }
}
