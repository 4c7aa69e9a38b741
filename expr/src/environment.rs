//! What a statement takes from its session, and how that is written into its expressions.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use freshet_types::{Result, Style, TimeZone, Type, Value, cast};
use recursive::recursive;

use crate::Expr;
use crate::model::Models;
use crate::routine::{Body, Routine};

/// The session and the clock, as one statement sees them.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub zone: TimeZone,
    pub style: Style,
    pub parameters: Vec<Value>,
    /// Microseconds since 2000-01-01 UTC, like `statement_time`.
    pub transaction_time: i64,
    pub statement_time: i64,
    /// The commit that the statement reads.
    pub commit: u64,
    pub user: String,
    pub database: String,
    /// The schemas of the search path that exist.
    pub schemas: Vec<String>,
    pub session_user: String,
    pub host: HostLink,
    /// `now()` stays a call, since a view will follow it.
    pub follows_clock: bool,
}

/// Computes the functions that need the catalog or the session, row by row.
pub trait Host: Models {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value>;
}

/// Which host a call goes to is no part of what the call is, so all links are equal.
#[derive(Clone, Default)]
pub struct HostLink(pub Option<Arc<dyn Host>>);

impl PartialEq for HostLink {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for HostLink {}

impl Hash for HostLink {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for HostLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("host")
    }
}

impl Expr {
    /// Makes the expression independent of the session: parameters and the functions that read the
    /// session or the clock become literals, and time zones and styles are pinned where they are unset.
    #[recursive]
    pub fn resolve(&mut self, environment: &Environment) -> Result<()> {
        for child in self.children_mut() {
            child.resolve(environment)?;
        }
        let (lacks_zone, lacks_style) = (self.lacks_zone(), self.lacks_style());
        if let Expr::Cast { zone, style, .. } | Expr::Call { zone, style, .. } = self {
            if lacks_zone {
                *zone = Some(environment.zone.clone());
            }
            if lacks_style {
                *style = Some(environment.style);
            }
        }
        match self {
            Expr::Parameter(index, ty) => {
                let value = environment.parameters.get(*index).ok_or_else(|| unbound(*index))?;
                *self = Expr::Literal(value.clone(), ty.clone());
            }
            Expr::Quantified { test, .. } => test.resolve(environment)?,
            Expr::Apply { routine, .. } => routine.resolve(environment)?,
            Expr::Call { function, .. }
                if environment.follows_clock && function.name() == "now" => {}
            Expr::Call { function, arguments, host, .. } => {
                if let Some(rewrite) = function.session_rewrite() {
                    *self = rewrite(environment, std::mem::take(arguments))?;
                    self.resolve(environment)?;
                } else if function.is_hosted() || function.task().is_some() {
                    host.clone_from(&environment.host);
                }
            }
            _ => {}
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
    pub(crate) fn resolve(&mut self, environment: &Environment) -> Result<()> {
        if let Body::Sql(body) = &mut self.body { body.resolve(environment) } else { Ok(()) }
    }
}

pub(crate) fn unbound(parameter: usize) -> freshet_types::Error {
    let message = format!("there is no parameter ${}", parameter + 1);
    freshet_types::Error::new(freshet_types::SqlState::UNDEFINED_PARAMETER, message)
}
