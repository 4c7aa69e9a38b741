//! Reads format 1, by turning its documents into today's. Nothing else knows that format.
//!
//! Format 1 kept bound trees in the catalog and had no stamp, so what this gives is then
//! [refilled](super::refill). Its runs, log records and other documents are as they are today.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_engine::IndexId;
use freshet_sql::catalog::{
    Accepted, Attribute, Catalog, DOCUMENT_PREFIX, Link, LinkOption, Meta, Named, Object, Oid,
    Promises, Relation, RelationIndex, RelationKind, Role, Schema, Sql, Upkeep,
};
use freshet_storage::{Checkpoint, Record, Recovered, RunBuilder};
use freshet_types::{Result, TimeZone, Type, Value, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::secrets::{KEY_FILE, Vault, group_name};
use crate::version::documents::{self, Documents, Edit, PLAN, unreadable};
use crate::version::rejections::Rejection;

/// A remote copy or a backup carried the key to its secrets, as one more document.
pub(crate) fn take_key(checkpoint: &mut Checkpoint, vault: &Vault) -> Result<()> {
    checkpoint.documents.remove(KEY_FILE).map_or(Ok(()), |key| vault.import(&key))
}

/// Whether a source that does not name its upstream follows this one. Its group was named by the
/// upstream and the secrets' key, so this is `None` if that key is not at hand.
pub(crate) fn follows(
    source: &Relation,
    upstream: &str,
    vault: &Vault,
    catalog: &Catalog,
) -> Result<Option<bool>> {
    let Some(group) = source.link.as_ref().and_then(|link| link.identity.as_ref()) else {
        return Ok(Some(false));
    };
    if vault.keys.all()?.iter().any(|key| group_name(key.sign(upstream)) == *group) {
        return Ok(Some(true));
    }
    Ok(vault.options(source, catalog).is_ok().then_some(false))
}

pub(crate) fn migrate(Recovered { checkpoint, tail }: &mut Recovered) -> Result<()> {
    move_rejections(checkpoint, tail)?;
    let mut migration = Migration::default();
    let mut edits: Vec<Edit> = std::mem::take(&mut checkpoint.documents)
        .into_iter()
        .map(|(name, json)| (name, Some(json)))
        .collect();
    let is_new = edits.is_empty();
    migration.convert(&mut edits)?;
    checkpoint.documents.extend(edits.into_iter().filter_map(|(name, json)| Some((name, json?))));
    // Before its first checkpoint, a database did not store what it began with.
    let initial = Documents::initial();
    for (name, json) in initial.iter() {
        if name == documents::FORMAT || is_new && name != documents::SEMANTICS {
            checkpoint.documents.insert(name.clone(), json.clone());
        }
    }
    tail.iter_mut().try_for_each(|record| migration.convert(&mut record.documents))
}

/// A record that a source had skipped was the document `link/OID/error/ORIGIN/NUMBER`. Those that
/// the last commit left become rows of that commit.
fn move_rejections(checkpoint: &mut Checkpoint, tail: &mut [Record]) -> Result<()> {
    let parts = |name: &str| {
        let ["link", oid, "error", origin, number] = name.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let origin = text::parse(&format!("\\x{origin}"), &Type::Bytea, &TimeZone::utc()).ok()?;
        Some((oid.parse::<Oid>().ok()?, origin.as_bytes()?.to_vec(), number.parse::<u64>().ok()?))
    };
    let mut left = BTreeMap::new();
    checkpoint.documents.retain(|name, json| {
        let Some(parts) = parts(name) else { return true };
        left.insert(parts, Some(json.clone()));
        false
    });
    for record in tail.iter_mut() {
        record.documents.retain(|(name, json)| {
            let Some(parts) = parts(name) else { return true };
            left.insert(parts, json.clone());
            false
        });
    }

    let mut runs = BTreeMap::<Oid, RunBuilder>::new();
    for ((source, origin, number), json) in left {
        let Some(json) = json else { continue };
        let rejection: Rejection = serde_json::from_slice(&json)
            .map_err(|_| unreadable(&format!("link/{source}/error")))?;
        runs.entry(source).or_default().push(&origin, &rejection.row(number), 1);
    }
    for (source, run) in runs {
        let (id, run) = (IndexId::rejections(source).0, Arc::new(run.finish()));
        match tail.last_mut() {
            Some(last) => last.changes.push((id, run)),
            None => checkpoint.indexes.push((id, vec![run])),
        }
    }
    Ok(())
}

/// What the documents have said so far.
#[derive(Default)]
struct Migration {
    plans: BTreeMap<IndexId, Arc<[u8]>>,
    /// The relation of each index that is a relation's own.
    relations: BTreeMap<IndexId, Oid>,
    /// The tables that have a ttl, or were altered and so may have had one.
    expiring: BTreeSet<Oid>,
    dependencies: BTreeMap<Oid, BTreeSet<Oid>>,
    functions: Bodies,
}

/// The bodies of the functions in SQL.
type Bodies = BTreeMap<Oid, Sql>;

impl Migration {
    fn convert(&mut self, edits: &mut [Edit]) -> Result<()> {
        self.plans.extend(documents::by_index(edits, PLAN)?);
        for (view, successor) in documents::swaps(edits)? {
            self.plans.extend(self.plans.get(&successor).cloned().map(|plan| (view, plan)));
        }
        convert_postgres_positions(edits)?;
        let mut parsed = Vec::new();
        for (name, document) in edits {
            if let Some(document) = document.as_mut().filter(|_| name.starts_with(DOCUMENT_PREFIX))
            {
                let json = parse(document).ok_or_else(|| unreadable(name))?;
                self.functions.extend(function_body(&json["Relation"]));
                parsed.push((name, document, json));
            }
        }
        let mut objects = Vec::new();
        for (name, document, json) in parsed {
            let object = convert_object(json, &self.functions).ok_or_else(|| unreadable(name))?;
            self.note(&object);
            objects.push((document, object));
        }
        for (document, mut object) in objects {
            if let Object::Relation(view) = &mut object
                && matches!(view.kind, RelationKind::MaterializedView(_))
            {
                let view = Arc::make_mut(view);
                view.upkeep.keeps_windows = view.upkeep.emits_on_close && self.may_expire(view.oid);
                view.upkeep.accepted = self.accepted(view.indexes[0].id);
            }
            *document = serde_json::to_vec(&object).expect("only string keys").into();
        }
        Ok(())
    }

    fn note(&mut self, object: &Object) {
        let Object::Relation(relation) = object else { return };
        self.relations.extend(relation.indexes.first().map(|own| (own.id, relation.oid)));
        self.dependencies.insert(relation.oid, relation.dependencies.clone());
        let was_altered = relation.kind == RelationKind::Table && relation.schema_version > 1;
        if relation.timing.ttl.is_some() || was_altered {
            self.expiring.insert(relation.oid);
        }
    }

    fn may_expire(&self, view: Oid) -> bool {
        let (mut seen, mut open) = (BTreeSet::new(), vec![view]);
        while let Some(oid) = open.pop() {
            if seen.insert(oid) {
                open.extend(self.dependencies.get(&oid).into_iter().flatten());
            }
        }
        !seen.is_disjoint(&self.expiring)
    }

    /// Only the plans said where `deduplicate` keeps its rows.
    fn accepted(&self, view: IndexId) -> Vec<Accepted> {
        let describe = |(index, plan): (IndexId, Option<Json>)| {
            let reduce = &plan?["operator"]["Reduce"];
            let call = &reduce["calls"][0];
            call["reducer"]["retraction"].get("Ignore")?;
            let below = self.below(index).into_iter();
            Some(Accepted {
                index,
                keys: from_json(&reduce["keys"])?,
                record: from_json(&call["ty"])?,
                reads: below.filter_map(|(id, _)| self.relations.get(&id).copied()).collect(),
            })
        };
        self.below(view).into_iter().filter_map(describe).collect()
    }

    /// A stage and all that it reads, inputs first, down to relations. Only stages have plans.
    fn below(&self, root: IndexId) -> Vec<(IndexId, Option<Json>)> {
        let mut found = Vec::new();
        self.descend(root, true, &mut BTreeSet::new(), &mut found);
        found
    }

    fn descend(
        &self,
        id: IndexId,
        is_root: bool,
        seen: &mut BTreeSet<IndexId>,
        found: &mut Vec<(IndexId, Option<Json>)>,
    ) {
        if !seen.insert(id) {
            return;
        }
        let plan = self.plans.get(&id).filter(|_| is_root || !id.is_relation());
        let plan = plan.and_then(|json| parse(json));
        for input in plan.iter().flat_map(|plan| members(plan, "index")).filter_map(from_json) {
            self.descend(input, false, seen, found);
        }
        found.push((id, plan));
    }
}

fn function_body(relation: &Json) -> Option<(Oid, Sql)> {
    relation["kind"].get("Function")?;
    from_json(&relation["oid"]).zip(from_json(&relation["source"]["sql"]))
}

fn convert_object(mut object: Json, functions: &Bodies) -> Option<Object> {
    if let Some(relation) = object.get_mut("Relation") {
        convert_relation(relation, functions)?;
    } else if let Some(role) = object.get_mut("Role") {
        add_missing(role, &Role::default());
    } else if let Some(schema) = object.get_mut("Schema") {
        add_missing(schema, &Schema::new(0, ""));
    } else if let Some(ty) = object.get_mut("Enum") {
        add_missing(&mut ty["meta"], &Meta::default());
    }
    from_json(&object)
}

fn convert_relation(relation: &mut Json, functions: &Bodies) -> Option<()> {
    let mut is_ordered = false;
    for kind in ["View", "MaterializedView"] {
        if let Some(query) = relation["kind"].get(kind) {
            is_ordered = kind == "MaterializedView" && !query["order"].as_array()?.is_empty();
            relation["kind"] = json!(kind);
        }
    }
    relation["stored_query"] = relation["source"].take();
    convert_row_exprs(relation, functions);
    // A DSN without `sslmode` had libpq's default.
    if relation["link"]["connector"] == "postgres" {
        relation["link"]["options"]["sslmode"] = json!({"Plain": "prefer"});
    }
    if let Some(function) = relation["kind"].get_mut("Function") {
        function["promises"] = json!(Promises::default());
    }
    // Every source skipped the records that it could not read.
    let skips_errors = relation["kind"] == "Table";
    add_missing(&mut relation["link"], &Link { skips_errors, ..Link::default() });
    keep_s3_anonymous(&mut relation["link"]);
    if skips_errors && relation["link"]["connector"] == "kafka" {
        // Debezium's decimals that came without a schema were read at the declared scale.
        relation["link"]["options"]["decimal_handling"] =
            json!(LinkOption::Plain("precise".into()));
    }
    add_missing(relation, &Relation::new(0, 0, "", RelationKind::Table));
    add_missing(&mut relation["upkeep"], &Upkeep::default());
    relation["upkeep"]["is_ordered"] = json!(is_ordered);
    for attribute in relation["attributes"].as_array_mut()? {
        add_missing(attribute, &Attribute::new(0, "", Type::Bool));
    }
    for index in relation["indexes"].as_array_mut()? {
        add_missing(index, &RelationIndex::new(0, Vec::new()));
    }
    Some(())
}

/// An S3 source without keys took none from the environment.
fn keep_s3_anonymous(link: &mut Json) {
    if link["connector"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("s3"))
        && link["options"].get("access_key").is_none()
    {
        link["options"]["anonymous"] = json!({"Plain": "true"});
    }
}

/// A PostgreSQL source's position had an outline of its table, and no fingerprint beside it.
fn convert_postgres_positions(edits: &mut [Edit]) -> Result<()> {
    for (name, document) in edits {
        if let (["link", _, "at", "lsn"], Some(document)) =
            (&name.split('/').collect::<Vec<_>>()[..], document)
        {
            let outline = parse(document).ok_or_else(|| unreadable(name))?;
            let position =
                json!({"lsn": outline["lsn"], "has_duplicates": false, "outline": outline});
            *document = position.to_string().into_bytes().into();
        }
    }
    Ok(())
}

/// Gives an object the fields that it lacks, at any depth, with the values that a new one has.
fn add_missing(object: &mut Json, new: &impl Serialize) {
    let (Json::Object(fields), Ok(Json::Object(new))) = (object, serde_json::to_value(new)) else {
        return;
    };
    for (name, value) in new {
        match fields.get_mut(&name) {
            Some(present) => add_missing(present, &value),
            None => _ = fields.insert(name, value),
        }
    }
}

/// Replaces the bound tree of each default, check and index expression by a time zone.
fn convert_row_exprs(json: &mut Json, functions: &Bodies) {
    match json {
        Json::Object(fields) if fields.contains_key("sql") && fields.contains_key("expr") => {
            let tree = fields.remove("expr").unwrap_or_default();
            let Some(mut sql) = from_json::<Sql>(&fields["sql"]) else { return };
            convert_stars(&mut sql);
            convert_field_stars(&mut sql, &tree);
            let bodies = called_bodies(&sql, functions);
            // A body that is a query was a text, with the plan and the zone.
            let mut queries = members(&tree, "plan").filter_map(Json::as_str);
            let of_query = queries.find_map(|query| from_json(&parse(query.as_bytes())?[1]));
            let is_in_bodies =
                of_query.is_some() || !bodies.is_empty() && !instants(&tree).is_empty();
            let zone = of_query.unwrap_or_else(|| zone_of(&tree, &format!("{}{bodies}", sql.text)));
            if is_in_bodies {
                sql = sql.in_time_zone(&zone);
            }
            fields.extend([("sql".into(), json!(sql)), ("zone".into(), json!(zone))]);
        }
        Json::Object(fields) => fields.values_mut().for_each(|it| convert_row_exprs(it, functions)),
        Json::Array(items) => items.iter_mut().for_each(|it| convert_row_exprs(it, functions)),
        _ => {}
    }
}

/// The texts of all the functions that some SQL calls, however indirectly.
fn called_bodies(sql: &Sql, functions: &Bodies) -> String {
    let (mut text, mut seen, mut open) = (String::new(), BTreeSet::new(), vec![sql]);
    while let Some(caller) = open.pop() {
        for body in
            caller.objects().filter(|oid| seen.insert(*oid)).filter_map(|oid| functions.get(&oid))
        {
            text += &format!(" {}", body.text);
            open.push(body);
        }
    }
    text
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_$\"".contains(character)
}

/// Of the columns that `table.*` stood for, only the last was noted.
fn convert_stars(sql: &mut Sql) {
    for (at, named) in &mut sql.names {
        let before_star = sql.text[*at..].split_once('*').map(|(before, _)| before.trim_end());
        let table = before_star.and_then(|before| before.strip_suffix('.'));
        if let Named::Column(last) = *named
            && table.is_some_and(|table| table.chars().all(is_in_name))
        {
            *named = Named::Columns(0, last);
        }
    }
}

/// For `(table).*` nothing was noted, but the tree reads all the columns that it stood for.
fn convert_field_stars(sql: &mut Sql, tree: &Json) {
    let Some(last) = last_column(tree) else { return };
    for (open, _) in sql.text.match_indices('(') {
        let name = sql.text[open + 1..].trim_start();
        let rest = match name.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map_or("", |(_, rest)| rest),
            None => name.trim_start_matches(is_in_name),
        };
        let after: String = rest.chars().filter(|it| !it.is_whitespace()).take(5).collect();
        if rest.len() < name.len() && (after.starts_with(").*") || after == ".*).*") {
            sql.names.insert(sql.text.len() - name.len(), Named::Columns(0, last));
        }
    }
}

