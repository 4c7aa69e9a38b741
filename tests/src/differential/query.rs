//! Random queries. The columns of each are named `c0`, `c1` and so on.

use super::expression::{Column, Generator};
use super::schema::Table;
use super::vocabulary::Kind;

impl Generator {
    pub fn statement(&mut self) -> String {
        let kinds = self.kinds();
        self.query(&kinds, &[])
    }

    fn kinds(&mut self) -> Vec<Kind> {
        [Kind::Int].into_iter().chain((0..self.tape.below(3)).map(|_| self.kind())).collect()
    }

    /// It may read the columns in `outer`.
    pub fn query(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        self.queries_left = self.queries_left.saturating_sub(1);
        let body = match self.tape.below(if self.queries_left > 0 { 14 } else { 1 }) {
            11 | 12 => {
                let operators =
                    ["UNION ALL", "UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"];
                format!(
                    "({}) {} ({})",
                    self.query(kinds, outer),
                    self.tape.pick(&operators),
                    self.query(kinds, outer)
                )
            }
            13 => {
                let (name, own) = (self.alias(), self.kinds());
                let definition = self.query(&own, outer);
                self.tables.push(Table { name: name.clone(), kinds: own });
                let select = self.select(kinds, outer);
                self.tables.pop();
                format!("WITH {name} AS ({definition}) {select}")
            }
            _ => self.select(kinds, outer),
        };
        if !self.tape.one_in(5) || body.contains("DISTINCT ON") {
            return body;
        }
        let order = self.total_order(kinds.len());
        let limit = self.tape.pick(&[
            "LIMIT 2",
            "LIMIT 1",
            "LIMIT 3 OFFSET 1",
            "OFFSET 2",
            "FETCH FIRST 2 ROWS WITH TIES",
        ]);
        format!("{body} ORDER BY {order} {limit}")
    }

    fn total_order(&mut self, columns: usize) -> String {
        (1..=columns).map(|at| format!("{at}{}", self.direction())).collect::<Vec<_>>().join(", ")
    }

    fn select(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let (mut clauses, mut scope) = self.sources_and_filter(outer);
        if self.tape.one_in(3) {
            let (grouping, columns) = self.grouping(kinds, &scope);
            (clauses, scope) = self.derived(&columns, &(clauses + grouping.as_str()));
        }
        if self.tape.one_in(5) {
            let calls: Vec<Column> =
                (0..=self.tape.below(2)).map(|at| self.window_call(&scope, at == 0)).collect();
            let mut columns;
            (clauses, columns) = self.derived(&[&scope[..], &calls].concat(), &clauses);
            let calls = columns.split_off(scope.len());
            if calls[0].kind == Kind::Int && self.tape.one_in(2) {
                clauses += &format!(" WHERE {} <= 2", calls[0].sql);
            }
            scope = [&calls[..], &calls, &calls, &columns].concat();
        }
        let visible = [&scope[..], &scope, outer].concat();
        let mut targets: Vec<String> =
            kinds.iter().map(|kind| self.expr(*kind, &visible, 2)).collect();
        if kinds[0] == Kind::Int && self.tape.one_in(25) {
            targets[0] = self.fill("unnest({a})", &visible, 0, "");
        }
        let targets: Vec<String> =
            targets.iter().enumerate().map(|(at, sql)| format!("{sql} AS c{at}")).collect();
        let targets = targets.join(", ");
        match self.tape.below(10) {
            8 => format!("SELECT DISTINCT {targets} {clauses}"),
            9 => format!(
                "SELECT DISTINCT ON (1) {targets} {clauses} ORDER BY {}",
                self.total_order(kinds.len())
            ),
            _ => format!("SELECT {targets} {clauses}"),
        }
    }

