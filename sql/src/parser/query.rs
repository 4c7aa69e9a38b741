//! Queries: `WITH`, set operations, `SELECT`, ordering and limits.

use freshet_types::{Error, Result, SqlState};

use super::ast::{
    Body, CommonTable, Expr, ExprKind, FromItem, FromItemKind, Grouping, Locking, Query, Select,
    SetOperator, Target, With,
};
use super::keywords::needs_as;
use super::tokens::Kind;
use super::{Parser, syntax};
use crate::statement::Wait;

impl Parser<'_> {
    pub fn sees_query(&self) -> bool {
        matches!(self.peek(0), "select" | "with" | "table") || self.sees("values (")
    }

    /// Whether a query goes on after a parenthesis.
    pub fn sees_more_query(&self) -> bool {
        let next = self.peek(0);
        matches!(
            next,
            "union" | "intersect" | "except" | "order" | "limit" | "offset" | "fetch" | "for"
        )
    }

    pub fn query(&mut self) -> Result<Query> {
        self.nested(|parser| {
            let with = parser.with()?;
            parser.query_after(with)
        })
    }

    fn query_or_write(&mut self) -> Result<Query> {
        self.nested(|parser| {
            let (at, with) = (parser.at(), parser.with()?);
            match parser.sees_write() {
                true => Ok(Query::new(Body::Write(parser.write(with)?.into()), at)),
                false => parser.query_after(with),
            }
        })
    }

    pub fn query_after(&mut self, with: Option<With>) -> Result<Query> {
        let first = self.simple_query()?;
        let mut query = self.query_from(first)?;
        if with.is_some() && query.with.is_some() {
            return Err(syntax("multiple WITH clauses not allowed", query.at));
        }
        query.with = query.with.or(with);
        Ok(query)
    }

    /// The rest of a query whose first operand has been read.
    pub fn query_from(&mut self, first: Query) -> Result<Query> {
        self.nested(|parser| {
            let mut query = parser.intersections(first)?;
            let operators = [("union", SetOperator::Union), ("except", SetOperator::Except)];
            while let Some(operator) = parser.choose(&operators) {
                let all = !parser.eat("distinct") && parser.eat("all");
                let right = parser.simple_query().and_then(|first| parser.intersections(first))?;
                query = parser.combine(operator, all, query, right)?;
            }
            parser.arrangement(&mut query)?;
            Ok(query)
        })
    }

    fn intersections(&mut self, mut query: Query) -> Result<Query> {
        while self.eat("intersect") {
            let all = !self.eat("distinct") && self.eat("all");
            let right = self.simple_query()?;
            query = self.combine(SetOperator::Intersect, all, query, right)?;
        }
        Ok(query)
    }

    fn combine(
        &mut self,
        operator: SetOperator,
        all: bool,
        mut left: Query,
        right: Query,
    ) -> Result<Query> {
        if left.is_bare()
            && let Body::Set { operator: SetOperator::Union, all: same, operands } = &mut left.body
            && (operator, all) == (SetOperator::Union, *same)
        {
            operands.push(right);
            return Ok(left);
        }
        self.deepen()?;
        let at = left.at;
        Ok(Query::new(Body::Set { operator, all, operands: vec![left, right] }, at))
    }

    pub fn with(&mut self) -> Result<Option<With>> {
        self.after("with", |parser| {
            let recursive = parser.eat("recursive");
            Ok(With { recursive, tables: parser.list(Self::common_table)? })
        })
    }

    fn common_table(&mut self) -> Result<CommonTable> {
        let (name, columns) = (self.ident()?, self.column_list()?);
        self.expect("as")?;
        // These steer PostgreSQL's planner, and never change a result.
        let _ = self.eat("materialized") || self.eat("not materialized");
        let earlier = self.mentions.len();
        let query = self.enclosed(Self::query_or_write)?;
        self.refuse(&["search", "cycle"])?;
        Ok(CommonTable { name, columns, query, mentions: self.mentions[earlier..].to_vec() })
    }

    fn simple_query(&mut self) -> Result<Query> {
        let at = self.at();
        let body = if self.sees("(") {
            return self.enclosed(Self::query);
        } else if self.eat("values") {
            Body::Values(self.list(|parser| parser.enclosed_list(Self::expr))?)
        } else if self.eat("table") {
            let kind = FromItemKind::Relation(self.relation_name()?, self.as_of()?);
            let targets = vec![Target { expr: ExprKind::Star(Vec::new()).at(at), label: None }];
            let from = vec![FromItem { kind, alias: None, at }];
            Body::Select(Select { targets, from, ..Select::default() }.into())
        } else {
            Body::Select(self.select()?.into())
        };
        Ok(Query::new(body, at))
    }

    fn select(&mut self) -> Result<Select> {
        self.expect("select")?;
        let mut select = Select::default();
        if !self.eat("all") && self.eat("distinct") {
            let on = self.after("on", |parser| parser.enclosed_list(Self::expr))?;
            select.distinct = Some(on.unwrap_or_default());
        }
        let is_empty = self.is_at_end()
            || self.sees_more_query()
            || matches!(self.peek(0), ")" | "from" | "where" | "group" | "having");
        if !is_empty || select.distinct.is_some() {
            select.targets = self.list(Self::target)?;
        }
        if self.sees("into") {
            return Err(self.unsupported("SELECT INTO"));
        }
        select.from = self.sources("from")?;
        select.filter = self.after("where", Self::expr)?;
        if self.eat("group by") {
            select.distinct_groups = !self.eat("all") && self.eat("distinct");
            select.groups = self.list(Self::grouping)?;
        }
        select.having = self.after("having", Self::expr)?;
        select.windows = self.list_after("window", |parser| {
            let name = parser.ident()?;
            parser.expect("as")?;
            Ok((name, parser.window()?))
        })?;
        Ok(select)
    }

    pub fn target(&mut self) -> Result<Target> {
        let at = self.at();
        if self.eat("*") {
            return Ok(Target { expr: ExprKind::Star(Vec::new()).at(at), label: None });
        }
        let expr = self.expr()?;
        let is_labelled = self.eat("as")
            || match self.kind(0) {
                Kind::Word(word) => !needs_as(word),
                kind => matches!(kind, Kind::Quoted(_)),
            };
        if !is_labelled {
            self.note_unlabelled(at, &expr);
        }
        let label = is_labelled.then(|| self.label()).transpose()?;
        Ok(Target { expr, label: label.map(|label| label.text) })
    }

    fn grouping(&mut self) -> Result<Grouping> {
        Ok(if self.eat("rollup (") {
            Grouping::Rollup(self.list_until(")", Self::grouping_keys)?)
        } else if self.eat("cube (") {
            Grouping::Cube(self.list_until(")", Self::grouping_keys)?)
        } else if self.eat("grouping sets") {
            Grouping::Sets(self.nested(|parser| parser.enclosed_list(Self::grouping))?)
        } else {
            Grouping::Keys(self.grouping_keys()?)
        })
    }

    fn grouping_keys(&mut self) -> Result<Vec<Expr>> {
        if self.eat("( )") {
            return Ok(Vec::new());
        }
        let is_enclosed = self.sees("(");
        Ok(match self.expr()? {
            Expr { kind: ExprKind::Row(keys), .. } if is_enclosed => keys,
            key => vec![key],
        })
    }

    /// `ORDER BY`, `OFFSET` and `LIMIT`, which join those inside any parentheses around the query.
    fn arrangement(&mut self, query: &mut Query) -> Result<()> {
        let twice = |clause, at| Err(syntax(format!("multiple {clause} clauses not allowed"), at));
        let at = self.at();
        if self.eat("order by") {
            if !query.order.is_empty() {
                return twice("ORDER BY", at);
            }
            query.order = self.list(Self::sort_key)?;
        }
        loop {
            if let Some(locking) = self.locking()?
                && query.locking.replace(locking).is_some()
            {
                return Err(self.unsupported("more than one locking clause"));
            }
            let at = self.at();
            let (clause, slot, count) = if self.eat("limit all") {
                ("LIMIT", &mut query.limit, ExprKind::Null.at(at))
            } else if self.eat("limit") {
                ("LIMIT", &mut query.limit, self.expr()?)
            } else if self.eat("offset") {
                let count = self.expr()?;
                let _ = self.eat("rows") || self.eat("row");
                ("OFFSET", &mut query.offset, count)
            } else if self.eat("fetch first") || self.eat("fetch next") {
                let count = match self.peek(0) {
                    "row" | "rows" => ExprKind::Number("1".into()).at(at),
                    _ => self.expr()?,
                };
                if !self.eat("row") {
                    self.expect("rows")?;
                }
                query.with_ties = !self.eat("only");
                if query.with_ties {
                    self.expect("with ties")?;
                    if matches!(count.kind, ExprKind::Null) {
                        let message =
                            "row count cannot be null in FETCH FIRST ... WITH TIES clause";
                        return Err(Error::new(
                            SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE,
                            message,
                        ));
                    }
                }
                ("LIMIT", &mut query.limit, count)
            } else {
                break;
            };
            if slot.replace(count).is_some() {
                return twice(clause, at);
            }
        }
        if query.with_ties && query.order.is_empty() {
            return Err(syntax("WITH TIES cannot be specified without ORDER BY clause", at));
        }
        Ok(())
    }

    fn locking(&mut self) -> Result<Option<Locking>> {
        let strengths = [
            ("for update", true),
            ("for no key update", true),
            ("for share", false),
            ("for key share", false),
        ];
        let Some(is_exclusive) = self.choose(&strengths) else { return Ok(None) };
        let of = self.list_after("of", Self::ident)?;
        let wait = self.choose(&[("nowait", Wait::Fail), ("skip locked", Wait::Skip)]);
        Ok(Some(Locking { is_exclusive, of, wait: wait.unwrap_or(Wait::Block), of_cursor: false }))
    }
}
