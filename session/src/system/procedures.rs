//! `pg_proc`, `pg_aggregate` and `pg_language`, and functions as the SQL that makes them.

use freshet_expr::{AggregateFunction, quote_identifier as quote};
use freshet_sql::catalog::{
    Callee, FIRST_ROLE, Language, Oid, Procedure, ProcedureKind, Promises, Relation,
};
use freshet_types::{Error, Result, SqlState, text};

use super::{Introspection, Row, row};

const INTERNAL: (Oid, &str) = (12, "internal");
const SQL: (Oid, &str) = (14, "sql");
const RHAI: (Oid, &str) = (15103, "rhai");

impl Introspection {
    /// Users' functions and aggregates.
    pub(super) fn stored_functions(&self) -> impl Iterator<Item = &Relation> {
        self.catalog().relations().map(|it| &**it).filter(|it| it.function().is_some())
    }

    pub(super) fn owner_of(&self, procedure: &Procedure) -> Oid {
        self.catalog().get_relation(procedure.oid).map_or(FIRST_ROLE, |stored| stored.meta.owner)
    }

    fn promises(&self, procedure: &Procedure) -> Promises {
        let stored = self.catalog().get_relation(procedure.oid).and_then(|it| it.function());
        let parallel = if procedure.volatility == 'v' { 'u' } else { 's' };
        let built_in = Promises { parallel, cost: 1.0, ..Promises::default() };
        stored.map_or(built_in, |function| function.promises)
    }

