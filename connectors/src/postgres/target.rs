//! The statements that apply a sink's staged changes to its table.

use super::{identifier, literal};

/// The column of the stage that has each row's weight.
pub const DIFF: &str = "freshet_diff";

/// In the statements, `t` is the table and `s` the stage.
pub struct Target {
    /// Qualified and quoted.
    pub table: String,
    /// A temporary table, which holds one delivery.
    pub stage: String,
    pub columns: Vec<String>,
    /// Columns that tell the table's rows apart. Without any, rows are found by all their values.
    pub key: Vec<usize>,
}

impl Target {
    /// These columns, each put into a template in which `$` stands for it.
    fn each(
        &self,
        columns: impl IntoIterator<Item = usize>,
        template: &str,
        separator: &str,
    ) -> String {
        let name = |at: usize| template.replace('$', &identifier(&self.columns[at]));
        columns.into_iter().map(name).collect::<Vec<_>>().join(separator)
    }

    fn all(&self, template: &str) -> String {
        self.each(0..self.columns.len(), template, ", ")
    }

    pub fn keys(&self) -> String {
        self.each(self.key.clone(), "$", ", ")
    }

    /// A row as text, which can be compared whatever its types.
    fn contents(&self, alias: &str) -> String {
        format!("ROW({})::text", self.all(&format!("{alias}.$")))
    }

    /// The condition that a row has the key of `s`.
    fn same_key(&self, alias: &str) -> String {
        self.each(self.key.clone(), &format!("s.$ = {alias}.$"), " AND ")
    }

    /// The condition that the key of `s` is also staged with a weight on this side of zero.
    fn is_staged(&self, side: &str) -> String {
        let (stage, same) = (&self.stage, self.same_key("o"));
        format!("EXISTS (SELECT FROM {stage} o WHERE o.{DIFF} {side} 0 AND {same})")
    }

    pub fn create_stage(&self) -> String {
        let (table, stage, columns) = (&self.table, &self.stage, self.all("$"));
        format!(
            "CREATE TEMP TABLE IF NOT EXISTS {stage} ON COMMIT DELETE ROWS AS
            SELECT {columns}, 0::bigint AS {DIFF} FROM {table} WITH NO DATA"
        )
    }

    /// The query of a key that the table's types make of several, as by rounding.
    pub fn merged_key(&self) -> String {
        let (stage, key) = (&self.stage, self.keys());
        format!(
            "SELECT ROW({key})::text FROM {stage} WHERE {DIFF} > 0 GROUP BY {key} HAVING sum({DIFF}) > 1 LIMIT 1"
        )
    }

    /// The query of a key that is new to the relation, and that the table has already.
    pub fn taken_key(&self) -> String {
        let (table, stage, same) = (&self.table, &self.stage, self.same_key("t"));
        format!(
            "SELECT count(*) FROM {stage} s JOIN {table} t ON {same}
            WHERE s.{DIFF} > 0 AND NOT {} HAVING count(*) > 0",
            self.is_staged("<")
        )
    }

    /// With `replaces`, the stage has all the rows that the table is to have. Either way, rows that
    /// are as they should be are not written.
    pub fn apply(&self, replaces: bool) -> String {
        if self.key.is_empty() {
            self.apply_by_value(replaces)
        } else {
            self.apply_by_key(replaces)
        }
    }

