//! The parts of `pg_catalog` that describe relations, their columns, indexes and constraints.

use freshet_expr::Expr;
use freshet_sql::catalog::{
    Attribute, Oid, Reaction, Relation, RelationIndex, RelationKind, RowExpr, Rule, WATERMARK_RULE,
};
use freshet_types::{Type, text};

use super::objects::{HEAP, HNSW, collation, is_by_value, named_collation, storage};
use super::{Introspection, Row, definitions, row, tuning};

pub fn classes(view: &Introspection) -> Vec<Row> {
    let shared = |relation: &Relation, oid: Oid, name: &str| {
        let rows = relation.indexes.first().map(|own| view.version.snapshot.estimated_rows(own.id));
        row![
            oid: oid, relname: name, relnamespace: relation.schema, relowner: relation.meta.owner,
            relispopulated: true,
            relpersistence: tuning::persistence(view, relation),
            reltuples: rows.filter(|_| relation.kind.is_stored()).map_or(-1.0, |rows| rows as f64),
        ]
    };
    let relations = view.relations().map(|relation| {
        let kind = kind_letter(relation);
        let (is_stored, constraints) = (matches!(kind, 'r' | 'm'), &relation.constraints);
        let checks =
            constraints.iter().filter(|constraint| constraint.foreign_key().is_none()).count();
        let options = Some(options(relation)).filter(|options| !options.is_empty());
        let own = row![
            relkind: kind, relam: if is_stored { HEAP } else { 0 },
            relreplident: if is_stored { tuning::replica_identity(relation) } else { 'n' },
            reltoastrelid: tuning::toast_oid(relation),
            relhasindex: relation.indexes.iter().any(|index| index.name.is_some()),
            relnatts: numbered(relation).count() as i64, relchecks: checks as i64,
            relhasrules: has_rule(relation), relhastriggers: has_triggers(view, relation),
            relacl: view.acl(relation.oid), reloptions: options,
        ];
        [shared(relation, relation.oid, &relation.name), own].concat()
    });
    let indexes = view.indexes().map(|(relation, index, name)| {
        let own = row![
            relkind: 'i', relam: if index.hnsw.is_some() { HNSW } else { index.tuning.method.oid() },
            relreplident: 'n', reloptions: tuning::options(&index.tuning.options),
            relnatts: (index.parts(relation).len() + index.included(relation).len()) as i64,
        ];
        [shared(relation, index.oid, name), own].concat()
    });
    relations.chain(indexes).chain(tuning::toast_tables(view)).collect()
}

pub fn kind_letter(relation: &Relation) -> char {
    match relation.kind {
        RelationKind::System if super::VIEWS.contains(&relation.oid) => 'v',
        RelationKind::Table | RelationKind::System => 'r',
        RelationKind::View(_) => 'v',
        RelationKind::MaterializedView(_) => 'm',
        RelationKind::Sequence(_) => 'S',
        _ => unreachable!("it is not listed"),
    }
}

/// In PostgreSQL a foreign key is a set of triggers, and clients look for none without this.
pub fn has_triggers(view: &Introspection, table: &Relation) -> bool {
    table.constraints.iter().any(|constraint| constraint.foreign_key().is_some())
        || view.catalog().references_to(table.oid).next().is_some()
}

fn has_rule(relation: &Relation) -> bool {
    relation.stored_query.is_some() || relation.timing.watermark.is_some()
}

fn options(relation: &Relation) -> Vec<String> {
    let length = |name, micros: i64| format!("{name}={} seconds", micros as f64 / 1e6);
    let mut options =
        Vec::from_iter(relation.retain_history.map(|micros| length("retain_history", micros)));
    options.extend(relation.timing.append_only.then(|| "append_only=true".to_owned()));
    options.extend(definitions::zone_of(relation).map(|zone| format!("timezone={zone}")));
    if let Some(ttl) = relation.timing.ttl {
        options.extend([
            length("ttl", ttl.micros),
            format!("ttl_column={}", relation.attributes[ttl.column].name),
        ]);
    }
    options.extend(tuning::own_options(relation));
    options
}

/// The attributes that have a number: dropped ones too.
pub fn numbered(relation: &Relation) -> impl Iterator<Item = (i16, &Attribute)> {
    (1..).zip(relation.attributes.iter().filter(|attribute| attribute.dropped || !attribute.hidden))
}