    /// A body in SQL has its names as they are now.
    pub(super) fn language_and_body(&self, procedure: &Procedure) -> ((Oid, &'static str), String) {
        let stored = self.catalog().get_relation(procedure.oid);
        match stored.and_then(|it| Some((it, &it.function()?.language))) {
            Some((function, Language::Sql)) => {
                (SQL, self.speller().query(function).unwrap_or_default())
            }
            Some((_, Language::Unchecked { body, .. })) => (SQL, body.clone()),
            Some((_, Language::Rhai(script))) => (RHAI, script.clone()),
            _ if procedure.kind == ProcedureKind::Aggregate => (INTERNAL, "aggregate_dummy".into()),
            _ => (INTERNAL, procedure.name.clone()),
        }
    }

    /// Whether a call without a schema can reach it.
    pub(super) fn is_callable(&self, procedure: &Procedure) -> bool {
        let catalog = self.catalog();
        let has_it = |schema: &Oid| {
            let overloads = catalog.procedures_named(*schema, &procedure.name);
            overloads.iter().any(|other| other.types().eq(procedure.types()))
        };
        catalog.searched(&self.settings.search_path).find(has_it) == Some(procedure.schema)
    }

    fn is_overloaded(&self, procedure: &Procedure) -> bool {
        self.catalog().procedures_named(procedure.schema, &procedure.name).len() > 1
    }

    fn qualified_name(&self, procedure: &Procedure) -> String {
        let schema = self.object_name(procedure.schema).unwrap_or_default();
        format!("{}.{}", quote(schema), quote(&procedure.name))
    }

    /// As a `regproc` shows it.
    pub(super) fn procedure_name(&self, procedure: &Procedure) -> String {
        match self.is_callable(procedure) && !self.is_overloaded(procedure) {
            true => quote(&procedure.name).into_owned(),
            false => self.qualified_name(procedure),
        }
    }

    /// As a `regprocedure` shows it.
    pub(super) fn procedure_signature(&self, procedure: &Procedure) -> String {
        let name = match self.is_callable(procedure) {
            true => quote(&procedure.name).into_owned(),
            false => self.qualified_name(procedure),
        };
        format!("{name}({})", self.type_list(procedure.types(), ","))
    }

    pub(super) fn type_list(&self, types: impl Iterator<Item = Oid>, separator: &str) -> String {
        types.map(|ty| self.format_type(ty, None)).collect::<Vec<_>>().join(separator)
    }

    /// What stands between the parentheses of `CREATE FUNCTION`.
    pub(super) fn parameter_list(&self, procedure: &Procedure) -> String {
        let spell = |mode: &str, (name, ty): &(String, Oid)| match name.is_empty() {
            true => format!("{mode}{}", self.format_type(*ty, None)),
            false => format!("{mode}{} {}", quote(name), self.format_type(*ty, None)),
        };
        let mut parts: Vec<String> = procedure.parameters.iter().map(|it| spell("", it)).collect();
        if let Some(last) = parts.last_mut().filter(|_| procedure.variadic.is_some()) {
            last.insert_str(0, "VARIADIC ");
        }
        parts.extend(procedure.columns.iter().map(|column| spell("OUT ", column)));
        parts.join(", ")
    }

    pub(super) fn result_type(&self, procedure: &Procedure) -> String {
        let set = if procedure.returns_set { "SETOF " } else { "" };
        format!("{set}{}", self.format_type(procedure.result, None))
    }

    pub(super) fn function_definition(&self, procedure: &Procedure) -> Result<String> {
        if procedure.kind == ProcedureKind::Aggregate {
            let message = format!("\"{}\" is an aggregate function", procedure.name);
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        }
        let ((language, body), promises) =
            (self.language_and_body(procedure), self.promises(procedure));
        let cost = format!(" COST {}", promises.cost);
        let options = [
            (procedure.kind == ProcedureKind::Window, " WINDOW"),
            (procedure.volatility == 'i', " IMMUTABLE"),
            (procedure.volatility == 's', " STABLE"),
            (promises.parallel == 's', " PARALLEL SAFE"),
            (promises.parallel == 'r', " PARALLEL RESTRICTED"),
            (procedure.is_strict, " STRICT"),
            (promises.is_leakproof, " LEAKPROOF"),
            (language != INTERNAL && promises.cost != Promises::default().cost, &*cost),
        ];
        let mut options: String =
            options.iter().filter(|(holds, _)| *holds).map(|it| it.1).collect();
        if !options.is_empty() {
            options.push('\n');
        }
        let mut tag = "$function".to_owned();
        while body.contains(&tag) {
            tag.push('x');
        }
        Ok(format!(
            "CREATE OR REPLACE FUNCTION {}({})\n RETURNS {}\n LANGUAGE {}\n{options}AS {tag}${body}{tag}$\n",
            self.qualified_name(procedure),
            self.parameter_list(procedure),
            self.result_type(procedure),
            language.1,
        ))
    }
}

pub fn languages() -> Vec<Row> {
    let describe = |language @ (oid, name): (Oid, &str)| {
        row![
            oid: oid, lanname: name, lanowner: FIRST_ROLE, lanispl: language == RHAI,
            lanpltrusted: language != INTERNAL,
        ]
    };
    [INTERNAL, SQL, RHAI].map(describe).into()
}

pub fn all(view: &Introspection) -> Vec<Row> {
    let describe = |procedure: &Procedure| {
        let Procedure { parameters, columns, variadic, .. } = procedure;
        let (((language, _), body), promises) =
            (view.language_and_body(procedure), view.promises(procedure));
        let kind = match procedure.kind {
            ProcedureKind::Aggregate => 'a',
            ProcedureKind::Window => 'w',
            ProcedureKind::Function | ProcedureKind::Operator => 'f',
        };
        let mut modes = vec!['i'; parameters.len()];
        if let Some(last) = modes.last_mut().filter(|_| variadic.is_some()) {
            *last = 'v';
        }
        modes.extend(columns.iter().map(|_| 'o'));
        let has_modes = modes.iter().any(|mode| *mode != 'i');
        let (names, types): (Vec<&str>, Vec<Oid>) =
            parameters.iter().chain(columns).map(|(name, ty)| (&**name, *ty)).unzip();
        let vector: Vec<String> = procedure.types().map(|ty| ty.to_string()).collect();
        row![
            oid: procedure.oid, proname: &*procedure.name, pronamespace: procedure.schema,
            proowner: view.owner_of(procedure), prolang: language, prosrc: body, prokind: kind,
            procost: if kind == 'a' { 1.0 } else { f64::from(promises.cost) },
            prorows: if procedure.returns_set { 1000.0 } else { 0.0 },
            provariadic: variadic.unwrap_or(0), proleakproof: promises.is_leakproof,
            proisstrict: procedure.is_strict, proretset: procedure.returns_set,
            provolatile: procedure.volatility, proparallel: promises.parallel,
            pronargs: parameters.len() as i64, prorettype: procedure.result,
            proargtypes: vector.join(" "), proallargtypes: has_modes.then_some(types),
            proargmodes: has_modes.then_some(modes),
            proargnames: names.iter().any(|name| !name.is_empty()).then_some(names),
        ]
    };
    view.catalog().procedures().map(|procedure| describe(&procedure)).collect()
}

/// A built-in aggregate is not made of functions, so it names none.
pub fn aggregates(view: &Introspection) -> Vec<Row> {
    let describe = |procedure: &Procedure| {
        // A `regproc` is held as its text, which must tell one overload from the others.
        let name = match view.is_overloaded(procedure) {
            true => view.procedure_signature(procedure),
            false => view.procedure_name(procedure),
        };
        let stored = view.catalog().get_relation(procedure.oid);
        let is_ordered_set = stored.is_none()
            && AggregateFunction::from_name(&procedure.name).is_some_and(|it| it.is_ordered_set());
        let own = row![
            aggfnoid: name, aggkind: if is_ordered_set { 'o' } else { 'n' },
            aggnumdirectargs: if is_ordered_set { procedure.parameters.len() as i64 - 1 } else { 0 },
            aggfinalmodify: 'r', aggmfinalmodify: 'r',
        ];
        [own, stored.and_then(|stored| transition(view, stored)).unwrap_or_default()].concat()
    };
    let all = view.catalog().procedures().filter(|it| it.kind == ProcedureKind::Aggregate);
    all.map(|procedure| describe(&procedure)).collect()
}

/// An aggregate with moving functions keeps only those, and they serve as its plain ones too.
fn transition(view: &Introspection, stored: &Relation) -> Option<Row> {
    let Language::Aggregate(aggregate) = &stored.function()?.language else { return None };
    let name = |callee: Option<&Callee>| match callee {
        Some(Callee::Stored(oid)) => {
            view.catalog().procedure(*oid).map(|it| view.procedure_name(&it))
        }
        Some(Callee::BuiltIn(name)) => Some(quote(name).into_owned()),
        None => Some("-".into()),
    };
    let (step, finish) = (name(Some(&aggregate.step)), name(aggregate.finish.as_ref()));
    let initial = (!aggregate.initial.is_null())
        .then(|| text::format(&aggregate.initial, &aggregate.state, &view.settings.zone));
    let mut row = row![
        aggtransfn: step.clone(), aggfinalfn: finish.clone(), aggtranstype: aggregate.state.oid(),
        agginitval: initial.clone(),
    ];
    if let Some(inverse) = &aggregate.inverse {
        row.extend(row![
            aggmtransfn: step, aggminvtransfn: name(Some(inverse)), aggmfinalfn: finish,
            aggmtranstype: aggregate.state.oid(), aggminitval: initial,
        ]);
    }
    Some(row)
}
