//! Plans as indented text, for `EXPLAIN`.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use freshet_expr::{AggregateCall, Expr, SortKey, WindowCall, WindowFunction};
use freshet_types::Value;

use super::{Column, ColumnId, JoinKind, Plan, Query};
use crate::catalog::{Catalog, Oid};

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines(&|oid| oid.to_string()).join("\n"))
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines(&|oid| oid.to_string()).join("\n"))
    }
}

impl Query {
    /// The lines of `EXPLAIN`, in which relations have their names.
    pub fn explain(&self, catalog: &Catalog) -> Vec<String> {
        self.lines(&|oid| catalog.relation(oid).name.clone())
    }

    fn lines(&self, name: &dyn Fn(Oid) -> String) -> Vec<String> {
        let output = list(&self.output, |(label, column)| format!("{label}=#{}", column.id));
        let mut lines = vec![format!("Output {output}{}", ordering(&[], &self.order))];
        lines.extend(self.plan.lines(name).into_iter().map(|line| format!("  {line}")));
        lines
    }
}

impl Plan {
    /// A shared plan is shown under its first reader.
    fn lines(&self, name: &dyn Fn(Oid) -> String) -> Vec<String> {
        let (mut lines, mut shown) = (Vec::new(), BTreeSet::new());
        let mut pending = vec![(self, 0)];
        while let Some((plan, depth)) = pending.pop() {
            lines.push(format!("{}{}", "  ".repeat(depth), plan.heading(name).trim_end()));
            match plan {
                Plan::Shared { id, plan, .. } if shown.insert(*id) => {
                    pending.push((plan, depth + 1));
                }
                _ => pending.extend(plan.inputs().into_iter().rev().map(|p| (p, depth + 1))),
            }
        }
        lines
    }

    fn heading(&self, name: &dyn Fn(Oid) -> String) -> String {
        let column = |column: &Column| format!("#{}", column.id);
        let id = |id: &ColumnId| format!("#{id}");
        match self {
            Plan::Scan { relation, columns } => {
                format!("Scan {} {}", name(*relation), list(columns, |(_, c)| column(c)))
            }
            Plan::Values { columns, rows } => match rows.as_slice() {
                [row] => {
                    format!("Values {} ({})", list(columns, column), list(row, Expr::to_string))
                }
                _ => format!("Values {} ({} rows)", list(columns, column), rows.len()),
            },
            Plan::Filter { predicate, .. } => format!("Filter {predicate}"),
            Plan::Project { columns, .. } => format!("Project {}", list(columns, definition)),
            Plan::Join { kind, condition, .. } => {
                let kind = match kind {
                    JoinKind::Mark(id) => format!("Mark #{id}"),
                    kind => format!("{kind:?}"),
                };
                match condition {
                    Expr::Literal(Value::Bool(true), _) => format!("{kind} join"),
                    _ => format!("{kind} join on {condition}"),
                }
            }
            Plan::Aggregate { keys, calls, .. } if calls.is_empty() => {
                format!("Distinct {}", list(keys, definition))
            }
            Plan::Aggregate { keys, calls, .. } => {
                let calls = list(calls, |(id, call)| format!("#{id}={}", aggregate(call)));
                format!("Aggregate {calls}{}", clause("group by", list(keys, definition)))
            }
            Plan::Window { partition, order, calls, .. } => {
                let calls = list(calls, |(id, call)| format!("#{id}={}", window(call)));
                format!("Window {calls}{}", ordering(partition, order))
            }
            Plan::TopK { partition, order, offset, limit, with_ties, .. } => {
                let count = |word, expr: &Expr| match expr {
                    Expr::Literal(Value::Null, _) => String::new(),
                    Expr::Literal(Value::Int(0), _) if word == "offset" => String::new(),
                    _ => format!(" {word} {expr}"),
                };
                let (limit, offset) = (count("limit", limit), count("offset", offset));
                let ties = if *with_ties { " with ties" } else { "" };
                format!("TopK{limit}{ties}{offset}{}", ordering(partition, order))
            }
            Plan::Union { columns, inputs } => {
                let inputs = list(inputs, |(_, ids)| format!("({})", list(ids, id)));
                format!("Union {} from {inputs}", list(columns, column))
            }
            Plan::Repeat { count, .. } => format!("Repeat {count}"),
            Plan::Expand { calls, ordinality, .. } => {
                let calls = list(calls, |(call, ids)| {
                    let arguments = list(&call.arguments, Expr::to_string);
                    format!("{}={}({arguments})", list(ids, id), call.function.name())
                });
                format!("Expand {calls}{}", clause("ordinality", list(ordinality.as_slice(), id)))
            }
            Plan::Shared { id, columns, .. } => {
                format!("Shared {id} {}", list(columns, |(inner, c)| format!("#{}=#{inner}", c.id)))
            }
            Plan::Recursive { id: recursion, columns, seed, step, distinct } => format!(
                "Recursive {recursion} {} from ({}) union{} ({})",
                list(columns, column),
                list(&seed.1, id),
                if *distinct { "" } else { " all" },
                list(&step.1, id),
            ),
            Plan::WorkingTable { id, columns } => {
                format!("Working table {id} {}", list(columns, column))
            }
        }
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

fn clause(keyword: &str, body: String) -> String {
    if body.is_empty() { body } else { format!(" {keyword} {body}") }
}

fn definition((id, expr): &(ColumnId, Expr)) -> String {
    match expr {
        Expr::Column(source, _) if source == id => format!("#{id}"),
        _ => format!("#{id}={expr}"),
    }
}

fn ordering(partition: &[Expr], order: &[SortKey]) -> String {
    let order = list(order, |SortKey { expr, order }| {
        let suffix = match (order.descending, order.nulls_first) {
            (false, false) => "",
            (false, true) => " nulls first",
            (true, true) => " desc",
            (true, false) => " desc nulls last",
        };
        format!("{expr}{suffix}")
    });
    [clause("partition by", list(partition, Expr::to_string)), clause("order by", order)].concat()
}

fn aggregate(call: &AggregateCall) -> String {
    let distinct = if call.distinct { "distinct " } else { "" };
    let (arguments, order) = (list(&call.arguments, Expr::to_string), ordering(&[], &call.order));
    let filter = clause("filter", list(call.filter.as_slice(), Expr::to_string));
    format!("{}({distinct}{arguments}{order}){filter}", call.function.name())
}

fn window(call: &WindowCall) -> String {
    match &call.function {
        WindowFunction::RowNumber => "row_number()".into(),
        WindowFunction::Rank => "rank()".into(),
        WindowFunction::DenseRank => "dense_rank()".into(),
        WindowFunction::PercentRank => "percent_rank()".into(),
        WindowFunction::CumeDist => "cume_dist()".into(),
        WindowFunction::Ntile(buckets) => format!("ntile({buckets})"),
        WindowFunction::Lag { value, offset, default } => {
            format!("lag({value}, {offset}, {default})")
        }
        WindowFunction::Lead { value, offset, default } => {
            format!("lead({value}, {offset}, {default})")
        }
        WindowFunction::FirstValue(value) => format!("first_value({value})"),
        WindowFunction::LastValue(value) => format!("last_value({value})"),
        WindowFunction::NthValue { value, nth } => format!("nth_value({value}, {nth})"),
        WindowFunction::Aggregate(call) => aggregate(call),
        WindowFunction::Session { time, gap_micros, .. } => {
            format!("{}({time}, {gap_micros})", call.function.name())
        }
    }
}
