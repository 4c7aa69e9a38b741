//! The relations and functions that describe the database. A statement that reads one of the
//! relations gets rows computed from its own catalog.

mod activity;
mod comments;
mod connectors;
mod costs;
mod definitions;
mod dependencies;
mod extended_statistics;
pub mod focus;
mod functions;
mod holdings;
mod information;
mod layouts;
mod locks;
mod models;
mod names;
mod objects;
mod omissions;
mod operators;
mod privileges;
mod procedures;
mod relations;
mod resources;
mod rows;
mod sequences;
mod settings;
mod statistics;
mod streams;
mod summaries;
mod tuning;
mod writability;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_database::built_in::DATABASE_NAME;
use freshet_database::database::Shared;
use freshet_database::interrupt::Interrupt;
use freshet_database::version::Version;
use freshet_engine::Index;
use freshet_expr::model::Task;
use freshet_sql::catalog::{
    FRESHET_SCHEMA_OID as FRESHET_OID, INFORMATION_SCHEMA, Object, Oid, Relation, RelationIndex,
    Speller,
};
use freshet_sql::{BindContext, Catalog};
use freshet_types::{Interval, Result, Type, Value, datetime};
pub(crate) use holdings::{HeldCursor, HeldStatement, Holdings, Listing};
pub(crate) use omissions::omissions;
use parking_lot::Mutex;
use rows::{Row, row};

use crate::scram;
use crate::settings::SettingValues;
use crate::state::SessionState;

/// The oids of those that are views in PostgreSQL. They are shown as views, but computed like the rest.
const VIEWS: std::ops::Range<Oid> = 12000..FRESHET_OID;

/// What each model has answered to one statement, by task and input.
type Answers = BTreeMap<(Oid, Task, String), Result<Value>>;

/// The database as one statement sees it.
pub(crate) struct Introspection {
    pub database: Arc<Shared>,
    pub version: Arc<Version>,
    /// The commit that the whole transaction reads, above `READ COMMITTED`.
    pub pinned: Option<Arc<Version>>,
    pub session: Arc<SessionState>,
    pub settings: Arc<SettingValues>,
    pub role: Oid,
    pub interrupt: Interrupt,
    /// Microseconds since 2000-01-01 UTC, like `statement_time`.
    pub transaction_time: i64,
    pub statement_time: i64,
    pub answers: Mutex<Answers>,
    /// The only relations that need be listed.
    pub focus: Option<focus::Focus>,
}

impl Introspection {
    pub fn binding<T>(
        &self,
        parameters: Option<&[Type]>,
        bind: impl FnOnce(&BindContext) -> T,
    ) -> T {
        bind(&BindContext {
            database: DATABASE_NAME,
            search_path: &self.settings.search_path,
            temporary_schema: &self.session.temporary_schema,
            role: self.role,
            make_verifier: scram::make_verifier,
            seal: &|text| self.database.connectors.vault.seal(text),
            zone: &self.settings.zone,
            style: self.settings.style,
            bodies: freshet_executor::BODIES,
            parameters,
            checks_bodies: self.settings.checks_bodies,
            allocate_oid: &|| self.database.counters.allocate_oid(),
        })
    }

    fn catalog(&self) -> &Catalog {
        &self.version.catalog
    }

    fn speller(&self) -> Speller<'_> {
        Speller { catalog: self.catalog(), search_path: &self.settings.search_path }
    }

    /// Those that PostgreSQL has a kind for.
    fn described(&self) -> impl Iterator<Item = &Object> {
        self.catalog().all_objects().filter(|object| is_described(object))
    }

    /// The same, without functions.
    fn objects(&self) -> impl Iterator<Item = &Object> {
        let catalog = self.catalog();
        let focused = self.focus.iter().flatten().filter_map(|oid| catalog.object(*oid));
        let all = self.focus.is_none().then(|| catalog.all_objects()).into_iter().flatten();
        all.chain(focused)
            .filter(|object| !matches!(object, Object::Relation(it) if !it.kind.has_rows()))
    }

    fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.objects().filter_map(|object| {
            if let Object::Relation(relation) = object { Some(&**relation) } else { None }
        })
    }

    /// Those that have a name.
    fn indexes(&self) -> impl Iterator<Item = (&Relation, &RelationIndex, &str)> {
        self.relations().flat_map(|relation| {
            relation
                .indexes
                .iter()
                .filter_map(move |index| Some((relation, index, index.name.as_deref()?)))
        })
    }
}

