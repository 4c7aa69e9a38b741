//! Functions and their parameters. Everybody may call every function, so all are shown.

use freshet_sql::catalog::{Oid, Procedure, ProcedureKind};

use super::{Introspection, Row, qualified, row, specific_name, types, yes_or_no};

impl Introspection {
    pub(super) fn specific(&self, schema: Oid, name: &str, oid: Oid) -> Row {
        qualified!(self, "specific", schema, &specific_name(name, oid))
    }

    /// Its specific name, and the name by which it is called.
    pub(super) fn routine_name(&self, schema: Oid, name: &str, oid: Oid) -> Row {
        [self.specific(schema, name, oid), qualified!(self, "routine", schema, name)].concat()
    }
}

pub fn routines(view: &Introspection) -> Vec<Row> {
    let describe = |routine: &Procedure| {
        let ((_, language), body) = view.language_and_body(routine);
        let (data_type, schema, name) = types::parts_by_oid(view, routine.result);
        let is_own = view.catalog().acts_as(view.role, view.owner_of(routine));
        let own = row![
            routine_type: (routine.kind == ProcedureKind::Function).then_some("FUNCTION"),
            data_type: data_type, dtd_identifier: "0",
            routine_body: if language == "sql" { "SQL" } else { "EXTERNAL" },
            routine_definition: is_own.then_some(body), external_language: language.to_uppercase(),
            parameter_style: "GENERAL", is_deterministic: yes_or_no(routine.volatility == 'i'),
            sql_data_access: "MODIFIES", is_null_call: yes_or_no(routine.is_strict),
            schema_level_routine: "YES", max_dynamic_result_sets: 0, security_type: "INVOKER",
            as_locator: "NO", is_udt_dependent: "NO",
        ];
        let names = view.routine_name(routine.schema, &routine.name, routine.oid);
        [names, own, qualified!(view, "type_udt", schema, &name)].concat()
    };
    view.catalog().procedures().map(|routine| describe(&routine)).collect()
}

pub fn parameters(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for routine in view.catalog().procedures() {
        let inputs = routine.parameters.iter().map(|parameter| ("IN", parameter));
        let all = inputs.chain(routine.columns.iter().map(|column| ("OUT", column)));
        for (number, (mode, (name, ty))) in (1_i32..).zip(all) {
            let (data_type, schema, type_name) = types::parts_by_oid(view, *ty);
            let own = row![
                ordinal_position: number, dtd_identifier: number.to_string(), parameter_mode: mode,
                is_result: "NO", as_locator: "NO", data_type: data_type,
                parameter_name: Some(&**name).filter(|name| !name.is_empty()),
            ];
            let specific = view.specific(routine.schema, &routine.name, routine.oid);
            rows.push([specific, own, qualified!(view, "udt", schema, &type_name)].concat());
        }
    }
    rows
}
