//! Binding a catalog that was read from storage, which holds SQL and no bound tree.
//!
//! Nothing here fails. A view that no longer binds keeps the reason in place of its query, and a
//! table's expression that no longer binds raises it for each row that needs the expression.

use std::sync::Arc;

use super::row_expr::bind_row_exprs;
use super::view::rebind;
use crate::binder::{BindContext, Binder};
use crate::catalog::{
    BoundQuery, Catalog, FIRST_USER_OID, Named, Object, Oid, Relation, RelationKind, StoredQuery,
};
use crate::parser::Parser;

/// Binds the objects that [`Catalog::read`] gave. Gives the relations among them, each after those
/// that it reads.
pub fn bind_stored(catalog: &mut Catalog, objects: &[Oid], context: &BindContext) -> Vec<Oid> {
    let mut order = catalog.in_dependency_order(objects);
    order.retain(|oid| catalog.get_relation(*oid).is_some());
    for oid in &order {
        let mut relation = Relation::clone(catalog.relation(*oid));
        if let Some(stored) = &mut relation.stored_query {
            follow_built_ins(Arc::make_mut(stored), catalog);
        }
        match relation.kind {
            RelationKind::Table => _ = bind_row_exprs(&mut relation, catalog, context, |_| true),
            RelationKind::View(_) | RelationKind::MaterializedView(_) => {
                relation = bound_view(relation, catalog, context);
            }
            RelationKind::Function(_) => note_names(&mut relation, catalog, context),
            _ => {}
        }
        catalog.restate(relation);
    }
    order
}

fn bound_view(mut view: Relation, catalog: &Catalog, context: &BindContext) -> Relation {
    match rebind(&view, catalog, context) {
        // These describe the rows that are stored, whatever the query gives now.
        Ok(bound) if view.kind.is_stored() => {
            Relation { attributes: view.attributes, upkeep: view.upkeep, ..bound }
        }
        Ok(bound) => bound,
        Err(error) => {
            let noun = view.noun().to_uppercase();
            let error = error.with_hint(format!("Mend it with CREATE OR REPLACE {noun}."));
            if let RelationKind::View(query) | RelationKind::MaterializedView(query) =
                &mut view.kind
            {
                *query = BoundQuery(Err(error));
            }
            view
        }
    }
}

/// Notes the names in a function's body that an earlier release left out.
fn note_names(function: &mut Relation, catalog: &Catalog, context: &BindContext) {
    let Some(stored) = function.stored_query.clone() else { return };
    let mut binder = Binder::new(catalog, *context, "");
    binder.is_trusted = true;
    if let Ok(body) = binder.function_body(function, &stored.sql.text) {
        let sql = stored.sql.with_names(&body.stored_query.sql.names);
        function.stored_query = Some(Arc::new(StoredQuery { sql, ..StoredQuery::clone(&stored) }));
    }
}

/// The oids of built-in relations and the places of their columns belong to a release. Their names last.
fn follow_built_ins(stored: &mut StoredQuery, catalog: &Catalog) {
    let stored_columns = stored.columns.clone();
    stored.columns.retain(|oid, _| *oid >= FIRST_USER_OID);
    for (at, named) in &mut stored.sql.names {
        let Named::Object(oid @ ..FIRST_USER_OID) = named else { continue };
        let Some(relation) = built_in(&stored.sql.text[*at..], *oid, catalog) else { continue };
        let id = |name: &str| relation.position(name).map_or(0, |at| relation.attributes[at].id);
        let columns = stored_columns.get(oid).into_iter().flatten();
        stored.columns.insert(relation.oid, columns.map(|(_, it)| (id(it), it.clone())).collect());
        *oid = relation.oid;
    }
}

/// The built-in relation whose name begins a text.
fn built_in<'a>(text: &str, stored: Oid, catalog: &'a Catalog) -> Option<&'a Relation> {
    let name = Parser::new(text).and_then(|mut parser| parser.any_name()).ok()?;
    let schema = name.parts.iter().rev().nth(1).and_then(|schema| catalog.find_schema(schema));
    let named = catalog.all_objects().filter_map(|object| match object {
        Object::Relation(it) if it.oid < FIRST_USER_OID && it.name == name.last() => Some(&**it),
        _ => None,
    });
    let within = named.filter(|it| schema.is_none_or(|schema| schema == it.schema));
    within.min_by_key(|it| (it.oid != stored, it.schema))
}