pub fn attributes(view: &Introspection) -> Vec<Row> {
    let column = |relation: Oid, number: i16, name: &str, ty: &Type| {
        row![
            attrelid: relation, attnum: number, attname: name, atttypid: ty.oid(),
            attlen: ty.size(), atttypmod: ty.modifier(),
            attndims: i16::from(ty.element().is_some()), attbyval: is_by_value(ty), attalign: 'i',
            attstorage: storage(ty), attislocal: true, attcollation: collation(ty),
            attstattarget: None::<i16>,
        ]
    };
    let mut rows = Vec::new();
    for relation in view.relations() {
        for (number, attribute) in numbered(relation) {
            if attribute.dropped {
                let name = format!("........pg.dropped.{number}........");
                let own = row![attisdropped: true, atttypid: 0];
                rows.push([own, column(relation.oid, number, &name, &attribute.ty)].concat());
                continue;
            }
            let missing = (!attribute.missing.is_null()).then(|| {
                vec![text::format(&attribute.missing, &attribute.ty, &view.settings.zone)]
            });
            let identity = attribute.identity.map_or("", |it| if it.always { "a" } else { "d" });
            let named = attribute.collation.and_then(|it| named_collation(it.name()));
            let own = row![
                attcollation: named.unwrap_or(collation(&attribute.ty)),
                attnotnull: attribute.not_null, atthasdef: default(attribute).is_some(),
                atthasmissing: missing.is_some(), attmissingval: missing, attidentity: identity,
                attgenerated: if attribute.generated.is_some() { "s" } else { "" },
            ];
            let shared = column(relation.oid, number, &attribute.name, &attribute.ty);
            rows.push([own, tuning::column(attribute), shared].concat());
        }
    }
    for (relation, index, _) in view.indexes() {
        let included = index.included(relation).into_iter();
        let included = included.map(|at| Expr::Column(at, relation.attributes[at].ty.clone()));
        let parts = index.parts(relation).into_iter().map(|(part, _)| part).chain(included);
        for (at, part) in parts.enumerate() {
            let shared = column(index.oid, at as i16 + 1, relation.label(&part), &part.ty());
            rows.push([tuning::index_column(index, at, &part.ty()), shared].concat());
        }
    }
    rows
}

pub fn default(attribute: &Attribute) -> Option<&RowExpr> {
    attribute
        .generated
        .as_ref()
        .or(attribute.default.as_ref())
        .filter(|_| attribute.identity.is_none() && !attribute.dropped)
}

/// A default has no oid of its own, so it gets one from its column's.
pub fn default_oid(table: &Relation, number: i16) -> Oid {
    (table.oid << 11) | number as Oid
}

pub fn defaults(view: &Introspection) -> Vec<Row> {
    let of = |table| {
        numbered(table).filter_map(move |(number, attribute)| {
            Some(row![
                oid: default_oid(table, number), adrelid: table.oid, adnum: number,
                adbin: view.speller().expr(default(attribute)?, table),
            ])
        })
    };
    view.relations().flat_map(of).collect()
}

/// Zero for an expression.
pub fn key_numbers(relation: &Relation, index: &RelationIndex) -> Vec<i16> {
    let number = |(part, _)| if let Expr::Column(at, _) = part { relation.number(at) } else { 0 };
    index.parts(relation).into_iter().map(number).collect()
}

