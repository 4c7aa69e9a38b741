//! `COPY ... FROM STDIN`: a sink for batches, which fills in the columns that they lack.

use std::sync::Arc;

use freshet_database::interrupt::Interrupt;
use freshet_database::monitor::{Task, Work};
use freshet_database::transaction::{Transaction, WriteError};
use freshet_expr::{Environment, Expr};
use freshet_sql::catalog::Relation;
use freshet_sql::statement::CopyOptions;
use freshet_types::{Batch, Field, Result};

use super::Context;
use super::references::Change;
use crate::statements::Tag;

/// A `COPY ... FROM STDIN` in progress.
pub struct CopyIn {
    /// When its transaction began.
    transaction: i64,
    table: Arc<Relation>,
    fields: Vec<Field>,
    /// For each visible attribute, a column of the batch or its default.
    sources: Vec<Expr>,
    options: CopyOptions,
    environment: Environment,
    pub interrupt: Interrupt,
    changes: Vec<Change>,
    pub task: Arc<Task>,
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
            match columns.iter().position(|column| *column == position) {
                Some(field) => Expr::Column(field, ty),
                None => attribute.default_value(),
            }
        });
        let listed = columns.iter().map(|position| &table.attributes[*position]);
        Ok(Self {
            transaction: context.transaction.start_time(),
            table: table.clone(),
            fields: listed.map(|at| Field { name: at.name.clone(), ty: at.ty.clone() }).collect(),
            sources: sources.collect(),
            options: options.clone(),
            environment: environment.clone(),
            changes: Vec::new(),
            interrupt: context.interrupt.clone(),
            task: context.start_task(Work::Copy, &table.name),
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
        self.transaction == transaction.start_time()
    }

    pub(crate) fn write(
        &mut self,
        context: &mut Context,
        batch: Batch,
        lines: &[u64],
    ) -> Result<()> {
        let columns =
            self.sources.iter().map(|source| source.evaluate(&batch, &self.environment.context()));
        let rows = Batch::new(columns.collect::<Result<_>>()?, batch.rows);
        self.task.progress.advance(rows.rows);
        let written = context
            .writer()
            .insert(&self.table, rows, &self.environment, &mut self.changes)
            .map(drop);
        written.map_err(|WriteError { error, row }| match row.and_then(|row| lines.get(row)) {
            Some(line) => error.with_context(format!("COPY {}, line {line}", self.table.name)),
            None => error,
        })
    }

    pub(crate) fn finish(self, context: &mut Context) -> Result<Tag> {
        context
            .writer()
            .settle(self.changes, &self.environment)
            .and(Ok(Tag::counted("COPY", self.task.progress.rows().0 as usize)))
    }
}
