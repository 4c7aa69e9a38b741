//! The items of `FROM`, and joins between them.

use freshet_types::Result;

use super::Parser;
use super::ast::{Alias, AsOf, Call, FromItem, FromItemKind, Join, JoinConstraint, JoinSide, Name};

const JOINS: &[(&str, JoinSide)] = &[
    ("join", JoinSide::Inner),
    ("inner join", JoinSide::Inner),
    ("left join", JoinSide::Left),
    ("left outer join", JoinSide::Left),
    ("right join", JoinSide::Right),
    ("right outer join", JoinSide::Right),
    ("full join", JoinSide::Full),
    ("full outer join", JoinSide::Full),
];

impl Parser<'_> {
    /// The list after `keyword`. It binds to a chain of joins, so each item is a level.
    pub fn sources(&mut self, keyword: &str) -> Result<Vec<FromItem>> {
        self.nested(|parser| {
            parser.list_after(keyword, |parser| parser.deepen().and_then(|()| parser.joined()))
        })
    }

    pub fn joined(&mut self) -> Result<FromItem> {
        let first = self.nested(Self::single_source)?;
        self.joins(first)
    }

    fn joins(&mut self, mut left: FromItem) -> Result<FromItem> {
        loop {
            let (at, natural) = (left.at, self.eat("natural"));
            let is_asof = !natural && self.sees_asof() && self.eat("asof");
            let is_cross = !natural && self.eat("cross join");
            let side = match is_cross.then_some(JoinSide::Inner).or_else(|| self.choose(JOINS)) {
                Some(side) => side,
                None if natural => return Err(self.unexpected()),
                None => return Ok(left),
            };
            self.deepen()?;
            let (right, constraint) = if is_cross || natural {
                let constraint =
                    if natural { JoinConstraint::Natural } else { JoinConstraint::Cross };
                (self.nested(Self::single_source)?, constraint)
            } else {
                (self.nested(Self::joined)?, self.join_constraint()?)
            };
            let kind = FromItemKind::Join(Join { side, left, right, constraint, is_asof }.into());
            left = FromItem { kind, alias: None, at };
        }
    }

    fn sees_asof(&self) -> bool {
        self.sees("asof") && matches!(self.peek(1), "join" | "inner" | "left")
    }

    fn join_constraint(&mut self) -> Result<JoinConstraint> {
        if self.eat("using") {
            let columns = self.enclosed_list(Self::ident)?;
            return Ok(JoinConstraint::Using { columns, alias: self.after("as", Self::ident)? });
        }
        self.expect("on")?;
        self.expr().map(JoinConstraint::On)
    }

    fn single_source(&mut self) -> Result<FromItem> {
        let (at, lateral) = (self.at(), self.eat("lateral"));
        let mut kind = if self.sees("(") {
            self.enclosed_source(lateral)?
        } else if self.eat("rows from") {
            let calls = self.enclosed_list(|parser| {
                let call = parser.name().and_then(|name| parser.call(name))?;
                if parser.sees("as") {
                    return Err(parser.unsupported("a column definition list in ROWS FROM"));
                }
                Ok(call)
            })?;
            self.functions(calls)
        } else {
            let start = self.next;
            let name = self.any_name()?;
            if self.sees("(") && name.parts != ["only"] {
                let call = self.call(name)?;
                self.functions(vec![call])
            } else {
                self.next = start;
                FromItemKind::Relation(self.relation_name()?, self.as_of()?)
            }
        };
        if self.sees("as (") && matches!(kind, FromItemKind::Functions { .. }) {
            return Err(self.unsupported("a column definition list without an alias"));
        }
        let alias = self.alias()?;
        if let FromItemKind::Functions { calls, .. } = &kind {
            self.note_functions(at, calls, alias.as_ref());
        }
        if let FromItemKind::Relation(_, as_of @ None) = &mut kind {
            *as_of = self.as_of()?;
        }
        self.refuse(&["tablesample"])?;
        Ok(FromItem { kind, alias, at })
    }

    pub fn as_of(&mut self) -> Result<Option<Box<AsOf>>> {
        let is_time =
            self.choose(&[("for system_time as of", true), ("for system_version as of", false)]);
        is_time.map(|is_time| Ok(AsOf { is_time, moment: self.operand()? }.into())).transpose()
    }

    fn functions(&mut self, calls: Vec<Call>) -> FromItemKind {
        FromItemKind::Functions { calls, ordinality: self.eat("with ordinality") }
    }

    /// No table has children, so `ONLY` and `*` both name the table itself.
    pub fn relation_name(&mut self) -> Result<Name> {
        let name = match self.eat("only") && self.sees("(") {
            true => self.enclosed(Self::name)?,
            false => self.name()?,
        };
        self.eat("*");
        if let [unqualified] = &name.parts[..] {
            self.mentions.push(unqualified.clone());
        }
        Ok(name)
    }

    /// A subquery or a join. Which it is may show only after an inner parenthesis closes.
    fn enclosed_source(&mut self, lateral: bool) -> Result<FromItemKind> {
        self.enclosed(|parser| {
            if lateral || parser.sees_query() {
                return Ok(FromItemKind::Query { query: parser.query()?.into(), lateral });
            }
            match parser.joined()? {
                FromItem { kind: FromItemKind::Query { query, .. }, alias: None, .. } => {
                    Ok(FromItemKind::Query { query: parser.query_from(*query)?.into(), lateral })
                }
                FromItem { kind: kind @ FromItemKind::Join(_), alias: None, .. } => Ok(kind),
                _ => Err(parser.unexpected()),
            }
        })
    }

    fn alias(&mut self) -> Result<Option<Alias>> {
        if self.sees_asof()
            || self.sees("emit on window close")
            || self.sees("discard state")
            || !self.eat("as") && !self.sees_ident()
        {
            return Ok(None);
        }
        let mut alias = Alias { name: self.ident()?, columns: Vec::new(), types: Vec::new() };
        if self.sees("(") {
            let is_typed = !matches!(self.peek(2), "," | ")");
            alias.columns = self.enclosed_list(|parser| {
                let name = parser.ident()?;
                alias.types.extend(is_typed.then(|| parser.type_name()).transpose()?);
                Ok(name)
            })?;
        }
        Ok(Some(alias))
    }
}
