//! Builders, which stack one operator on a plan.

use freshet_expr::{AggregateCall, Expr, SortKey};
use freshet_types::Value;

use super::{Column, ColumnId, JoinKind, Plan};

/// No rows and no columns: what `std::mem::take` leaves behind.
impl Default for Plan {
    fn default() -> Plan {
        Plan::empty(Vec::new())
    }
}

impl Plan {
    /// One row without columns.
    pub fn unit() -> Plan {
        Plan::Values { columns: Vec::new(), rows: vec![Vec::new()] }
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Plan::Values { columns, rows } if columns.is_empty() && rows.len() == 1)
    }

    /// No rows.
    pub fn empty(columns: Vec<Column>) -> Plan {
        Plan::Values { columns, rows: Vec::new() }
    }

    /// Adds nothing if the predicate is the literal `true`.
    pub fn filter(self, predicate: Expr) -> Plan {
        match predicate {
            Expr::Literal(Value::Bool(true), _) => self,
            predicate => Plan::Filter { input: Box::new(self), predicate },
        }
    }

    pub fn project(self, columns: Vec<(ColumnId, Expr)>) -> Plan {
        Plan::Project { input: Box::new(self), columns }
    }

    /// Only these of the plan's columns.
    pub fn select(self, columns: &[Column]) -> Plan {
        self.project(columns.iter().map(|column| (column.id, column.expr())).collect())
    }

    /// The plan's columns, then these.
    pub fn extend(self, columns: Vec<(ColumnId, Expr)>) -> Plan {
        if columns.is_empty() {
            return self;
        }
        let kept = self.columns().into_iter().map(|Column { id, ty }| (id, Expr::Column(id, ty)));
        self.project(kept.chain(columns).collect())
    }

    pub fn join(self, kind: JoinKind, right: Plan, condition: Expr) -> Plan {
        Plan::Join { kind, left: Box::new(self), right: Box::new(right), condition }
    }

    pub fn cross_join(self, right: Plan) -> Plan {
        self.join(JoinKind::Inner, right, Expr::bool(true))
    }

    pub fn aggregate(
        self,
        keys: Vec<(ColumnId, Expr)>,
        calls: Vec<(ColumnId, AggregateCall)>,
    ) -> Plan {
        Plan::Aggregate { input: Box::new(self), keys, calls }
    }

    /// All rows, which the operator above meets in this order.
    pub fn sort(self, order: Vec<SortKey>) -> Plan {
        self.top_k(Vec::new(), order, Expr::int8(i64::MAX))
    }

    /// The first `limit` rows of each partition.
    pub fn top_k(self, partition: Vec<Expr>, order: Vec<SortKey>, limit: Expr) -> Plan {
        let offset = Expr::int8(0);
        Plan::TopK { input: Box::new(self), partition, order, offset, limit, with_ties: false }
    }
}
