//! `CREATE` and `ALTER` of functions and aggregates.

use freshet_types::{Error, Result, SqlState};

use super::Parser;
use super::ast::{
    CreateAggregate, CreateFunction, Define, FunctionChange, Ident, ObjectKind, Signature,
    Transition, TypeName,
};
use crate::catalog::Promises;

const VOLATILITIES: &[(&str, char)] = &[("immutable", 'i'), ("stable", 's'), ("volatile", 'v')];
const PARALLEL_MODES: &[(&str, char)] = &[("safe", 's'), ("restricted", 'r'), ("unsafe", 'u')];

impl Parser<'_> {
    pub fn signature(&mut self) -> Result<Signature> {
        let name = self.any_name()?;
        let parameters = match self.eat("( * )") {
            true => Some(Vec::new()),
            false => self.after("(", |parser| parser.list_until(")", Self::parameter))?,
        };
        Ok(Signature { name, parameters })
    }

    fn parameter(&mut self) -> Result<(Option<Ident>, TypeName)> {
        self.refuse(&["out", "inout", "variadic", "order by"])?;
        self.eat("in");
        let start = self.next;
        let parameter = match self.type_name() {
            Ok(ty) if matches!(self.peek(0), "," | ")" | "default" | "=" | "order") => (None, ty),
            _ => {
                self.next = start;
                if self.name().is_ok() && self.sees("% type") {
                    return Err(self.unsupported("%TYPE"));
                }
                self.next = start;
                let name = self.ident()?;
                self.refuse(&["out", "inout", "variadic"])?;
                self.eat("in");
                (Some(name), self.type_name()?)
            }
        };
        self.refuse(&["order by"])?;
        if self.sees("default") || self.sees("=") {
            return Err(self.unsupported("a default for a function's parameter"));
        }
        Ok(parameter)
    }

    fn whole_signature(&mut self) -> Result<Signature> {
        let signature = self.signature()?;
        if signature.parameters.is_some() { Ok(signature) } else { Err(self.unexpected()) }
    }

    pub fn create_function(&mut self, or_replace: bool) -> Result<Define> {
        let signature = self.whole_signature()?;
        self.refuse(&["returns setof", "returns table", "returns trigger"])?;
        self.expect("returns")?;
        let (ty, mut strict, mut language, mut body) = (self.type_name()?, false, None, None);
        let (mut promises, mut is_expression) = (Promises::default(), false);
        let nulls = [
            ("strict", true),
            ("returns null on null input", true),
            ("called on null input", false),
        ];
        while !self.is_at_end() && !self.sees("discard state") {
            if let Some(is_strict) = self.choose(&nulls) {
                strict = is_strict;
            } else if language.is_none() && self.eat("language") {
                language = Some(self.setting_value()?.to_lowercase());
            } else if body.is_none() && self.eat("as") {
                body = Some(self.string()?);
            } else if body.is_none() && self.eat("return") {
                let span = self.spanned()?.span;
                body = Some(format!("SELECT {}", self.text_of(span)));
                language.get_or_insert("sql".into());
                is_expression = true;
            } else if !self.promise(&mut promises)? {
                self.refuse(&[
                    "begin atomic",
                    "security definer",
                    "set",
                    "window",
                    "transform",
                    "support",
                ])?;
                return Err(self.unexpected());
            }
        }
        let missing = |what| {
            Error::new(SqlState::INVALID_FUNCTION_DEFINITION, format!("no {what} specified"))
        };
        let is_rhai = match language.as_deref().ok_or_else(|| missing("language"))? {
            "sql" => false,
            "rhai" => true,
            other => {
                return Err(Error::unsupported(format!("the language {other}"))
                    .with_hint("Functions are written in sql or rhai."));
            }
        };
        let body = body.ok_or_else(|| missing("function body"))?;
        Ok(Define::Function(CreateFunction {
            signature,
            or_replace,
            ty,
            strict,
            is_rhai,
            promises,
            body,
            is_expression,
        }))
    }

    /// Tells whether a promise came next.
    fn promise(&mut self, promises: &mut Promises) -> Result<bool> {
        if let Some(volatility) = self.choose(VOLATILITIES) {
            promises.volatility = volatility;
        } else if let Some(is) = self.choose(&[("leakproof", true), ("not leakproof", false)]) {
            promises.is_leakproof = is;
        } else if self.eat("parallel") {
            promises.parallel = self.choose(PARALLEL_MODES).ok_or_else(|| self.unexpected())?;
        } else if self.eat("cost") {
            let cost = self.setting_value()?.parse().ok();
            promises.cost =
                cost.filter(|cost: &f32| cost.is_finite() && *cost > 0.0).ok_or_else(|| {
                    Error::new(SqlState::INVALID_PARAMETER_VALUE, "COST must be positive")
                })?;
        } else {
            return Ok(self.eat("security invoker") || self.eat("external security invoker"));
        }
        Ok(true)
    }

    pub fn alter_function(&mut self, kind: ObjectKind) -> Result<Define> {
        let signature = self.signature()?;
        let change = if self.eat("rename to") {
            FunctionChange::Rename(self.ident()?)
        } else if self.eat("set schema") {
            FunctionChange::SetSchema(self.ident()?)
        } else if self.eat("owner to") {
            FunctionChange::Owner(self.role_name()?)
        } else if self.is_at_end() {
            return Err(self.unexpected());
        } else {
            let action = self.source(0).to_uppercase();
            return Err(self.unsupported(format!("{} ... {action}", kind.tags().1)));
        };
        Ok(Define::AlterFunction { kind, signature, change })
    }

    pub fn create_aggregate(&mut self, or_replace: bool) -> Result<Define> {
        let signature = self.whole_signature()?;
        let (mut plain, mut moving, mut inverse) =
            (Transition::default(), Transition::default(), None);
        let mut promises = Promises::default();
        self.enclosed_list(|parser| {
            let option = parser.label()?;
            parser.eat("=");
            let (own, name) = match option.text.strip_prefix('m') {
                Some(name) => (&mut moving, name),
                None => (&mut plain, option.text.as_str()),
            };
            match name {
                "sfunc" => own.step = Some(parser.any_name()?),
                "stype" => own.state = Some(parser.type_name()?),
                "initcond" => own.initial = Some(parser.setting_value()?),
                "finalfunc" => own.finish = Some(parser.any_name()?),
                _ if option.text == "minvfunc" => inverse = Some(parser.any_name()?),
                "sspace" => _ = parser.setting_value()?,
                "parallel" => {
                    let mode = parser.setting_value()?;
                    let known = PARALLEL_MODES.iter().find(|(word, _)| *word == mode);
                    let message = "parameter \"parallel\" must be SAFE, RESTRICTED, or UNSAFE";
                    promises.parallel = known.ok_or_else(|| super::syntax(message, option.at))?.1;
                }
                _ => {
                    let what = format!("the option {} of an aggregate", option.text.to_uppercase());
                    return Err(Error::unsupported(what).with_position(option.at));
                }
            }
            Ok(())
        })?;
        Ok(Define::Aggregate(CreateAggregate {
            signature,
            or_replace,
            plain,
            moving,
            inverse,
            promises,
        }))
    }
}
