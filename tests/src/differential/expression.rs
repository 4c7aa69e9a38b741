//! Random expressions, aggregates and window functions.

use super::schema::Table;
use super::tape::Tape;
use super::vocabulary::{KINDS, Kind};

/// SQL that names a value.
#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub kind: Kind,
}

pub struct Generator {
    pub tape: Tape,
    /// Common tables too, while they are in scope.
    pub tables: Vec<Table>,
    /// How many more nested queries there may be.
    pub queries_left: usize,
    aliases: usize,
}

const COMPARISONS: &[&str] = &["=", "<", "=", "<>", "<=", ">", ">="];

impl Generator {
    pub fn new(tape: Tape, tables: &[Table]) -> Self {
        Self { tape, tables: tables.to_vec(), queries_left: 4, aliases: 0 }
    }

    pub fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("r{}", self.aliases)
    }

    pub fn kind(&mut self) -> Kind {
        *self.tape.pick(KINDS)
    }

    /// Mostly one that some column has.
    pub fn kind_in(&mut self, scope: &[Column]) -> Kind {
        if scope.is_empty() || self.tape.one_in(4) {
            self.kind()
        } else {
            self.tape.pick(scope).kind
        }
    }

    pub fn literal(&mut self, kind: Kind) -> String {
        match self.tape.one_in(6) {
            true => format!("NULL::{}", kind.types()[0]),
            false => format!("'{}'::{}", self.tape.pick(kind.values()), kind.types()[0]),
        }
    }

    /// A column, if there is one of this kind.
    pub fn leaf(&mut self, kind: Kind, scope: &[Column]) -> String {
        let fitting: Vec<&Column> = scope.iter().filter(|column| column.kind == kind).collect();
        if fitting.is_empty() { self.literal(kind) } else { self.tape.pick(&fitting).sql.clone() }
    }

    pub fn expr(&mut self, kind: Kind, scope: &[Column], depth: usize) -> String {
        let below = depth.saturating_sub(1);
        match self.tape.below(if depth == 0 { 5 } else { 14 }) {
            4 => self.literal(kind),
            5..=8 if !kind.functions().is_empty() => {
                let template = *self.tape.pick(kind.functions());
                self.fill(template, scope, below, "")
            }
            9 => {
                let (first, second) =
                    (self.expr(kind, scope, below), self.expr(kind, scope, below));
                format!(
                    "{}({first}, {second})",
                    self.tape.pick(&["coalesce", "nullif", "greatest", "least"])
                )
            }
            10 => {
                let test = self.condition(scope, below);
                format!(
                    "CASE WHEN {test} THEN {} ELSE {} END",
                    self.expr(kind, scope, below),
                    self.expr(kind, scope, below)
                )
            }
            11 if self.queries_left > 0 => self.scalar_subquery(kind, scope),
            12 | 13 if kind == Kind::Bool => self.condition(scope, below),
            _ => self.leaf(kind, scope),
        }
    }

    pub fn condition(&mut self, scope: &[Column], depth: usize) -> String {
        let (kind, comparison) = (self.kind_in(scope), self.tape.pick(COMPARISONS));
        let below = depth.saturating_sub(1);
        let value = |generator: &mut Self| generator.expr(kind, scope, below);
        match self.tape.below(if self.queries_left > 0 && depth > 0 { 14 } else { 9 }) {
            4 => format!("({} IS {})", value(self), self.tape.pick(&["NOT NULL", "NULL"])),
            5 => format!(
                "({} IS {}DISTINCT FROM {})",
                value(self),
                self.tape.pick(&["", "NOT "]),
                value(self)
            ),
            6 if depth > 0 => self.expr(Kind::Bool, scope, depth),
            7 | 8 if depth > 0 => {
                let (left, right) = (self.condition(scope, below), self.condition(scope, below));
                format!("({left} {} {right})", self.tape.pick(&["OR", "AND"]))
            }
            9 | 10 => format!(
                "({}EXISTS ({}))",
                self.tape.pick(&["", "NOT "]),
                self.query(&[kind], scope)
            ),
            11 => format!(
                "({} {}IN ({}))",
                value(self),
                self.tape.pick(&["", "NOT "]),
                self.query(&[kind], scope)
            ),
            12 => {
                let quantifier = self.tape.pick(&["ANY", "ALL"]);
                format!(
                    "({} {comparison} {quantifier} ({}))",
                    value(self),
                    self.query(&[kind], scope)
                )
            }
            13 => {
                let row = format!("({}, {})", value(self), self.leaf(Kind::Int, scope));
                format!(
                    "({row} {}IN ({}))",
                    self.tape.pick(&["", "NOT "]),
                    self.query(&[kind, Kind::Int], scope)
                )
            }
            _ => format!("({} {comparison} {})", value(self), value(self)),
        }
    }

    fn scalar_subquery(&mut self, kind: Kind, outer: &[Column]) -> String {
        let alias = self.alias();
        match self.tape.below(3) {
            1 => format!(
                "(SELECT * FROM ({}) {alias} ORDER BY 1 LIMIT 1)",
                self.query(&[kind], outer)
            ),
            2 if kind == Kind::Array => {
                format!(
                    "ARRAY(SELECT c0::int FROM ({}) {alias} ORDER BY 1)",
                    self.query(&[Kind::Int], outer)
                )
            }
            _ => {
                self.queries_left -= 1;
                let (from, scope) = self.sources_and_filter(outer);
                format!("(SELECT {} {from})", self.aggregate(kind, &scope, None))
            }
        }
    }

    pub fn fill(&mut self, template: &str, scope: &[Column], depth: usize, suffix: &str) -> String {
        let (mut sql, mut repeated) = (String::new(), None);
        let mut parts = template.split('{');
        sql.extend(parts.next());
        while let Some(part) = parts.next() {
            let Some((hole, text)) = part.split_once('}') else {
                sql.extend(["{"].into_iter().chain(parts.next()));
                continue;
            };
            let mut value = || {
                self.expr(Kind::from_letter(hole.chars().last().expect("a letter")), scope, depth)
            };
            match hole {
                "?" => sql.push_str(suffix),
                _ if hole.starts_with('=') => sql.push_str(repeated.get_or_insert_with(value)),
                _ => sql.push_str(&value()),
            }
            sql.push_str(text);
        }
        sql
    }

    /// Over a window, only the plain aggregates exist.
    pub fn aggregate(&mut self, kind: Kind, scope: &[Column], window: Option<&str>) -> String {
        let is_plain =
            |template: &&str| !template.contains("ORDER") && !template.contains("DISTINCT");
        let templates: Vec<&str> =
            kind.aggregates().iter().copied().filter(|t| window.is_none() || is_plain(t)).collect();
        if templates.is_empty() {
            return self.leaf(kind, scope);
        }
        let filter =
            self.tape.one_in(5).then(|| format!(" FILTER (WHERE {})", self.condition(scope, 0)));
        let (template, suffix) =
            (*self.tape.pick(&templates), filter.unwrap_or_default() + window.unwrap_or(""));
        self.fill(template, scope, 1, &suffix)
    }

    /// A call that may tell peers apart is ordered by every column, so that they are the same.
    pub fn window_call(&mut self, scope: &[Column], may_count_rows: bool) -> Column {
        let key = |generator: &mut Self| {
            let kind = generator.kind_in(scope);
            generator.leaf(kind, scope)
        };
        let partition = if self.tape.one_in(2) {
            format!("PARTITION BY {} ", key(self))
        } else {
            String::new()
        };
        let (mut kind, by_rows) = (self.kind_in(scope), may_count_rows && self.tape.one_in(2));
        let (units, mut order) = match self.tape.below(3) {
            _ if by_rows => ("ROWS", key(self)),
            0 => ("RANGE", self.leaf(Kind::Int, scope)),
            _ => ("GROUPS", key(self)),
        };
        order += self.direction();
        order.extend(scope.iter().filter(|_| by_rows).map(|column| format!(", {}", column.sql)));
        let bounds = [
            "UNBOUNDED PRECEDING",
            "2 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "1 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ];
        let start = self.tape.below(5);
        let end = start.max(1) + self.tape.below(6 - start.max(1));
        let exclusion = self.tape.pick(&[
            "",
            "",
            "",
            "",
            " EXCLUDE CURRENT ROW",
            " EXCLUDE GROUP",
            " EXCLUDE TIES",
        ]);
        let frame = format!(" {units} BETWEEN {} AND {}{exclusion}", bounds[start], bounds[end]);
        let over = match self.tape.below(4) {
            0 => format!(" OVER ({partition}ORDER BY {order})"),
            1 if !by_rows => format!(" OVER ({partition})"),
            _ => format!(" OVER ({partition}ORDER BY {order}{frame})"),
        };
        let (value, default) = (self.leaf(kind, scope), self.literal(kind));
        let sql = match self.tape.below(4) {
            1 => {
                kind = Kind::Int;
                let ranks: &[&str] = if by_rows {
                    &["row_number()", "ntile(3)"]
                } else {
                    &["rank()", "dense_rank()"]
                };
                format!("{}{over}", self.tape.pick(ranks))
            }
            2 if !by_rows => {
                kind = Kind::Text;
                format!("({}{over})::text", self.tape.pick(&["percent_rank()", "cume_dist()"]))
            }
            2 => {
                let calls = [
                    "lag(_)",
                    "lead(_, 2)",
                    "lag(_, 1, ?)",
                    "first_value(_)",
                    "last_value(_)",
                    "nth_value(_, 2)",
                ];
                self.tape
                    .pick(&calls)
                    .replace("(_", &format!("({value}"))
                    .replace("?)", &format!("{default})"))
                    + over.as_str()
            }
            _ => self.aggregate(kind, scope, Some(&over)),
        };
        Column { sql, kind }
    }

    pub fn direction(&mut self) -> &'static str {
        self.tape.pick::<&str>(&["", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }
}
