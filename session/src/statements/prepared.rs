//! Prepared statements, and the plans that they keep.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};
use freshet_database::transaction::Reach;
use freshet_database::version::Version;
use freshet_expr::program::Evaluator;
use freshet_sql::catalog::Oid;
use freshet_sql::statement::{Action, Definition, Write};
use freshet_sql::{Bound, Catalog, Outline, Parsed, Plan, Query, Statement};
use freshet_types::{Error, Field, Result, SqlState, Style, TimeZone, Type, Value, datetime};
use parking_lot::Mutex;

use super::dependencies::Dependencies;
use super::executables::Executables;
use super::keyed::Keyed;
use super::{Context, inspect, subscribe, with_stand_ins};
use crate::statements::Shape;

/// A plan that orders joins is made anew when a relation has grown or shrunk this many times.
const DRIFT: u64 = 4;

/// A statement that keeps its plan until something changes that the plan depends on.
pub struct Prepared {
    parsed: Parsed,
    /// `None` until it is bound: a simple query is bound as it runs.
    signature: Option<Signature>,
    plan: Mutex<Option<Arc<Planned>>>,
    /// The values of the literals that a cached plan takes as further parameters. A plan that is
    /// made later has them written in, and ignores these.
    pub(super) literals: Vec<Value>,
    /// The cache lacks it, and is to get its plan when it runs.
    pub(crate) is_uncached: bool,
    pub(crate) bound_at: Option<i64>,
    /// It comes from `PREPARE`, and not from the protocol.
    pub(crate) is_from_sql: bool,
}

/// What the client has been told, and every later plan must agree with.
struct Signature {
    parameters: Vec<Type>,
    shape: Option<Shape>,
}

/// A bound statement whose query is optimised, with its parameters left in.
pub(crate) struct Planned {
    pub bound: Bound,
    /// The bodies of the functions that are called separately, optimised too.
    pub bodies: HashMap<Oid, Query>,
    pub(super) executables: Executables,
    /// The form that needs no executor, of a statement by key.
    pub(super) keyed: Option<Keyed>,
    /// The result's columns, which for `COPY` are not described to the client.
    pub shape: Option<Shape>,
    pub reach: Reach,
    /// What the query reads, and how many rows each was thought to have.
    relations: Vec<(Oid, u64)>,
    dependencies: Dependencies,
    /// Some session has found that it no longer holds, so the cache is to replace it.
    is_outdated: AtomicBool,
}

impl Prepared {
    pub(crate) fn unbound(parsed: Parsed) -> Self {
        Self {
            parsed,
            signature: None,
            plan: Mutex::new(None),
            literals: Vec::new(),
            is_uncached: false,
            bound_at: None,
            is_from_sql: false,
        }
    }

    pub(crate) fn uncached(parsed: Parsed) -> Self {
        Self { is_uncached: true, ..Self::unbound(parsed) }
    }

    pub(crate) fn bind(parsed: Parsed, declared: Vec<Type>, context: &mut Context) -> Result<Self> {
        let version = context.transaction.latest()?;
        let planned = Planned::new(&parsed, Some(&declared), None, &version, context)?;
        Ok(Self::described(parsed, Arc::new(planned)))
    }

    /// A statement with a plan for all that have its outline. `None` if one of its literals does not
    /// fit that plan. Unless it `is_described`, it is a simple query.
    pub(crate) fn lifted(
        parsed: Parsed,
        planned: Arc<Planned>,
        outline: &Outline,
        is_described: bool,
    ) -> Option<Self> {
        let literals = planned.literals(outline)?;
        if is_described {
            return Some(Self { literals, ..Self::described(parsed, planned) });
        }
        Some(Self { literals, plan: Mutex::new(Some(planned)), ..Self::unbound(parsed) })
    }

    fn described(parsed: Parsed, planned: Arc<Planned>) -> Self {
        let described = !matches!(
            planned.bound.statement,
            Statement::CopyOut { .. } | Statement::Subscribe { copy: Some(_), .. }
        );
        let shape = planned.shape.clone().filter(|_| described);
        let signature = Signature { parameters: planned.bound.parameters.clone(), shape };
        Self {
            signature: Some(signature),
            plan: Mutex::new(Some(planned)),
            bound_at: Some(datetime::now()),
            ..Self::unbound(parsed)
        }
    }

