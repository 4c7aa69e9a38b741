//! Prepared statements, and the plans that they keep.

use std::sync::Arc;

use freshet_sql::catalog::Oid;
use freshet_sql::statement::Control;
use freshet_sql::{Bound, Parsed, Plan, Query, Statement};
use freshet_types::{Error, Field, Result, SqlState, Type, Value};
use parking_lot::Mutex;

use super::{Context, inspect, with_stand_ins};
use crate::database::Version;
use crate::session::SettingValues;

/// A plan that orders joins is made anew when a relation has grown or shrunk this many times.
const DRIFT: u64 = 4;

/// A statement that keeps its plan until the catalog or the settings change.
pub struct Prepared {
    parsed: Parsed,
    /// `None` until it is bound: a simple query is bound as it runs.
    signature: Option<Signature>,
    plan: Mutex<Option<Arc<Planned>>>,
}

/// What the client has been told, and every later plan must agree with.
struct Signature {
    parameters: Vec<Type>,
    fields: Option<Arc<[Field]>>,
}

/// A bound statement whose query is optimised, with its parameters left in.
pub(super) struct Planned {
    pub bound: Bound,
    /// The result's columns, which for `COPY` are not described to the client.
    pub fields: Option<Arc<[Field]>>,
    /// What the query reads, and how many rows each was thought to have.
    relations: Vec<(Oid, u64)>,
    catalog_version: u64,
    settings: Arc<SettingValues>,
}

impl Prepared {
    pub(crate) fn unbound(parsed: Parsed) -> Self {
        Self { parsed, signature: None, plan: Mutex::new(None) }
    }

    pub(crate) fn bind(parsed: Parsed, declared: Vec<Type>, context: &mut Context) -> Result<Self> {
        let version = context.transaction.latest()?;
        let planned = Planned::new(&parsed, Some(&declared), &version, context)?;
        let described = !matches!(planned.bound.statement, Statement::CopyOut { .. });
        let fields = planned.fields.clone().filter(|_| described);
        let signature = Signature { parameters: planned.bound.parameters.clone(), fields };
        Ok(Self { parsed, signature: Some(signature), plan: Mutex::new(Some(Arc::new(planned))) })
    }

    pub fn parameters(&self) -> &[Type] {
        self.signature.as_ref().map_or(&[], |signature| &signature.parameters)
    }

    /// `None` unless the statement gives [`Outcome::Rows`](crate::Outcome::Rows).
    pub fn fields(&self) -> Option<&[Field]> {
        self.signature.as_ref()?.fields.as_deref()
    }

    pub(crate) fn parsed(&self) -> &Parsed {
        &self.parsed
    }

    pub(crate) fn check_parameters(&self, values: &[Value]) -> Result<()> {
        let (given, needed) = (values.len(), self.parameters().len());
        if given != needed {
            let message = format!("{given} parameters were given, but the statement has {needed}");
            return Err(Error::new(SqlState::PROTOCOL_VIOLATION, message));
        }
        Ok(())
    }

    pub(super) fn plan(&self, version: &Arc<Version>, context: &Context) -> Result<Arc<Planned>> {
        let mut plan = self.plan.lock();
        if let Some(planned) = plan.as_ref().filter(|plan| plan.is_current(version, context)) {
            return Ok(planned.clone());
        }
        let parameters = self.signature.as_ref().map(|_| self.parameters());
        let planned = Planned::new(&self.parsed, parameters, version, context)?;
        if self.fields().is_some_and(|fields| Some(fields) != planned.fields.as_deref()) {
            let message = "cached plan must not change result type";
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message));
        }
        Ok(plan.insert(Arc::new(planned)).clone())
    }
}

impl Planned {
    fn new(
        parsed: &Parsed,
        parameters: Option<&[Type]>,
        version: &Arc<Version>,
        context: &Context,
    ) -> Result<Self> {
        let mut bound = context
            .binding(parameters, |binding| freshet_sql::bind(parsed, &version.catalog, binding))?;
        let version = &with_stand_ins(version.clone(), &bound);
        let fields = match &bound.statement {
            Statement::Query(query) | Statement::CopyOut { query, .. } => Some(query_fields(query)),
            Statement::Explain { .. } | Statement::ExplainView { .. } => {
                Some(inspect::plan_fields())
            }
            Statement::Verify(view) => {
                Some(inspect::verify_fields(version.catalog.relation(*view)))
            }
            Statement::Control(Control::Show(name)) => {
                Some(context.settings.show_fields(name.as_deref())?)
            }
            _ => None,
        };
        let mut relations = Vec::new();
        if let Some(query) = query_to_run(&mut bound.statement) {
            let nothing = Plan::Values { columns: Vec::new(), rows: Vec::new() };
            let placeholder = Query { plan: nothing, output: Vec::new(), order: Vec::new() };
            *query = context.optimize(std::mem::replace(query, placeholder), version)?;
            let estimated = |oid| (oid, context.transaction.estimated_rows(version, oid));
            relations = query.relations().into_iter().map(estimated).collect();
        }
        let (catalog_version, settings) = (version.catalog.version(), context.settings.clone());
        Ok(Self { bound, fields, relations, catalog_version, settings })
    }

    pub fn relations(&self) -> impl Iterator<Item = Oid> + Clone {
        self.relations.iter().map(|(oid, _)| *oid)
    }

    fn is_current(&self, version: &Version, context: &Context) -> bool {
        let has_drifted = |(oid, then): &(Oid, u64)| {
            let now = context.transaction.estimated_rows(version, *oid);
            now.max(*then) > DRIFT * now.min(*then).max(DRIFT)
        };
        // DDL holds new oids.
        !matches!(self.bound.statement, Statement::Define { .. })
            && self.catalog_version == version.catalog.version()
            && Arc::ptr_eq(&self.settings, context.settings)
            && (self.relations.len() < 2 || !self.relations.iter().any(has_drifted))
    }
}

/// The query that the executor gets. `INSERT ... VALUES` goes round it.
fn query_to_run(statement: &mut Statement) -> Option<&mut Query> {
    match statement {
        Statement::Insert { source, .. } if super::values::rows(source).is_some() => None,
        Statement::Query(query)
        | Statement::Insert { source: query, .. }
        | Statement::Update { rows: query, .. }
        | Statement::Delete { rows: query, .. }
        | Statement::CopyOut { query, .. }
        | Statement::Explain { query, .. } => Some(query),
        _ => None,
    }
}

fn query_fields(query: &Query) -> Arc<[Field]> {
    let output = query.output.iter();
    output.map(|(name, column)| Field { name: name.clone(), ty: column.ty.clone() }).collect()
}