    /// `GROUP BY` and `HAVING`, and what may be read after them.
    fn grouping(&mut self, kinds: &[Kind], scope: &[Column]) -> (String, Vec<Column>) {
        let mut columns: Vec<Column> =
            (0..self.tape.below(3)).map(|_| self.tape.pick(scope).clone()).collect();
        let keys = columns.iter().map(|key| key.sql.as_str()).collect::<Vec<_>>().join(", ");
        let forms = ["_", "_", "_", "_", "ROLLUP (_)", "CUBE (_)", "GROUPING SETS (_, (_), ())"];
        let mut sql = format!(
            " GROUP BY {}",
            if keys.is_empty() { "()".into() } else { self.tape.pick(&forms).replace('_', &keys) }
        );
        if sql.ends_with(')') && !keys.is_empty() {
            columns.push(Column { sql: format!("GROUPING({keys})"), kind: Kind::Int });
        }
        columns.extend(
            kinds
                .iter()
                .map(|kind| Column { sql: self.aggregate(*kind, scope, None), kind: *kind }),
        );
        if self.tape.one_in(3) {
            let kind = self.tape.pick(&columns).kind;
            let (value, comparison) =
                (self.leaf(kind, &columns), self.tape.pick(&[">=", "<", "<>"]));
            // Moved into a subquery, an aggregate could become the subquery's own.
            let keys = columns.iter().filter(|column| !column.sql.contains('(')).cloned();
            sql += &format!(
                " HAVING {value} {comparison} {}",
                self.expr(kind, &keys.collect::<Vec<_>>(), 1)
            );
        }
        (sql, columns)
    }

    /// A `FROM` whose one item computes these columns.
    fn derived(&mut self, columns: &[Column], clauses: &str) -> (String, Vec<Column>) {
        let listed =
            columns.iter().enumerate().map(|(at, column)| format!("{} AS c{at}", column.sql));
        let (listed, alias) = (listed.collect::<Vec<_>>().join(", "), self.alias());
        (
            format!("FROM (SELECT {listed} {clauses}) {alias}"),
            named(&alias, columns.iter().map(|column| column.kind)),
        )
    }

    /// `FROM` and `WHERE`, and the columns of the former.
    pub fn sources_and_filter(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let (from, scope) = self.joins(outer);
        let mut conditions = Vec::new();
        if !outer.is_empty() && !self.tape.one_in(4) {
            conditions.push(self.link(&scope, outer));
        }
        if self.tape.one_in(2) {
            conditions.push(self.condition(&[&scope[..], outer].concat(), 2));
        }
        let filter = if conditions.is_empty() {
            String::new()
        } else {
            format!(" WHERE {}", conditions.join(" AND "))
        };
        (format!("FROM {from}{filter}"), scope)
    }

    /// A condition between two sets of columns.
    fn link(&mut self, left: &[Column], right: &[Column]) -> String {
        let kind = self.tape.pick(left).kind;
        let kind = if right.iter().any(|column| column.kind == kind) { kind } else { Kind::Int };
        let (left, right) = (self.leaf(kind, left), self.leaf(kind, right));
        match self.tape.below(8) {
            7 if kind == Kind::Int => format!("{left} BETWEEN {right} - 1 AND {right} + 1"),
            6 => format!(
                "{left} {} {right}",
                self.tape.pick(&["<", ">=", "<>", "IS NOT DISTINCT FROM"])
            ),
            _ => format!("{left} = {right}"),
        }
    }

