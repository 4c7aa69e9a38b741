//! The functions that read the catalog or the session.

use std::time::Duration;

use freshet_database::locks::{Mode, Resource};
use freshet_expr::Host;
use freshet_sql::catalog::{Oid, Privilege};
use freshet_types::{Error, Result, SqlState, Value};

use super::View;
use super::rows::Datum;

impl Host for View {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        let int = |at: usize| arguments.get(at).and_then(Value::as_int);
        let oid = |at| int(at).unwrap_or(0) as Oid;
        let text = |at: usize| arguments[at].as_text().unwrap_or_default();
        let flag = |at: usize| arguments.get(at).and_then(Value::as_bool);
        let (catalog, last) = (self.catalog(), arguments.len().saturating_sub(1));
        let items =
            || if let Value::List(items) = &arguments[0] { items.iter() } else { [].iter() };
        let procedure = || catalog.procedure(oid(0));
        let subject = || if last == 2 { oid(0) } else { self.role };
        Ok(match name {
            "freshet_name_of" => self.shown_oid(&arguments[0], oid(1)),
            "freshet_names_of" => {
                Value::List(items().map(|it| self.shown_oid(it, oid(1))).collect())
            }
            "freshet_oid_of" => self.oid_of(&arguments[0], oid(1), flag(2) == Some(true))?,
            "freshet_oids_of" => {
                let oids = items().map(|name| self.oid_of(name, oid(1), flag(2) == Some(true)));
                Value::List(oids.collect::<Result<_>>()?)
            }
            "pg_get_functiondef" => {
                procedure().map(|it| self.function_definition(&it)).transpose()?.datum()
            }
            "pg_get_function_arguments" | "pg_get_function_identity_arguments" => {
                procedure().map(|it| self.parameter_list(&it)).datum()
            }
            "pg_get_function_result" => procedure().map(|it| self.result_type(&it)).datum(),
            "pg_function_is_visible" => procedure().map(|it| self.is_callable(&it)).datum(),
            "oidvectortypes" => {
                let types = text(0).split_whitespace().map(|oid| oid.parse().unwrap_or(0));
                self.type_list(types, ", ").datum()
            }
            "has_function_privilege" => {
                self.may_execute(subject(), oid(last - 1), text(last))?.datum()
            }
            "has_database_privilege" => {
                let exists = self.is_the_database(&arguments[last - 1])?;
                exists.then_some(self.has_database_privilege(subject(), text(last))?).datum()
            }
            "has_any_column_privilege" => {
                self.has_privilege(subject(), 'r', oid(last - 1), text(last))?.datum()
            }
            "has_column_privilege" => {
                let (role, table) = (if last == 3 { oid(0) } else { self.role }, oid(last - 2));
                let allowed = self.has_privilege(role, 'r', table, text(last))?;
                let exists = self.has_column(table, &arguments[last - 1])?;
                allowed.filter(|_| exists).datum()
            }
            "pg_database_size" => {
                let sizes = self.relations().filter_map(|it| self.size_bytes(it.oid, |_| true));
                self.is_the_database(&arguments[0])?.then(|| sizes.sum::<i64>()).datum()
            }
            "pg_relation_is_updatable" => self.writability(oid(0)).commands().datum(),
            "pg_column_is_updatable" => {
                self.writability(oid(0)).has_column(int(1).unwrap_or(0)).datum()
            }
            "pg_postmaster_start_time" => self.database.monitor.started.datum(),
            "pg_export_snapshot" => {
                let version = self.pinned.clone().unwrap_or_else(|| self.database.latest());
                self.session.export(version).datum()
            }
            "format_type" => int(0).map(|_| self.format_type(oid(0), int(1))).datum(),
            "col_description" => self.comment(oid(0), int(1).unwrap_or(0), None).datum(),
            "obj_description" => self.comment(oid(0), 0, (last == 1).then(|| text(1))).datum(),
            // Roles and databases take no comments.
            "shobj_description" => Value::Null,
            "current_setting" => match self.session.setting(&text(0).to_ascii_lowercase()) {
                Err(_) if flag(1) == Some(true) => Value::Null,
                value => value?.datum(),
            },
            "set_config" => {
                let nameless =
                    || Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "SET requires parameter name");
                let name = arguments[0].as_text().ok_or_else(nameless)?.to_ascii_lowercase();
                self.session.set(&name, arguments[1].as_text(), flag(2) == Some(true), catalog)?;
                self.session.setting(&name)?.datum()
            }
            "pg_reload_conf" => self.reload_settings()?.datum(),
            "has_table_privilege" => {
                self.has_privilege(subject(), 'r', oid(last - 1), text(last))?.datum()
            }
            "has_sequence_privilege" => {
                self.has_privilege(subject(), 's', oid(last - 1), text(last))?.datum()
            }
            "has_schema_privilege" => {
                self.has_privilege(subject(), 'n', oid(last - 1), text(last))?.datum()
            }
            "pg_has_role" => self.has_role(subject(), oid(last - 1), text(last))?.datum(),
            "acldefault" => {
                self.default_acl(text(0).chars().next().unwrap_or_default(), oid(1)).datum()
            }
            "pg_backend_pid" => self.session.id.datum(),
            "pg_cancel_backend" => self.cancel_backend(int(0).unwrap_or(0))?.datum(),
            "pg_terminate_backend" => {
                self.terminate_backend(int(0).unwrap_or(0), int(1).unwrap_or(0))?.datum()
            }
            "pg_blocking_pids" => self.blocking_pids(int(0).unwrap_or(0)).datum(),
            "pg_my_temp_schema" => self.temporary_schema().unwrap_or(0).datum(),
            "pg_is_other_temp_schema" => {
                (catalog.is_temporary(oid(0)) && self.temporary_schema() != Some(oid(0))).datum()
            }
            "pg_table_is_visible" | "pg_type_is_visible" => self.is_visible(oid(0)).datum(),
            "pg_get_userbyid" => catalog
                .role(oid(0))
                .map_or_else(|| format!("unknown (OID={})", oid(0)), |role| role.name.clone())
                .datum(),
            "pg_get_constraintdef" => {
                self.constraint_definition(oid(0), flag(1) == Some(true)).datum()
            }
            "pg_get_indexdef" => {
                self.index_definition(oid(0), oid(1) as usize, flag(2) == Some(true)).datum()
            }
            "pg_get_viewdef" => {
                catalog.get_relation(oid(0)).and_then(|view| self.view_definition(view)).datum()
            }
            "pg_get_statisticsobjdef" => self.statistics_definition(oid(0)).datum(),
            "pg_get_statisticsobjdef_columns" => self.statistics_parts(oid(0)).datum(),
            "pg_statistics_obj_is_visible" => self.are_statistics_visible(oid(0)).datum(),
            "pg_get_ruledef" => self.rule_definition(oid(0)).datum(),
            "pg_relation_size" | "pg_table_size" => self.size_bytes(oid(0), |at| at == 0).datum(),
            "pg_indexes_size" => self.size_bytes(oid(0), |at| at > 0).datum(),
            "pg_total_relation_size" => self.size_bytes(oid(0), |_| true).datum(),
            "pg_get_serial_sequence" => self.serial_sequence(oid(0), text(1))?.datum(),
            "nextval" => self.next_value(oid(0), &[Privilege::Usage, Privilege::Update])?.datum(),
            "freshet_identity" => self.next_value(oid(0), &[])?.datum(),
            "setval" => {
                self.set_value(oid(0), int(1).unwrap_or(0), flag(2) != Some(false))?.datum()
            }
            "currval" => self.current_value(oid(0))?.datum(),
            "lastval" => self.last_drawn()?.datum(),
            "pg_sequence_last_value" => self.last_value(oid(0))?.datum(),
            "pg_sleep" => {
                let seconds = arguments[0].as_float().unwrap_or(0.0).max(0.0);
                self.interrupt
                    .sleep(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))?;
                "".datum()
            }
            "pg_advisory_unlock_all" => {
                self.session.unlock_all();
                "".datum()
            }
            _ if name.contains("_advisory_") => {
                self.advisory(name, Resource::Advisory(int(0).unwrap_or(0), int(1)))?
            }
            _ => return Err(Error::unsupported(format!("the function {name}"))),
        })
    }
}

impl View {
    /// The function's name says what to do with the lock.
    fn advisory(&self, name: &str, lock: Resource) -> Result<Value> {
        let mode = if name.ends_with("_shared") { Mode::Reference } else { Mode::Exclusive };
        let is_transient = name.contains("_xact_");
        if name.contains("_unlock") {
            Ok(self.session.unlock(lock, mode).datum())
        } else if name.starts_with("pg_try_") {
            self.session.lock(lock, mode, is_transient, None).map(Datum::datum)
        } else {
            self.session.lock(lock, mode, is_transient, Some(&self.interrupt)).map(|_| "".datum())
        }
    }

    /// Of a relation's indexes at some positions. Its own is the first, and so is an index itself.
    fn size_bytes(&self, oid: Oid, counts: impl Fn(usize) -> bool) -> Option<i64> {
        let indexes = match self.catalog().get_relation(oid) {
            Some(relation) => &relation.indexes[..],
            None => std::slice::from_ref(self.find_index(oid)?.1),
        };
        let counted = indexes.iter().enumerate().filter(|(at, _)| counts(*at));
        Some(counted.map(|(_, index)| self.version.snapshot.size_bytes(index.id) as i64).sum())
    }
}
