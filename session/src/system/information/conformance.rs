//! What the standard asks an implementation to say of itself.

use freshet_database::built_in::DATABASE_NAME;
use freshet_sql::catalog::SYSTEM_SCHEMA;
use freshet_types::text::MAX_NAME_BYTES;

use super::super::objects::COLLATIONS;
use super::{Introspection, Row, qualified, row, yes_or_no};

/// A selection of the standard's features, without their subfeatures.
const FEATURES: [(&str, &str, bool); 25] = [
    ("E011", "Numeric data types", true),
    ("E021", "Character data types", true),
    ("E031", "Identifiers", true),
    ("E051", "Basic query specification", true),
    ("E061", "Basic predicates and search conditions", true),
    ("E071", "Basic query expressions", true),
    ("E091", "Set functions", true),
    ("E101", "Basic data manipulation", true),
    ("E141", "Basic integrity constraints", true),
    ("E151", "Transaction support", true),
    ("E171", "SQLSTATE support", true),
    ("F041", "Basic joined table", true),
    ("F201", "CAST function", true),
    ("F251", "Domain support", false),
    ("F261", "CASE expression", true),
    ("F302", "INTERSECT table operator", true),
    ("F401", "Extended joined table", true),
    ("F431", "Read-only scrollable cursors", false),
    ("T031", "BOOLEAN data type", true),
    ("T131", "Recursive query", true),
    ("T174", "Identity columns", true),
    ("T211", "Basic trigger capability", false),
    ("T271", "Savepoints", true),
    ("T281", "SELECT privilege with column granularity", false),
    ("T611", "Elementary OLAP operations", true),
];

/// The standard's parts, none of which is supported whole.
const PARTS: [(&str, &str); 11] = [
    ("1", "Framework (SQL/Framework)"),
    ("2", "Foundation (SQL/Foundation)"),
    ("3", "Call-Level Interface (SQL/CLI)"),
    ("4", "Persistent Stored Modules (SQL/PSM)"),
    ("9", "Management of External Data (SQL/MED)"),
    ("10", "Object Language Bindings (SQL/OLB)"),
    ("11", "Information and Definition Schema (SQL/Schemata)"),
    ("13", "Routines and Types Using the Java Programming Language (SQL/JRT)"),
    ("14", "XML-Related Specifications (SQL/XML)"),
    ("15", "Multi-Dimensional Arrays (SQL/MDA)"),
    ("16", "Property Graph Queries (SQL/PGQ)"),
];

const NAME_LENGTHS: [(i32, &str); 7] = [
    (30, "COLUMN NAME"),
    (31, "CURSOR NAME"),
    (32, "SCHEMA NAME"),
    (34, "CATALOG NAME"),
    (35, "TABLE NAME"),
    (107, "USER NAME"),
    (10005, "IDENTIFIER"),
];

pub fn character_sets() -> Vec<Row> {
    vec![row![
        character_set_name: "UTF8", character_repertoire: "UCS", form_of_use: "UTF8",
        default_collate_catalog: DATABASE_NAME, default_collate_schema: "pg_catalog",
        default_collate_name: "C",
    ]]
}

/// Each collation's name, beside the same `further` columns.
pub fn collations(view: &Introspection, further: Row) -> Vec<Row> {
    let describe =
        |(_, name)| [qualified!(view, "collation", SYSTEM_SCHEMA, name), further.clone()];
    COLLATIONS.map(|collation| describe(collation).concat()).into()
}

pub fn features() -> Vec<Row> {
    let describe = |(id, name, is_supported): (&str, &str, bool)| {
        row![
            feature_id: id, feature_name: name, sub_feature_id: "", sub_feature_name: "",
            is_supported: yes_or_no(is_supported), comments: "",
        ]
    };
    FEATURES.map(describe).into()
}

pub fn parts() -> Vec<Row> {
    PARTS.map(|(id, name)| row![feature_id: id, feature_name: name, is_supported: "NO"]).into()
}

pub fn sizes() -> Vec<Row> {
    let size = |id: i32, name: String, value: usize| row![sizing_id: id, sizing_name: name, supported_value: value as i64];
    let lengths =
        NAME_LENGTHS.map(|(id, what)| size(id, format!("MAXIMUM {what} LENGTH"), MAX_NAME_BYTES));
    lengths.into_iter().chain([size(101, "MAXIMUM COLUMNS IN TABLE".into(), 1600)]).collect()
}

/// The numbers are the codes that the standard's call-level interface gives each answer.
pub fn implementation(view: &Introspection) -> Vec<Row> {
    let item = |id: &str, name: &str, number: Option<i32>, text: Option<&str>| {
        row![
            implementation_info_id: id, implementation_info_name: name, integer_value: number,
            character_value: text,
        ]
    };
    vec![
        item("17", "DBMS NAME", None, Some("PostgreSQL")),
        item("18", "DBMS VERSION", None, view.settings.get("server_version").ok()),
        item("23", "CURSOR COMMIT BEHAVIOR", Some(1), None),
        item("26", "DEFAULT TRANSACTION ISOLATION", Some(2), None),
        item("28", "IDENTIFIER CASE", Some(3), None),
        item("46", "TRANSACTION CAPABLE", Some(2), None),
        item("85", "NULL COLLATION", Some(0), None),
        item("10003", "CATALOG NAME", None, Some("Y")),
        item("10004", "COLLATING SEQUENCE", None, Some("C")),
    ]
}