    /// An empty list for the values of its parameters, with room for those that it adds itself.
    pub fn new_values(&self) -> Vec<Value> {
        Vec::with_capacity(self.parameters().len() + self.literals.len())
    }

    pub(crate) fn has_current_plan(&self, context: &mut Context) -> Result<bool> {
        let version = context.transaction.latest()?;
        Ok(self.plan.lock().as_ref().is_some_and(|plan| plan.is_current(&version, context)))
    }

    /// A statement that only passes its parameters on.
    pub(crate) fn taking(parsed: Parsed, parameters: Vec<Type>) -> Self {
        Self { signature: Some(Signature { parameters, shape: None }), ..Self::unbound(parsed) }
    }

    pub fn parameters(&self) -> &[Type] {
        self.signature.as_ref().map_or(&[], |signature| &signature.parameters)
    }

    pub(crate) fn shape(&self) -> Option<&Shape> {
        self.signature.as_ref()?.shape.as_ref()
    }

    /// Whether it is a query that neither writes nor locks rows.
    pub fn only_reads(&self) -> bool {
        self.plan.lock().as_ref().is_some_and(|planned| {
            matches!(planned.bound.statement, Statement::Query(_))
                && planned.bound.writes.is_empty()
        })
    }

    pub fn parsed(&self) -> &Parsed {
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
        if let Some(outdated) = &*plan {
            outdated.is_outdated.store(true, Relaxed);
        }
        let parameters = self.signature.as_ref().map(|_| self.parameters());
        let planned = Planned::new(&self.parsed, parameters, None, version, context)?;
        if self
            .shape()
            .is_some_and(|old| planned.shape.as_ref().is_none_or(|new| old.fields != new.fields))
        {
            let message = "cached plan must not change result type";
            // Drivers prepare the statement again when they see this routine.
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                .with_field('R', "RevalidateCachedQuery"));
        }
        Ok(plan.insert(Arc::new(planned)).clone())
    }
}

impl Planned {
    /// A plan that takes the statement's literals as parameters, as far as that changes nothing.
    pub(crate) fn lifting(
        parsed: &Parsed,
        parameters: Option<&[Type]>,
        outline: &Outline,
        version: &Arc<Version>,
        context: &Context,
    ) -> Result<Self> {
        let planned = Self::new(parsed, parameters, Some(outline), version, context)?;
        let first = planned.bound.parameters.len();
        if !planned.bound.lifted.is_empty() && planned.queries().any(|it| it.needs_values(first)) {
            return Self::new(parsed, parameters, None, version, context);
        }
        Ok(planned)
    }

    /// They are read in the plan's own zone and style, since it serves no session that has others.
    fn literals(&self, outline: &Outline) -> Option<Vec<Value>> {
        let utc = TimeZone::utc();
        let notation = match &self.dependencies.notation {
            Some((zone, style)) => style.in_zone(zone),
            None => Style::default().in_zone(&utc),
        };
        let mut values = Vec::with_capacity(self.bound.lifted.len());
        for lifted in &self.bound.lifted {
            values.push(lifted.value(outline, notation)?);
        }
        Some(values)
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.is_outdated.load(Relaxed)
    }