    fn apply_by_value(&self, replaces: bool) -> String {
        let (table, stage, columns) = (&self.table, &self.stage, self.all("$"));
        let (staged, present) = (self.contents("s"), self.contents("t"));
        let mut statements = String::new();
        if replaces {
            // Taking the table's rows off the stage leaves the changes.
            statements = format!(
                "INSERT INTO {stage} SELECT {columns}, -1 FROM {table};
                WITH terms AS (DELETE FROM {stage} s RETURNING s.*, {staged} AS freshet_contents)
                INSERT INTO {stage} SELECT DISTINCT ON (freshet_contents) {columns},
                    sum({DIFF}) OVER (PARTITION BY freshet_contents) FROM terms;
                ANALYZE {stage} ({DIFF});"
            );
        }
        format!(
            "{statements} DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT part, place FROM (
                SELECT t.tableoid AS part, t.ctid AS place, gone.copies,
                    row_number() OVER (PARTITION BY gone.contents) AS copy
                FROM {table} t JOIN (
                    SELECT {staged} AS contents, -sum(s.{DIFF}) AS copies
                    FROM {stage} s WHERE s.{DIFF} < 0 GROUP BY 1
                ) gone ON {present} = gone.contents
            ) matches WHERE copy <= copies);
            INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE
            SELECT {} FROM {stage} s, generate_series(1, s.{DIFF});",
            self.all("s.$")
        )
    }

    fn apply_by_key(&self, replaces: bool) -> String {
        let (table, stage, same) = (&self.table, &self.stage, self.same_key("t"));
        let delete = if replaces {
            format!(
                "DELETE FROM {table} t WHERE NOT EXISTS (SELECT FROM {stage} s WHERE {same});
                DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT part, place FROM (
                    SELECT tableoid AS part, ctid AS place, row_number() OVER (PARTITION BY {}) AS copy
                    FROM {table}
                ) copies WHERE copy > 1)",
                self.keys()
            )
        } else {
            format!(
                "DELETE FROM {table} t USING {stage} s WHERE s.{DIFF} < 0 AND {same} AND NOT {}",
                self.is_staged(">")
            )
        };
        format!(
            "{delete}; DO {};
            INSERT INTO {table} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {stage} s
            WHERE s.{DIFF} > 0 AND NOT EXISTS (SELECT FROM {table} t WHERE {same});",
            literal(&self.update()),
            self.all("$"),
            self.all("s.$")
        )
    }

    /// The block that updates the rows whose keys stay, so that what refers to them is left alone.
    ///
    /// PostgreSQL checks a unique index row by row, and so refuses rows that swap their values. Those
    /// are deleted and put back in one statement, with the columns that the sink does not write,
    /// unless a foreign key would act on the deletion.
    fn update(&self) -> String {
        let (table, stage, name) = (&self.table, &self.stage, literal(&self.table));
        let others = (0..self.columns.len()).filter(|at| !self.key.contains(at));
        let mut assigned = self.each(others, "$ = s.$", ", ");
        if assigned.is_empty() {
            assigned = self.all("$ = s.$");
        }
        let (same, staged, present) = (self.same_key("t"), self.contents("s"), self.contents("t"));
        let differs = format!("s.{DIFF} > 0 AND {same} AND {staged} <> {present}");
        let written: Vec<_> = self.columns.iter().map(|column| literal(column)).collect();
        // The table's other columns go between these parts.
        let [delete, insert, select] = [
            format!(
                "WITH gone AS (DELETE FROM {table} t USING {stage} s WHERE {differs} RETURNING {}",
                self.all("s.$")
            ),
            format!(") INSERT INTO {table} ({}", self.all("$")),
            // Counting finishes the deletion before the first insertion.
            ") OVERRIDING SYSTEM VALUE SELECT * FROM gone WHERE (SELECT count(*) FROM gone) > 0"
                .to_owned(),
        ]
        .map(|part| literal(&part));
        format!(
            "DECLARE freshet_names text; freshet_values text; BEGIN
                UPDATE {table} t SET {assigned} FROM {stage} s WHERE {differs};
            EXCEPTION WHEN unique_violation OR exclusion_violation THEN
                IF EXISTS (SELECT FROM pg_constraint WHERE confdeltype <> 'a' AND confrelid IN (
                    SELECT {name}::regclass UNION SELECT relid FROM pg_partition_tree({name})
                )) THEN RAISE; END IF;
                SELECT string_agg(format(', %I', attname), ''), string_agg(format(', t.%I', attname), '')
                INTO freshet_names, freshet_values FROM pg_attribute
                WHERE attrelid = {name}::regclass AND attnum > 0 AND NOT attisdropped
                    AND attgenerated = '' AND attname NOT IN ({});
                EXECUTE concat({delete}, freshet_values, {insert}, freshet_names, {select});
            END",
            written.join(", ")
        )
    }
}
