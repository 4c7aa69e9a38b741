//! The operands of expressions: literals, names, parentheses and constructors.

use freshet_types::Result;

use super::Parser;
use super::ast::{Expr, ExprKind, Query, TypeName};
use super::call::built_in;
use super::keywords::is_reserved;
use super::tokens::Kind;

impl Parser<'_> {
    pub fn primary(&mut self) -> Result<Expr> {
        let at = self.at();
        let kind = match self.kind(0) {
            Kind::Number => return Ok(self.skip(ExprKind::Number(self.source(0).into())).at(at)),
            Kind::String(_) => return Ok(ExprKind::String(self.string()?).at(at)),
            Kind::Parameter => {
                let number = self.source(0)[1..].parse().map_err(|_| self.unexpected())?;
                self.skip(ExprKind::Parameter(number))
            }
            Kind::Symbol => {
                let inside = self.parenthesized()?;
                return self.postfixed(inside);
            }
            _ => match self.keyword_primary()? {
                Some(kind) => return Ok(kind.at(at)),
                None => self.named()?,
            },
        };
        self.postfixed(kind.at(at))
    }

    fn keyword_primary(&mut self) -> Result<Option<ExprKind>> {
        let at = self.at();
        Ok(Some(match self.peek(0) {
            "null" => self.skip(ExprKind::Null),
            "true" => self.skip(ExprKind::Bool(true)),
            "false" => self.skip(ExprKind::Bool(false)),
            "default" => self.skip(ExprKind::Default),
            "case" => self.case()?,
            "cast" => {
                self.expect("cast (")?;
                let operand = self.expr()?;
                self.expect("as")?;
                let ty = self.type_name()?;
                self.expect(")")?;
                ExprKind::Cast(operand.into(), ty.into())
            }
            "exists" if self.peek(1) == "(" => {
                self.next += 1;
                ExprKind::Exists(self.enclosed(Self::query)?.into())
            }
            "array" => {
                self.next += 1;
                match self.sees("(") {
                    true => ExprKind::ArrayOf(self.enclosed(Self::query)?.into()),
                    false => self.array()?,
                }
            }
            "row" if self.peek(1) == "(" => {
                self.next += 2;
                ExprKind::Row(self.list_until(")", Self::expr)?)
            }
            "collation" if self.peek(1) == "for" => return Err(self.unsupported("COLLATION FOR")),
            "current_time" => return Err(self.unsupported("the type time with time zone")),
            "current_schema" if self.peek(1) == "(" => return Ok(None),
            "current_date" | "current_timestamp" | "localtime" | "localtimestamp" | "user"
            | "current_user" | "session_user" | "current_role" | "current_catalog"
            | "current_schema" => {
                let name = self.label()?.text;
                let precision = self.after("(", |parser| parser.list_until(")", Self::expr))?;
                built_in(&name, precision.unwrap_or_default(), at)
            }
            word if is_reserved(word) => return Err(self.unexpected()),
            _ => return self.typed_literal(),
        }))
    }

    /// As in `timestamp with time zone '...'` or `interval '1' day`.
    fn typed_literal(&mut self) -> Result<Option<ExprKind>> {
        let start = self.next;
        if let Ok(Some(mut ty)) = self.standard_type()
            && let Kind::String(_) = self.kind(0)
        {
            // Here alone, `char` without a length has no limit.
            if self.next == start + 1 {
                ty.modifiers.clear();
            }
            let literal = self.primary()?;
            if ty.name.last() == "interval" {
                self.interval_fields(&mut ty)?;
            }
            return Ok(Some(ExprKind::Cast(literal.into(), ty.into())));
        }
        self.next = start;
        Ok(None)
    }

    /// A column, a call or a literal after the name of its type.
    fn named(&mut self) -> Result<ExprKind> {
        let first = if self.peek(1) == "(" { self.label()? } else { self.ident()? };
        let name = self.name_from(first)?;
        Ok(if self.sees("(") {
            ExprKind::Call(self.call(name)?.into())
        } else if self.eat(". *") {
            ExprKind::Star(name.parts)
        } else if let Kind::String(_) = self.kind(0) {
            let ty = TypeName { name, modifiers: Vec::new(), interval_fields: None, array: false };
            ExprKind::Cast(self.primary()?.into(), ty.into())
        } else {
            ExprKind::Column(name.parts)
        })
    }

    /// An expression, a row or a subquery. Which it is may show only after the first inner
    /// parenthesis closes, as in `((SELECT 1) UNION SELECT 2)`.
    pub fn parenthesized(&mut self) -> Result<Expr> {
        let at = self.at();
        let subquery = |query: Query| ExprKind::Subquery(query.into()).at(at);
        self.enclosed(|parser| {
            if parser.sees_query() {
                return parser.query().map(subquery);
            }
            let first = match parser.sees("(") {
                false => parser.expr()?,
                true => match parser.nested(Self::parenthesized)? {
                    Expr { kind: ExprKind::Subquery(query), .. } if parser.sees_more_query() => {
                        return parser.query_from(*query).map(subquery);
                    }
                    inner => parser.expr_from(inner)?,
                },
            };
            let rest = parser.list_after(",", Self::expr)?;
            Ok(match rest.is_empty() {
                true => first,
                false => ExprKind::Row([first].into_iter().chain(rest).collect()).at(at),
            })
        })
    }

    /// Subscripts and fields.
    pub fn postfixed(&mut self, mut expr: Expr) -> Result<Expr> {
        loop {
            let at = expr.at;
            let kind = if self.eat("[") {
                let bound = |parser: &mut Self| match parser.peek(0) {
                    ":" | "]" => Ok(None),
                    _ => parser.expr().map(|bound| Some(Box::new(bound))),
                };
                let kind = match (bound(self)?, self.after(":", bound)?) {
                    (low, Some(high)) => ExprKind::Slice(expr.into(), [low, high]),
                    (Some(index), None) => ExprKind::Subscript(expr.into(), index),
                    (None, None) => return Err(self.unexpected()),
                };
                self.expect("]")?;
                kind
            } else if self.eat(". *") {
                ExprKind::Field(expr.into(), None)
            } else if self.eat(".") {
                ExprKind::Field(expr.into(), Some(self.label()?.text))
            } else {
                return Ok(expr);
            };
            self.deepen()?;
            expr = kind.at(at);
        }
    }

    fn array(&mut self) -> Result<ExprKind> {
        self.expect("[")?;
        if self.sees("[") {
            return Err(self.unsupported("a multidimensional array"));
        }
        self.list_until("]", Self::expr).map(ExprKind::Array)
    }

    fn case(&mut self) -> Result<ExprKind> {
        self.expect("case")?;
        let operand = if self.sees("when") { None } else { Some(self.expr()?.into()) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.sees("when") {
            self.expect("when")?;
            let condition = self.expr()?;
            self.expect("then")?;
            branches.push((condition, self.expr()?));
        }
        let otherwise = self.after("else", Self::expr)?.map(Box::new);
        self.expect("end")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }
}