pub fn indexes(view: &Introspection) -> Vec<Row> {
    fn vector<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
        items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
    }
    let describe = |(relation, index, _): (&Relation, &RelationIndex, &str)| {
        let (parts, computed) = (index.parts(relation), index.computed.as_ref());
        let keys = computed
            .iter()
            .flat_map(|computed| &computed.key)
            .filter(|(key, _)| !matches!(key.expr, Expr::Column(..)));
        let exprs: Vec<String> = keys.map(|(key, _)| view.speller().expr(key, relation)).collect();
        let options = parts
            .iter()
            .map(|(_, order)| u8::from(order.descending) + 2 * u8::from(order.nulls_first));
        let predicate = computed.and_then(|computed| computed.predicate.as_ref());
        let mut numbers = key_numbers(relation, index);
        numbers.extend(index.included(relation).into_iter().map(|at| relation.number(at)));
        let of_parts = |oid: fn(&RelationIndex, usize, &Type) -> Oid| {
            vector(parts.iter().enumerate().map(|(at, (part, _))| oid(index, at, &part.ty())))
        };
        row![
            indexrelid: index.oid, indrelid: relation.oid, indnatts: numbers.len() as i64,
            indnkeyatts: parts.len() as i64, indisunique: index.unique, indisprimary: index.primary,
            indimmediate: true, indisvalid: true, indisready: true, indislive: true,
            indisclustered: index.tuning.is_clustered,
            indisreplident: index.tuning.is_replica_identity, indkey: vector(numbers),
            indcollation: of_parts(tuning::part_collation),
            indclass: of_parts(super::operators::class_of_part), indoption: vector(options),
            indexprs: (!exprs.is_empty()).then(|| exprs.join(", ")),
            indpred: predicate.map(|it| format!("({})", view.speller().expr(it, relation))),
        ]
    };
    view.indexes().map(describe).collect()
}

/// A key has the oid of its index.
pub fn constraints(view: &Introspection) -> Vec<Row> {
    let shared = |table: &Relation, oid: Oid, name: &str| {
        row![
            oid: oid, conname: name, connamespace: table.schema, conrelid: table.oid,
            conislocal: true, confupdtype: ' ', confdeltype: ' ', confmatchtype: ' ',
        ]
    };
    let numbers = |table: &Relation, positions: &[usize]| {
        positions.iter().map(|at| table.number(*at)).collect::<Vec<_>>()
    };
    let letter = |reaction| {
        Reaction::ALL.iter().find(|(known, ..)| *known == reaction).map(|(.., letter)| *letter)
    };
    let mut rows = Vec::new();
    for (table, index, name) in view.indexes().filter(|(_, index, _)| index.constraint) {
        let own = row![
            contype: if index.primary { 'p' } else { 'u' }, convalidated: true, connoinherit: true,
            conindid: index.oid, conkey: key_numbers(table, index),
        ];
        rows.push([own, shared(table, index.oid, name)].concat());
    }
    for (table, constraint) in view
        .relations()
        .flat_map(|table| table.constraints.iter().map(move |constraint| (table, constraint)))
    {
        let own = match &constraint.rule {
            Rule::Check(check) => {
                row![contype: 'c', conbin: view.expression(check, table)]
            }
            Rule::Foreign(key) => {
                let (parent, how) = (view.catalog().relation(key.parent), key.behaviour);
                row![
                    contype: 'f', condeferrable: how.deferrable,
                    condeferred: how.initially_deferred, connoinherit: true, confrelid: parent.oid,
                    conindid: parent.key_on(&key.referenced).map(|index| index.oid),
                    confkey: numbers(parent, &key.referenced), confupdtype: letter(how.on_update),
                    confdeltype: letter(how.on_delete),
                    confmatchtype: if how.match_full { 'f' } else { 's' },
                ]
            }
        };
        let columns = row![
            convalidated: constraint.is_validated, conkey: numbers(table, &constraint.columns()),
        ];
        rows.push([own, columns, shared(table, constraint.oid, &constraint.name)].concat());
    }
    rows
}

/// The one rule of a view, or of a table with a watermark, has the relation's oid.
pub fn rules(view: &Introspection) -> Vec<Row> {
    let rule = |relation: &Relation| {
        let is_view = relation.stored_query.is_some();
        row![
            oid: relation.oid, rulename: if is_view { "_RETURN" } else { WATERMARK_RULE },
            ev_class: relation.oid, ev_type: if is_view { '1' } else { '3' }, ev_enabled: 'O',
            is_instead: is_view,
        ]
    };
    view.relations().filter(|relation| has_rule(relation)).map(rule).collect()
}

pub fn sequences(view: &Introspection) -> Vec<Row> {
    let describe = |relation: &Relation| {
        let sequence = relation.sequence()?;
        Some(row![
            seqrelid: relation.oid, seqtypid: sequence.ty.oid(), seqstart: sequence.start,
            seqincrement: sequence.increment, seqmax: sequence.max, seqmin: sequence.min,
            seqcache: sequence.cache, seqcycle: sequence.cycles,
        ])
    };
    view.relations().filter_map(describe).collect()
}