    fn new(
        parsed: &Parsed,
        parameters: Option<&[Type]>,
        outline: Option<&Outline>,
        version: &Arc<Version>,
        context: &Context,
    ) -> Result<Self> {
        context.session.count_plan();
        // All that follows reads the catalog through this version, which notes what it is asked.
        let mut recording = Version::clone(version);
        recording.catalog = version.catalog.recording();
        let version = &Arc::new(recording);
        let mut bound = context.binding(version, parameters, |binding| {
            freshet_sql::bind(parsed, outline, &version.catalog, binding)
        })?;
        let version = &with_stand_ins(version.clone(), &bound);
        let fields = match &bound.statement {
            Statement::Query(query)
            | Statement::Write { returning: Some(query) }
            | Statement::CopyOut { query, .. } => Some(query_fields(query)),
            Statement::Explain { .. } | Statement::ExplainView { .. } => {
                Some(inspect::plan_fields())
            }
            Statement::Verify(view) => {
                Some(inspect::verify_fields(version.catalog.relation(*view)))
            }
            Statement::Subscribe { subscription, .. } => {
                Some(subscribe::fields(version.catalog.relation(subscription.relation)))
            }
            _ => None,
        };
        let shape = fields.map(|fields| Shape::new(fields, bound.origins.clone()));
        let mut relations = Vec::new();
        let mut optimize = |query: Query| {
            let query = context.optimize(query, version)?;
            let estimated = |oid| (oid, context.transaction.estimated_rows(version, oid));
            relations.extend(query.relations().into_iter().map(estimated));
            Ok::<_, Error>(query)
        };
        let listed = bound.writes.iter().filter(|write| super::values::rows(&write.rows).is_some());
        let mut called: Vec<Oid> = listed.flat_map(|write| write.rows.separate_calls()).collect();
        for query in queries_to_run(&mut bound) {
            let nothing = Plan::Values { columns: Vec::new(), rows: Vec::new() };
            let placeholder = Query { plan: nothing, output: Vec::new(), order: Vec::new() };
            *query = optimize(std::mem::replace(query, placeholder))?;
            called.extend(query.separate_calls());
        }
        let mut bodies = HashMap::default();
        while let Some(function) = called.pop() {
            if let Entry::Vacant(entry) = bodies.entry(function) {
                let body = context.binding(version, None, |binding| {
                    freshet_sql::bind_body(function, &version.catalog, binding)
                })?;
                called.extend(entry.insert(optimize(body)?).separate_calls());
            }
        }
        relations.sort_unstable();
        relations.dedup();
        let may_be_keyed = bodies.is_empty() && Evaluator::from_environment().takes_rows(1);
        let keyed = may_be_keyed.then(|| Keyed::compile(&bound, &version.catalog)).flatten();
        let read = relations.iter().map(|(oid, _)| *oid);
        let reach = super::reach::of(&bound, read, bodies.values(), &version.catalog);
        // This comes after all else that reads the catalog.
        let dependencies = Dependencies::new(&bound, &version.catalog, context)?;
        let (executables, is_outdated) = (Executables::default(), AtomicBool::new(false));
        Ok(Self {
            bound,
            bodies,
            executables,
            keyed,
            shape,
            reach,
            relations,
            dependencies,
            is_outdated,
        })
    }

    /// Whether the query calls a volatile function that reads a table which the statement writes.
    pub fn sees_writes(&self, query: &Query, catalog: &Catalog) -> bool {
        if self.bodies.is_empty() {
            return false;
        }
        let (mut called, mut seen, mut read) =
            (query.separate_calls(), HashSet::default(), Vec::new());
        while let Some(oid) = called.pop() {
            if seen.insert(oid) {
                called.extend(self.bodies[&oid].separate_calls());
                if catalog.relation(oid).function().is_some_and(|it| it.promises.is_volatile()) {
                    read.extend(self.bodies[&oid].relations());
                }
            }
        }
        let read = catalog.foundations(read);
        let changes = self.bound.writes.iter().filter(|it| !matches!(it.action, Action::Lock(_)));
        changes.flat_map(Write::tables).any(|table| read.contains(&table))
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
        !matches!(self.bound.statement, Statement::Define { .. } | Statement::Truncate { .. })
            && self.dependencies.hold(&version.catalog, context)
            && (self.relations.len() < 2 || !self.relations.iter().any(has_drifted))
    }
}

/// The queries that the executor gets. `INSERT ... VALUES` goes round it.
fn queries_to_run(bound: &mut Bound) -> Vec<&mut Query> {
    let mut queries = Vec::new();
    for Write { action, rows, .. } in &mut bound.writes {
        let Action::Insert { conflict, .. } = action else {
            queries.push(rows);
            continue;
        };
        queries.extend(super::values::rows(rows).is_none().then_some(rows));
        queries.extend(
            conflict.iter_mut().filter_map(|conflict| Some(&mut conflict.update.as_mut()?.1)),
        );
    }
    queries.extend(match &mut bound.statement {
        Statement::Query(query)
        | Statement::CopyOut { query, .. }
        | Statement::Explain { query, .. } => Some(query),
        Statement::Write { returning } => returning.as_mut(),
        Statement::Define { definition: Definition::Table(change), .. } => change.rows.as_mut(),
        _ => None,
    });
    queries
}

fn query_fields(query: &Query) -> Arc<[Field]> {
    let output = query.output.iter();
    output.map(|(name, column)| Field { name: name.clone(), ty: column.ty.clone() }).collect()
}