    fn joins(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let (mut sql, mut scope) = self.source(outer);
        for joined in 0..*self.tape.pick(&[0, 0, 0, 1, 1, 2]) {
            let side = *self.tape.pick(&["INNER", "LEFT", "INNER", "LEFT", "RIGHT", "FULL"]);
            let is_lateral = matches!(side, "INNER" | "LEFT") && self.tape.one_in(4);
            let (right, columns) =
                self.source(&[outer, if is_lateral { &scope } else { &[] }].concat());
            let lateral =
                if is_lateral && !right.starts_with(char::is_lowercase) { "LATERAL " } else { "" };
            let both = [&scope[..], &columns].concat();
            // PostgreSQL needs an equality for a full join.
            let mut on = match side {
                "FULL" => format!(
                    "ON {} = {}",
                    self.leaf(Kind::Int, &scope),
                    self.leaf(Kind::Int, &columns)
                ),
                _ if self.tape.one_in(8) => "ON true".into(),
                _ => format!("ON {}", self.link(&scope, &columns)),
            };
            match self.tape.below(6) {
                3 if joined == 0
                    && [&scope, &columns].iter().all(|side| side[0].kind == Kind::Int) =>
                {
                    sql = format!("{sql} {side} JOIN {lateral}{right} USING (c0)");
                    scope = both;
                    break;
                }
                4 | 5 => {
                    on += &format!(" AND {}", self.condition(&both, usize::from(side != "FULL")))
                }
                _ => {}
            }
            (sql, scope) = (format!("{sql} {side} JOIN {lateral}{right} {on}"), both);
        }
        (sql, scope)
    }

    /// Only a table starts with a lower-case letter.
    fn source(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let alias = self.alias();
        let (sql, kinds) = match self.tape.below(16) {
            9..=12 if self.queries_left > 0 => {
                let kinds = self.kinds();
                (format!("({})", self.query(&kinds, outer)), kinds)
            }
            13 => {
                let kinds = self.kinds();
                let mut row = |_| {
                    format!(
                        "({})",
                        kinds
                            .iter()
                            .map(|kind| self.expr(*kind, outer, 0))
                            .collect::<Vec<_>>()
                            .join(", ")
                    )
                };
                (format!("(VALUES {}, {})", row(0), row(1)), kinds)
            }
            14 => {
                let (template, kind) = self.tape.pick(&[
                    ("UNNEST({a})", Kind::Int),
                    ("GENERATE_SERIES(1, {i} % 4)", Kind::Int),
                    ("JSONB_ARRAY_ELEMENTS('[]' || {j})", Kind::Json),
                    ("REGEXP_SPLIT_TO_TABLE({t}, ' ')", Kind::Text),
                ]);
                (self.fill(template, outer, 0, "") + " WITH ORDINALITY", vec![*kind, Kind::Int])
            }
            15 if self.queries_left > 0 => (self.recursion(outer), vec![Kind::Int; 2]),
            _ => {
                let Table { name, kinds, .. } =
                    self.tables[self.tape.below(self.tables.len())].clone();
                (name, kinds)
            }
        };
        let names: Vec<String> = (0..kinds.len()).map(|at| format!("c{at}")).collect();
        (format!("{sql} {alias} ({})", names.join(", ")), named(&alias, kinds))
    }

    /// Ends because its values are few, or because it counts its rounds.
    fn recursion(&mut self, outer: &[Column]) -> String {
        let (name, edge, seed) = (self.alias(), self.alias(), self.query(&[Kind::Int], outer));
        let Table { name: table, kinds, .. } =
            self.tables[self.tape.below(self.tables.len())].clone();
        let (own, edges) = (named(&name, [Kind::Int]), named(&edge, kinds));
        let (from, next) =
            (self.leaf(Kind::Int, &edges), self.expr(Kind::Int, &[&own[..], &edges].concat(), 0));
        let (union, depth, end) =
            self.tape.pick(&[("UNION", "d", ""), ("UNION ALL", "d + 1", " AND d < 2")]);
        format!(
            "(WITH RECURSIVE {name} (c0, d) AS (SELECT c0::bigint, 0 FROM ({seed}) s {union} \
             SELECT ({next} % 5)::bigint, {depth} FROM {name} JOIN {table} {edge} ON {from} = {name}.c0{end}) \
             TABLE {name})"
        )
    }
}

pub fn named(alias: &str, kinds: impl IntoIterator<Item = Kind>) -> Vec<Column> {
    kinds
        .into_iter()
        .enumerate()
        .map(|(at, kind)| Column { sql: format!("{alias}.c{at}"), kind })
        .collect()
}
