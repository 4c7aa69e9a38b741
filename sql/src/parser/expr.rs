//! Operators, by precedence climbing.

use freshet_types::Result;

use super::Parser;
use super::ast::{Expr, ExprKind, Offset, Test};
use super::call::built_in;
use super::tokens::Kind;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    None,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// `BETWEEN`, `IN`, `LIKE` and their kin.
    Predicate,
    Other,
    Sum,
    Product,
    Power,
    Zone,
    Collate,
    Sign,
    Cast,
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::None)
    }

    /// An expression that ends before a keyword such as `IN`, `NOT` or `AND`.
    pub fn operand(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Predicate)
    }

    fn expr_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let first = parser.prefixed()?;
            parser.operators(first, floor)
        })
    }

    /// The rest of an expression whose first primary has been read.
    pub fn expr_from(&mut self, primary: Expr) -> Result<Expr> {
        self.nested(|parser| {
            let first = parser.postfixed(primary)?;
            parser.operators(first, Precedence::None)
        })
    }

    fn operators(&mut self, mut left: Expr, floor: Precedence) -> Result<Expr> {
        let mut previous = Precedence::None;
        loop {
            let precedence = self.precedence();
            if precedence <= floor {
                return Ok(left);
            }
            let is_open = matches!(left.kind, ExprKind::Infix(..));
            if precedence == previous && precedence == Precedence::Comparison && is_open {
                return Err(self.unexpected());
            }
            self.deepen()?;
            left = self.infix(left, precedence)?;
            previous = precedence;
        }
    }

    /// Of the operator that comes next.
    fn precedence(&self) -> Precedence {
        let is_predicate = |word| matches!(word, "between" | "in" | "like" | "ilike" | "similar");
        match self.peek(0) {
            "," | ")" => Precedence::None,
            "or" => Precedence::Or,
            "and" => Precedence::And,
            "is" | "isnull" | "notnull" => Precedence::Is,
            "=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => Precedence::Comparison,
            "not" if is_predicate(self.peek(1)) => Precedence::Predicate,
            "similar" if self.peek(1) != "to" => Precedence::None,
            word if is_predicate(word) || word == "overlaps" => Precedence::Predicate,
            "+" | "-" => Precedence::Sum,
            "*" | "/" | "%" => Precedence::Product,
            "^" => Precedence::Power,
            "at" if matches!(self.peek(1), "time" | "local") => Precedence::Zone,
            "collate" => Precedence::Collate,
            "::" => Precedence::Cast,
            _ if self.sees_operator() => Precedence::Other,
            _ => Precedence::None,
        }
    }

    fn sees_operator(&self) -> bool {
        let symbol = self.peek(0);
        let is_operator = symbol.starts_with(|first| "+-*/<>=~!@#%^&|?".contains(first));
        *self.kind(0) == Kind::Symbol && is_operator && symbol != "=>" || self.sees("operator (")
    }

    fn operator_symbol(&mut self) -> Result<String> {
        let qualified = self.eat("operator (");
        if qualified {
            self.eat("pg_catalog .");
        }
        if *self.kind(0) != Kind::Symbol || !self.sees_operator() {
            return Err(self.unexpected());
        }
        let symbol = self.source(0);
        let symbol = self.skip(if symbol == "!=" { "<>" } else { symbol });
        if qualified {
            self.expect(")")?;
        }
        Ok(symbol.into())
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let at = self.at();
        let precedence = match self.peek(0) {
            "not" => {
                self.next += 1;
                return Ok(ExprKind::Not(self.expr_above(Precedence::Not)?.into()).at(at));
            }
            "+" | "-" => Precedence::Sign,
            _ if self.sees_operator() && self.precedence() == Precedence::Other => {
                Precedence::Other
            }
            _ => return self.primary(),
        };
        let symbol = self.operator_symbol()?;
        let operand = self.expr_above(precedence)?;
        Ok(match &operand.kind {
            // The sign is part of the literal, so that the least integer is an integer.
            ExprKind::Number(digits) if symbol == "-" => ExprKind::Number(
                digits.strip_prefix('-').map_or_else(|| format!("-{digits}"), str::to_owned),
            ),
            _ => ExprKind::Prefix(symbol, operand.into()),
        }
        .at(at))
    }

    fn infix(&mut self, left: Expr, precedence: Precedence) -> Result<Expr> {
        let at = self.at();
        let kind = match precedence {
            Precedence::Or => ExprKind::Or(self.chain(left, "or", precedence)?),
            Precedence::And => ExprKind::And(self.chain(left, "and", precedence)?),
            Precedence::Is => return self.test(left.into(), at),
            Precedence::Predicate => return self.predicate(left, at),
            Precedence::Zone if self.eat("at local") => built_in("timezone", vec![left], at),
            Precedence::Zone => {
                self.expect("at time zone")?;
                built_in("timezone", vec![self.expr_above(precedence)?, left], at)
            }
            Precedence::Collate => {
                self.next += 1;
                ExprKind::Collate(left.into(), self.name()?)
            }
            Precedence::Cast => {
                self.next += 1;
                ExprKind::Cast(left.into(), self.type_name()?.into())
            }
            _ => {
                let symbol = self.operator_symbol()?;
                self.applied(symbol, left, precedence)?
            }
        };
        Ok(kind.at(at))
    }

    fn chain(&mut self, first: Expr, keyword: &str, precedence: Precedence) -> Result<Vec<Expr>> {
        let mut operands = vec![first];
        while self.eat(keyword) {
            operands.push(self.expr_above(precedence)?);
        }
        Ok(operands)
    }

    /// An operator's right side, which may be quantified.
    fn applied(&mut self, symbol: String, left: Expr, precedence: Precedence) -> Result<ExprKind> {
        let operand = left.into();
        Ok(match self.choose(&[("any", false), ("some", false), ("all", true)]) {
            Some(all) if self.sees("(") => {
                ExprKind::Quantified { symbol, all, operand, set: self.parenthesized()?.into() }
            }
            Some(_) => return Err(self.unexpected()),
            None => ExprKind::Infix(symbol, operand, self.expr_above(precedence)?.into()),
        })
    }

    fn test(&mut self, operand: Box<Expr>, at: Offset) -> Result<Expr> {
        let (null, not_null) = (Test::Null, Test::NotNull);
        let nulls =
            [("isnull", null), ("notnull", not_null), ("is null", null), ("is not null", not_null)];
        if let Some(test) = self.choose(&nulls) {
            return Ok(ExprKind::Is(operand, test).at(at));
        }
        self.expect("is")?;
        let negated = self.eat("not");
        self.refuse(&["json", "normalized", "nfc", "nfd", "nfkc", "nfkd", "document"])?;
        let truths =
            [("true", Test::Bool(true)), ("false", Test::Bool(false)), ("unknown", Test::Unknown)];
        if let Some(test) = self.choose(&truths) {
            return Ok(negate_if(negated, ExprKind::Is(operand, test), at));
        }
        self.expect("distinct from")?;
        let other = self.expr_above(Precedence::Is)?;
        Ok(negate_if(!negated, ExprKind::NotDistinct(operand, other.into()), at))
    }

    fn predicate(&mut self, left: Expr, at: Offset) -> Result<Expr> {
        let negated = self.eat("not");
        let kind = if self.eat("between") {
            let symmetric = self.choose(&[("symmetric", true), ("asymmetric", false)]);
            let low = self.expr_above(Precedence::Not)?;
            self.expect("and")?;
            let operands = Box::new([left, low, self.operand()?]);
            ExprKind::Between { operands, symmetric: symmetric == Some(true) }
        } else if self.eat("in") {
            let (operand, start, set) = (left.into(), self.at(), self.parenthesized()?);
            match set.kind {
                ExprKind::Subquery(_) => ExprKind::Quantified {
                    symbol: "=".into(),
                    all: false,
                    operand,
                    set: set.into(),
                },
                // Only a row whose parentheses are the list's own starts where the list does.
                ExprKind::Row(items) if set.at == start => ExprKind::InList(operand, items),
                _ => ExprKind::InList(operand, vec![set]),
            }
        } else if self.eat("overlaps") {
            match (left.kind, self.primary()?.kind) {
                (ExprKind::Row(mut ends), ExprKind::Row(rest))
                    if [ends.len(), rest.len()] == [2, 2] =>
                {
                    ends.extend(rest);
                    built_in("overlaps", ends, at)
                }
                _ => return Err(super::syntax("OVERLAPS takes two pairs of values", at)),
            }
        } else {
            return Ok(self.pattern(left, negated, at)?.at(at));
        };
        Ok(negate_if(negated, kind, at))
    }

    fn pattern(&mut self, left: Expr, negated: bool, at: Offset) -> Result<ExprKind> {
        let symbol = self.choose(&[("like", "~~"), ("ilike", "~~*"), ("similar to", "~")]);
        let symbol = symbol.ok_or_else(|| self.unexpected())?;
        let written = format!("{}{symbol}", if negated { "!" } else { "" });
        match self.applied(written, left, Precedence::Predicate)? {
            ExprKind::Infix(written, left, pattern) if symbol == "~" || self.sees("escape") => {
                let escape = self.after("escape", Self::operand)?;
                let name = if symbol == "~" { "similar_to_escape" } else { "like_escape" };
                let pattern = built_in(name, [*pattern].into_iter().chain(escape).collect(), at);
                Ok(ExprKind::Infix(written, left, pattern.at(at).into()))
            }
            _ if symbol == "~" => Err(super::syntax("SIMILAR TO takes one pattern", at)),
            kind => Ok(kind),
        }
    }
}

fn negate_if(negated: bool, kind: ExprKind, at: Offset) -> Expr {
    if negated { ExprKind::Not(kind.at(at).into()).at(at) } else { kind.at(at) }
}