/// The columns within a function's body or an `ANY`'s test are not the table's.
fn last_column(tree: &Json) -> Option<usize> {
    match tree {
        Json::Object(fields) if fields.contains_key("Column") => from_json(&fields["Column"][0]),
        Json::Object(fields) => {
            let own =
                fields.iter().filter(|(name, _)| !["routine", "test"].contains(&name.as_str()));
            own.filter_map(|(_, field)| last_column(field)).max()
        }
        Json::Array(items) => items.iter().filter_map(last_column).max(),
        _ => None,
    }
}

/// The literals of a tree that are or hold a `timestamptz`.
fn instants(tree: &Json) -> Vec<(Value, Type)> {
    let is_zoned = |(_, ty): &(Value, Type)| ty.contains(&|ty| matches!(ty, Type::TimestampTz(_)));
    members(tree, "Literal").filter_map(from_json).filter(is_zoned).collect()
}

/// The zone in which an expression was written was not stored. This finds one in which its strings
/// mean the instants that its tree has.
fn zone_of(tree: &Json, sql: &str) -> TimeZone {
    let literals = instants(tree);
    // Each instant, with the strings that could be it. A `timestamp` that was cast has none.
    let written = literals.iter().map(|(value, ty)| {
        let strings =
            sql.split(['\'', '$']).filter(|it| text::parse(it, ty, &TimeZone::utc()).is_ok());
        (value, ty, strings.collect::<Vec<_>>())
    });
    let written: Vec<_> = written.filter(|(.., strings)| !strings.is_empty()).collect();
    let unexplained = |zone: &TimeZone| {
        let is_explained = |(value, ty, strings): &&(&Value, &Type, Vec<&str>)| {
            strings.iter().any(|it| text::parse(it, ty, zone).is_ok_and(|read| read == **value))
        };
        written.len() - written.iter().filter(is_explained).count()
    };
    if unexplained(&TimeZone::utc()) == 0 {
        return TimeZone::utc();
    }
    let quarter_hours = (-64..=64).filter_map(|quarters| TimeZone::fixed(quarters * 900));
    let zones = [TimeZone::utc()].into_iter().chain(quarter_hours).chain(TimeZone::all_named());
    zones.min_by_key(unexplained).unwrap_or_default()
}

/// The values of all members with a name, at any depth, in order.
fn members<'a>(json: &'a Json, name: &'a str) -> impl Iterator<Item = &'a Json> {
    let mut open = vec![json];
    let all = std::iter::from_fn(move || {
        let next = open.pop()?;
        match next {
            Json::Object(fields) => open.extend(fields.values().rev()),
            Json::Array(items) => open.extend(items.iter().rev()),
            _ => {}
        }
        Some(next)
    });
    all.filter_map(move |json| json.get(name))
}

/// Trees nest as deeply as the sessions that made them allowed.
fn parse(document: &[u8]) -> Option<Json> {
    let mut reader = serde_json::Deserializer::from_slice(document);
    reader.disable_recursion_limit();
    Json::deserialize(&mut reader).ok()
}

fn from_json<T: DeserializeOwned>(json: &Json) -> Option<T> {
    T::deserialize(json).ok()
}
