//! Calls, with the standard's keyword arguments, and windows.

use freshet_expr::{FrameExclusion, FrameUnits};
use freshet_types::key::Order;
use freshet_types::{Error, Result, SqlState};

use super::ast::{Call, Expr, ExprKind, Frame, FrameBound, Name, Offset, Over, SortKey, Window};
use super::{Parser, syntax};

/// The call that some special syntax stands for.
pub fn built_in(name: &str, arguments: Vec<Expr>, at: Offset) -> ExprKind {
    ExprKind::Call(Call::new(Name::built_in(name, at), arguments).into())
}

const FRAME_UNITS: &[(&str, FrameUnits)] =
    &[("rows", FrameUnits::Rows), ("range", FrameUnits::Range), ("groups", FrameUnits::Groups)];

/// The standard's functions whose arguments have a grammar of their own, which Freshet lacks.
const OTHER_GRAMMARS: &str = "json json_array json_arrayagg json_exists json_object json_objectagg \
    json_query json_scalar json_serialize json_table json_value treat xmlelement xmlexists xmlforest \
    xmlparse xmlpi xmlroot xmlserialize xmltable";

impl Parser<'_> {
    /// What follows a function's name.
    pub fn call(&mut self, name: Name) -> Result<Call> {
        let mut call = Call::new(name, Vec::new());
        let read = self.enclosed(|parser| match parser.keyword_arguments(&mut call)? {
            true => Ok(()),
            false => parser.arguments(&mut call),
        });
        if read.as_ref().is_err_and(|error| error.code() == SqlState::SYNTAX_ERROR)
            && OTHER_GRAMMARS.split(' ').any(|name| call.name.parts == [name])
        {
            let what = format!("the standard's syntax of {}", call.name.last().to_uppercase());
            return Err(Error::unsupported(what).with_position(call.name.at));
        }
        read?;
        if self.eat("within group") {
            if !call.order.is_empty() || call.distinct {
                let message = "cannot use DISTINCT or a second ORDER BY with WITHIN GROUP";
                return Err(syntax(message, call.name.at));
            }
            call.within_group = true;
            self.expect("( order by")?;
            call.order = self.list_until(")", Self::sort_key)?;
        }
        if self.eat("filter ( where") {
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.over = self.after("over", |parser| match parser.sees("(") {
            true => Ok(Over::Window(parser.window()?.into())),
            false => parser.ident().map(Over::Named),
        })?;
        Ok(call)
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        call.star = self.eat("*");
        if call.star || self.sees(")") {
            return Ok(());
        }
        call.distinct = !self.eat("all") && self.eat("distinct");
        let mut is_relation = call.takes_relation();
        call.arguments = self.list(|parser| {
            parser.refuse(&["variadic"])?;
            if matches!(parser.peek(1), "=>" | ":=") {
                call.argument_names.push(parser.label()?);
                parser.next += 1;
            } else if !call.argument_names.is_empty() {
                return Err(syntax(
                    "positional argument cannot follow named argument",
                    parser.at(),
                ));
            }
            let argument = parser.expr()?;
            if std::mem::take(&mut is_relation) {
                call.relation_alias = parser.after("as", Self::ident)?;
            }
            Ok(argument)
        })?;
        call.order = self.list_after("order by", Self::sort_key)?;
        Ok(())
    }

    /// Reads `extract(year FROM d)` and its kin. False for any other function.
    fn keyword_arguments(&mut self, call: &mut Call) -> Result<bool> {
        let [name] = &call.name.parts[..] else { return Ok(false) };
        let at = self.at();
        call.arguments = match name.as_str() {
            "extract" => {
                let field = ExprKind::String(self.setting_value()?).at(at);
                self.expect("from")?;
                vec![field, self.expr()?]
            }
            "position" => {
                let sought = self.operand()?;
                self.expect("in")?;
                vec![self.operand()?, sought]
            }
            "substring" | "overlay" => {
                let mut arguments = self.list(Self::expr)?;
                for keyword in ["placing", "similar", "escape", "from"] {
                    arguments.extend(self.after(keyword, Self::expr)?);
                }
                let length = self.after("for", Self::expr)?;
                if length.is_some() && arguments.len() == 1 {
                    let start = self.after("from", Self::expr)?;
                    arguments.push(start.unwrap_or(ExprKind::Number("1".into()).at(at)));
                }
                arguments.into_iter().chain(length).collect()
            }
            "normalize" => {
                let mut arguments = vec![self.expr()?];
                let forms =
                    [(", nfc", "NFC"), (", nfd", "NFD"), (", nfkc", "NFKC"), (", nfkd", "NFKD")];
                match self.choose(&forms) {
                    Some(form) => arguments.push(ExprKind::String(form.into()).at(at)),
                    None => arguments.extend(self.list_after(",", Self::expr)?),
                }
                arguments
            }
            "trim" => {
                let sides = [("leading", "ltrim"), ("trailing", "rtrim"), ("both", "btrim")];
                call.name = Name::built_in(self.choose(&sides).unwrap_or("btrim"), call.name.at);
                let first = if self.sees("from") { Vec::new() } else { self.list(Self::expr)? };
                self.list_after("from", Self::expr)?.into_iter().chain(first).collect()
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    pub fn sort_key(&mut self) -> Result<SortKey> {
        let key = SortKey { expr: self.expr()?, order: self.direction() };
        if self.sees("using") {
            return Err(self.unsupported("ORDER BY ... USING an operator other than < or >"));
        }
        Ok(key)
    }

    pub fn direction(&mut self) -> Order {
        let (up, down) = (Order::ASC, Order::DESC);
        let directions = [("asc", up), ("using <", up), ("desc", down), ("using >", down)];
        let order = self.choose(&directions).unwrap_or(up);
        let nulls_first = self.choose(&[("nulls first", true), ("nulls last", false)]);
        Order { nulls_first: nulls_first.unwrap_or(order.nulls_first), ..order }
    }

    pub fn window(&mut self) -> Result<Window> {
        self.enclosed(|parser| {
            let is_clause = matches!(parser.peek(0), "partition" | "rows" | "range" | "groups");
            let base = (parser.sees_ident() && !is_clause).then(|| parser.ident()).transpose()?;
            let partition = parser.list_after("partition by", Self::expr)?;
            let order = parser.list_after("order by", Self::sort_key)?;
            let frame = parser.choose(FRAME_UNITS).map(|units| parser.frame(units)).transpose()?;
            Ok(Window { base, partition, order, frame })
        })
    }

    fn frame(&mut self, units: FrameUnits) -> Result<Frame> {
        let (at, between) = (self.at(), self.eat("between"));
        let start = self.frame_bound()?;
        let end = match between {
            true => self.expect("and").and_then(|()| self.frame_bound())?,
            false => FrameBound::CurrentRow,
        };
        let fault = match (&start, &end) {
            (FrameBound::Last, _) => Some("frame start cannot be UNBOUNDED FOLLOWING"),
            (_, FrameBound::First) => Some("frame end cannot be UNBOUNDED PRECEDING"),
            (FrameBound::CurrentRow, FrameBound::Preceding(_)) => {
                Some("frame starting from current row cannot have preceding rows")
            }
            (FrameBound::Following(_), FrameBound::Preceding(_) | FrameBound::CurrentRow) => {
                Some("frame starting from following row cannot have preceding rows")
            }
            _ => None,
        };
        if let Some(message) = fault {
            return Err(Error::new(SqlState::WINDOWING_ERROR, message).with_position(at));
        }
        let exclusion = self.choose(&[
            ("exclude current row", FrameExclusion::CurrentRow),
            ("exclude group", FrameExclusion::Group),
            ("exclude ties", FrameExclusion::Ties),
            ("exclude no others", FrameExclusion::NoOthers),
        ]);
        Ok(Frame { units, start, end, exclusion: exclusion.unwrap_or(FrameExclusion::NoOthers) })
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        Ok(if self.eat("unbounded preceding") {
            FrameBound::First
        } else if self.eat("unbounded following") {
            FrameBound::Last
        } else if self.eat("current row") {
            FrameBound::CurrentRow
        } else {
            let offset = self.expr()?;
            match self.eat("preceding") {
                true => FrameBound::Preceding(offset),
                false => self.expect("following").map(|()| FrameBound::Following(offset))?,
            }
        })
    }
}
