//! `pg_settings`, and the stored defaults of settings.

use freshet_sql::catalog::{Role, Scope, denied};
use freshet_types::Result;

use super::objects::DATABASE;
use super::tuning::options;
use super::{Introspection, Row, row};
use crate::settings::Listed as ListedSetting;

pub fn all(view: &Introspection) -> Vec<Row> {
    let describe = |setting: ListedSetting| {
        let quantity = setting.quantity;
        row![
            name: setting.name, setting: setting.value, short_desc: setting.description,
            unit: quantity.map(|it| it.unit.name).filter(|unit| !unit.is_empty()),
            context: setting.context, vartype: setting.type_name, source: setting.source,
            min_val: quantity.map(|it| it.print_bare(it.min)),
            max_val: quantity.map(|it| it.print_bare(it.max)),
            enumvals: setting.words.map(<[&str]>::to_vec), boot_val: setting.boot_value,
            reset_val: setting.reset_value,
        ]
    };
    view.session.list_settings().into_iter().map(describe).collect()
}

/// `pg_db_role_setting`.
pub fn defaults(view: &Introspection) -> Vec<Row> {
    let (catalog, mut rows) = (view.catalog(), Vec::new());
    for holder in catalog.objects().filter_map(|object| catalog.role(object.oid())) {
        for (scope, assignments) in &holder.defaults {
            let (database, role) = match scope {
                Scope::System => continue,
                Scope::AllRoles => (0, 0),
                Scope::Database => (DATABASE, 0),
                Scope::Role => (0, holder.oid),
                Scope::RoleInDatabase => (DATABASE, holder.oid),
            };
            rows.push(row![setdatabase: database, setrole: role, setconfig: options(assignments)]);
        }
    }
    rows
}

/// `pg_file_settings`: what `ALTER SYSTEM` has stored. Only a superuser sees it.
pub fn of_system(view: &Introspection) -> Vec<Row> {
    if !view.catalog().is_superuser(view.role) {
        return Vec::new();
    }
    let describe = |(number, (name, value)): (i32, &(String, String))| row![seqno: number, name: &**name, setting: &**value, applied: true];
    (1..).zip(view.catalog().defaults(Scope::System, view.role)).map(describe).collect()
}

/// For `rolconfig`.
pub fn of_role(role: &Role) -> Option<Vec<String>> {
    options(role.defaults.get(&Scope::Role)?)
}

impl Introspection {
    /// `pg_reload_conf()`.
    pub(super) fn reload_settings(&self) -> Result<bool> {
        if !self.catalog().is_superuser(self.role) {
            return Err(denied("permission denied for function pg_reload_conf"));
        }
        self.session.peers.system_defaults.reload(&self.database.latest().catalog);
        Ok(true)
    }
}
