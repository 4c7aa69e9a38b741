//! `COPY ... FROM STDIN`: a sink for batches, which fills in the columns that they lack.

use std::sync::Arc;

use freshet_expr::{Environment, Expr};
use freshet_sql::catalog::Relation;
use freshet_sql::statement::CopyOptions;
use freshet_types::{Batch, Field, Result, TimeZone};

use super::Context;
use crate::session::{Interrupt, Tag};
use crate::transaction::{Owner, Transaction, WriteError};

/// A `COPY ... FROM STDIN` in progress.
pub struct CopyIn {
    transaction: Owner,
    table: Arc<Relation>,
    fields: Vec<Field>,
    /// For each visible attribute, a column of the batch or its default.
    sources: Vec<Expr>,
    options: CopyOptions,
    zone: TimeZone,
    interrupt: Interrupt,
    rows: usize,
}

impl CopyIn {
    pub(super) fn new(
        table: &Arc<Relation>,
        columns: &[usize],
        options: &CopyOptions,
        environment: &Environment,
        context: &Context,
    ) -> Result<Self> {
        let sources = table.visible().map(|(position, attribute)| {
            let ty = attribute.ty.clone();
            let mut source = match columns.iter().position(|column| *column == position) {
                Some(field) => Expr::Column(field, ty),
                None => attribute.default.clone().unwrap_or_else(|| Expr::null(ty)),
            };
            source.resolve(environment).map(|()| source)
        });
        let listed = columns.iter().map(|position| &table.attributes[*position]);
        Ok(Self {
            transaction: context.transaction.locks.owner(),
            table: table.clone(),
            fields: listed.map(|at| Field { name: at.name.clone(), ty: at.ty.clone() }).collect(),
            sources: sources.collect::<Result<_>>()?,
            options: options.clone(),
            zone: environment.zone.clone(),
            interrupt: context.interrupt.clone(),
            rows: 0,
        })
    }

    /// The table's name, for the context of errors.
    pub fn table(&self) -> &str {
        &self.table.name
    }

    /// The columns that each batch must have.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn options(&self) -> &CopyOptions {
        &self.options
    }

    pub(crate) fn belongs_to(&self, transaction: &Transaction) -> bool {
        self.transaction == transaction.locks.owner()
    }

    pub(crate) fn write(
        &mut self,
        transaction: &mut Transaction,
        batch: Batch,
        lines: &[u64],
    ) -> Result<()> {
        self.interrupt.check()?;
        let columns = self.sources.iter().map(|source| source.evaluate(&batch));
        let rows = Batch::new(columns.collect::<Result<_>>()?, batch.rows);
        self.rows += rows.rows;
        let written = transaction.insert(&self.table, rows, &self.zone, &self.interrupt);
        written.map_err(|WriteError { error, row }| match row.and_then(|row| lines.get(row)) {
            Some(line) => error.with_context(format!("COPY {}, line {line}", self.table.name)),
            None => error,
        })
    }

    pub(crate) fn tag(&self) -> Tag {
        Tag::counted("COPY", self.rows)
    }
}