fn is_described(object: &Object) -> bool {
    !matches!(object, Object::Relation(it) if !it.kind.has_rows() && it.function().is_none())
}

/// Relations about kinds of object that Freshet does not have are empty.
pub fn rows(relation: &Relation, view: &Introspection, holdings: Holdings) -> Index {
    if let Some(sequence) = relation.sequence() {
        let (last, is_called) =
            *view.database.sequences.position(relation.oid, sequence, &view.version);
        return rows::encode(relation, vec![row![last_value: last, is_called: is_called]]);
    }
    let rows = match relation.name.as_str() {
        name if relation.schema == INFORMATION_SCHEMA => information::rows(name, view),
        "pg_aggregate" => procedures::aggregates(view),
        "pg_amop" => operators::members(),
        "pg_authid" => summaries::authorizations(view),
        "pg_available_extension_versions" => summaries::extension_versions(),
        "pg_available_extensions" => summaries::extensions(),
        "pg_cast" => operators::casts(),
        "pg_config" => summaries::configuration(view),
        "pg_cursors" => holdings::cursors(holdings),
        "pg_file_settings" => settings::of_system(view),
        "pg_group" => summaries::groups(view),
        "pg_indexes" => summaries::indexes(view),
        "pg_language" => procedures::languages(),
        "pg_matviews" => summaries::materialized_views(view),
        "pg_opclass" => operators::classes(),
        "pg_operator" => operators::operators(),
        "pg_opfamily" => operators::families(),
        "pg_prepared_statements" => holdings::statements(view, holdings),
        "pg_proc" => procedures::all(view),
        "pg_rules" => summaries::rules(view),
        "pg_sequences" => summaries::sequences(view),
        "pg_shadow" => summaries::users(view, true),
        "pg_shdepend" => dependencies::on_roles(view),
        "pg_tables" => summaries::tables(view),
        "pg_timezone_abbrevs" => summaries::zone_abbreviations(),
        "pg_timezone_names" => summaries::zone_names(),
        "pg_user" => summaries::users(view, false),
        "pg_views" => summaries::views(view),
        "pg_wait_events" => statistics::wait_events(),
        "pg_am" => objects::access_methods(),
        "pg_attrdef" => relations::defaults(view),
        "pg_attribute" => relations::attributes(view),
        "pg_auth_members" => objects::memberships(view),
        "pg_class" => relations::classes(view),
        "pg_collation" => objects::collations(),
        "pg_constraint" => relations::constraints(view),
        "pg_database" => objects::databases(view),
        "pg_db_role_setting" => settings::defaults(view),
        "pg_depend" => dependencies::all(view),
        "pg_description" => comments::all(view),
        "pg_enum" => objects::enum_labels(view),
        "pg_extension" => objects::extensions(),
        "pg_index" => relations::indexes(view),
        "pg_locks" => locks::locks(view),
        "pg_namespace" => objects::schemas(view),
        "pg_rewrite" => relations::rules(view),
        "pg_roles" => objects::roles(view),
        "pg_sequence" => relations::sequences(view),
        "pg_settings" => settings::all(view),
        "pg_statistic_ext" => extended_statistics::all(view),
        "pg_stat_activity" => activity::sessions(view),
        "pg_tablespace" => objects::tablespaces(),
        "pg_type" => objects::types(view),
        "layouts" => layouts::layouts(view),
        "progress" => activity::progress(view),
        "relations" => costs::relations(view),
        "stages" => costs::stages(view),
        "schema_versions" => layouts::schema_versions(view),
        "secrets" => connectors::secrets(view),
        "sinks" => connectors::sinks(view),
        "source_errors" => connectors::source_errors(view),
        "sources" => connectors::sources(view),
        "functions" => streams::functions(view),
        "memory" => resources::memory(view),
        "nodes" => resources::nodes(view),
        "persistence" => resources::persistence(view),
        "models" => streams::models(view),
        "views" => streams::views(view),
        "watermarks" => streams::watermarks(view),
        name if name.starts_with("pg_stat") => statistics::rows(name, view),
        _ => Vec::new(),
    };
    rows::encode(relation, rows)
}

/// How long something has been behind, if it is.
fn lag(since: Option<i64>) -> Interval {
    Interval::from_micros(since.map_or(0, |since| (datetime::now() - since).max(0)))
}
