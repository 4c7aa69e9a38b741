//! The functions that read the catalog or the session.

use std::time::Duration;

use freshet_expr::Host;
use freshet_sql::catalog::{
    EVERYBODY, Object, Oid, Privilege, Relation, Sequence, Speller, denied,
};
use freshet_types::{Error, Result, SqlState, SystemType, Type, Value};

use super::View;
use super::objects::comments;
use super::rows::Datum;
use crate::transaction::{Mode, Resource};

impl Host for View {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        let int = |at: usize| arguments.get(at).and_then(Value::as_int);
        let oid = |at| int(at).unwrap_or(0) as Oid;
        let text = |at: usize| arguments[at].as_text().unwrap_or_default();
        let flag = |at: usize| arguments.get(at).and_then(Value::as_bool);
        let (catalog, speller, last) =
            (self.catalog(), self.speller(), arguments.len().saturating_sub(1));
        let subject = || if last == 2 { oid(0) } else { self.role };
        Ok(match name {
            "freshet_name_of" => self
                .name_of(oid(0), oid(1))
                .unwrap_or_else(|| if oid(0) == 0 { "-".into() } else { oid(0).to_string() })
                .datum(),
            "freshet_oid_of" => {
                let ty = Type::from_oid(oid(1)).unwrap_or(Type::Oid);
                match self.binding(None, |binding| {
                    freshet_sql::find_object(text(0), &ty, catalog, binding)
                }) {
                    Err(_) if flag(2) == Some(true) => Value::Null,
                    found => found?.datum(),
                }
            }
            "format_type" => {
                let ty = |oid| {
                    self.find_type(oid)
                        .map(|ty| ty.with_modifier(int(1).map_or(-1, |modifier| modifier as i32)))
                };
                let name = |ty: Type| {
                    if ty == Type::Char(None) && int(1).is_none() {
                        "character".into()
                    } else {
                        speller.type_name(&ty)
                    }
                };
                int(0)
                    .map(|_| {
                        ty(oid(0))
                            .map_or_else(|| if oid(0) == 0 { "-" } else { "???" }.into(), name)
                    })
                    .datum()
            }
            "col_description" | "obj_description" | "shobj_description" => {
                let column = if name == "col_description" { int(1) } else { Some(0) };
                let mut all = catalog
                    .object(oid(0))
                    .into_iter()
                    .chain(catalog.objects().filter(|_| catalog.object(oid(0)).is_none()))
                    .flat_map(comments);
                let wanted = arguments.get(1).and_then(Value::as_text);
                let is_wanted =
                    |class| wanted.is_none_or(|name| catalog.relation(class).name == name);
                all.find(|(class, of, at, _)| {
                    *of == oid(0) && Some(i64::from(*at)) == column && is_wanted(*class)
                })
                .map(|(.., text)| text)
                .datum()
            }
            "current_setting" => match self.session.values().get(&text(0).to_ascii_lowercase()) {
                Err(_) if flag(1) == Some(true) => Value::Null,
                value => value?.datum(),
            },
            "set_config" => {
                let name = text(0).to_ascii_lowercase();
                self.session.set(&name, Some(text(1)), flag(2) == Some(true), catalog)?;
                self.session.values().get(&name)?.datum()
            }
            "has_table_privilege" | "has_sequence_privilege" | "has_schema_privilege" => {
                let privileges = text(last).split(',').map(|word| {
                    Privilege::named(word.trim()).ok_or_else(|| {
                        Error::new(
                            SqlState::INVALID_PARAMETER_VALUE,
                            format!("unrecognized privilege type: \"{word}\""),
                        )
                    })
                });
                let privileges: Vec<Privilege> = privileges.collect::<Result<_>>()?;
                catalog
                    .object(oid(last - 1))
                    .map(|object| {
                        privileges
                            .iter()
                            .any(|privilege| catalog.allows(subject(), object.oid(), *privilege))
                    })
                    .datum()
            }
            "pg_has_role" => catalog.acts_as(subject(), oid(last - 1)).datum(),
            "acldefault" => {
                let kind = text(0).chars().next().unwrap_or_default();
                let grantees = (kind == 'T').then_some(EVERYBODY).into_iter().chain([oid(1)]);
                grantees
                    .map(|grantee| self.acl_item(grantee, &Privilege::of_kind(kind), oid(1)))
                    .collect::<Vec<_>>()
                    .datum()
            }
            "pg_backend_pid" => self.session.id.datum(),
            "pg_cancel_backend" => self.cancel_backend(int(0).unwrap_or(0))?.datum(),
            "pg_my_temp_schema" => self.temporary_schema().unwrap_or(0).datum(),
            "pg_is_other_temp_schema" => {
                (catalog.is_temporary(oid(0)) && self.temporary_schema() != Some(oid(0))).datum()
            }
            "pg_table_is_visible" | "pg_type_is_visible" => {
                let place = self.place(oid(0)).map(|(schema, name)| {
                    Some(schema) == self.temporary_schema() || speller.is_visible(schema, name)
                });
                place.or_else(|| self.find_type(oid(0)).map(|_| true)).datum()
            }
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
            "pg_get_viewdef" => catalog
                .get_relation(oid(0))
                .and_then(|view| Some(format!(" {};", speller.view(view)?)))
                .datum(),
            "pg_get_ruledef" => {
                let rule = |view: &Relation| {
                    Some(format!(
                        "CREATE RULE \"_RETURN\" AS ON SELECT TO {} DO INSTEAD {};",
                        speller.name_in(view.schema, &view.name),
                        speller.view(view)?
                    ))
                };
                catalog.get_relation(oid(0)).and_then(|view| rule(view)).datum()
            }
            "pg_get_serial_sequence" => {
                let Some(table) = catalog.get_relation(oid(0)) else { return Ok(Value::Null) };
                let position = table.position(text(1)).ok_or_else(|| {
                    Error::new(
                        SqlState::UNDEFINED_COLUMN,
                        format!(
                            "column \"{}\" of relation \"{}\" does not exist",
                            text(1),
                            table.name
                        ),
                    )
                })?;
                let owned = self.relations().find(|other| {
                    other
                        .sequence()
                        .is_some_and(|sequence| sequence.owned_by == Some((table.oid, position)))
                });
                owned
                    .map(|sequence| {
                        Speller { search_path: &[], ..speller }
                            .name_in(sequence.schema, &sequence.name)
                    })
                    .datum()
            }
            "pg_relation_size" | "pg_table_size" | "pg_indexes_size" | "pg_total_relation_size" => {
                let indexes = catalog.get_relation(oid(0)).map(|relation| &relation.indexes[..]);
                let indexes =
                    indexes.or_else(|| Some(std::slice::from_ref(self.find_index(oid(0))?.1)));
                let counts = |at: &usize| {
                    name == "pg_total_relation_size" || (name == "pg_indexes_size") == (*at > 0)
                };
                indexes
                    .map(|all| {
                        (0..all.len())
                            .filter(counts)
                            .map(|at| self.version.snapshot.size_bytes(all[at].id) as i64)
                            .sum::<i64>()
                    })
                    .datum()
            }
            "nextval" | "freshet_identity" => {
                let needs: &[Privilege] =
                    if name == "nextval" { &[Privilege::Usage, Privilege::Update] } else { &[] };
                let (relation, sequence) = self.sequence(oid(0), needs, Some("nextval"))?;
                let value = self.database.sequences.next(relation, sequence, &self.version)?;
                self.session.note_drawn((relation.oid, sequence.counter.0), Some(value));
                value.datum()
            }
            "setval" => {
                self.set_sequence(oid(0), int(1).unwrap_or(0), flag(2) != Some(false))?.datum()
            }
            "currval" | "lastval" => {
                let relation = int(0)
                    .map(|_| self.sequence(oid(0), &[Privilege::Usage, Privilege::Select], None))
                    .transpose()?
                    .map(|(relation, _)| relation);
                let what = relation.map_or("lastval".into(), |relation| {
                    format!("currval of sequence \"{}\"", relation.name)
                });
                let undefined = || {
                    Error::new(
                        SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
                        format!("{what} is not yet defined in this session"),
                    )
                };
                self.session
                    .last_drawn(relation.map(|relation| relation.oid))
                    .ok_or_else(undefined)?
                    .datum()
            }
            "pg_sequence_last_value" => {
                let (relation, sequence) =
                    self.sequence(oid(0), &[Privilege::Usage, Privilege::Select], None)?;
                let (last, is_called) =
                    *self.database.sequences.position(relation.oid, sequence, &self.version);
                is_called.then_some(last).datum()
            }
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
                let key = Resource::Advisory(int(0).unwrap_or(0), int(1));
                let (mode, is_transient) = (
                    if name.ends_with("_shared") { Mode::Reference } else { Mode::Exclusive },
                    name.contains("_xact_"),
                );
                match (name.contains("_unlock"), name.starts_with("pg_try_")) {
                    (true, _) => self.session.unlock(key, mode).datum(),
                    (_, true) => self.session.lock(key, mode, is_transient, None)?.datum(),
                    _ => self
                        .session
                        .lock(key, mode, is_transient, Some(&self.interrupt))
                        .and(Ok(""))?
                        .datum(),
                }
            }
            _ => return Err(Error::unsupported(format!("the function {name}"))),
        })
    }
}

impl View {
    fn temporary_schema(&self) -> Option<Oid> {
        self.catalog().find_schema(&self.session.temporary_schema)
    }

    /// The schema and the name of a relation, an index or an enum.
    fn place(&self, oid: Oid) -> Option<(Oid, &str)> {
        match self.catalog().object(oid) {
            Some(object) => Some((object.schema()?, object.name())),
            None => self.find_index(oid).map(|(table, _, name)| (table.schema, name)),
        }
    }

    fn find_type(&self, oid: Oid) -> Option<Type> {
        Type::from_oid(oid).or_else(|| {
            self.catalog().objects().find_map(|object| match object {
                Object::Enum { ty, .. } if ty.oid == oid => Some(Type::Enum(ty.clone())),
                Object::Enum { ty, .. } if ty.array_oid == oid => {
                    Some(Type::array(Type::Enum(ty.clone())))
                }
                _ => None,
            })
        })
    }

    fn name_of(&self, oid: Oid, ty: Oid) -> Option<String> {
        match Type::from_oid(ty)? {
            Type::System(SystemType::RegType) => self.find_type(oid).map(|ty| {
                if ty == Type::Char(None) {
                    "character".into()
                } else {
                    self.speller().type_name(&ty)
                }
            }),
            Type::System(SystemType::RegClass) => self.place(oid).map(|(schema, name)| {
                match Some(schema) == self.temporary_schema() {
                    true => freshet_expr::quote_identifier(name).into_owned(),
                    false => self.speller().name_in(schema, name),
                }
            }),
            Type::System(SystemType::RegProc) => None,
            _ => self
                .catalog()
                .object(oid)
                .filter(|object| object.schema().is_none())
                .map(|object| self.speller().name(object)),
        }
    }

    /// Any one of the privileges will do. `writer` is the function, if it moves the sequence.
    fn sequence(
        &self,
        oid: Oid,
        needs: &[Privilege],
        writer: Option<&str>,
    ) -> Result<(&Relation, &Sequence)> {
        let found = self
            .catalog()
            .get_relation(oid)
            .and_then(|relation| Some((&**relation, relation.sequence()?)));
        let (relation, sequence) = found.ok_or_else(|| {
            Error::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("{} is not a sequence", self.catalog().describe(oid)),
            )
        })?;
        if !needs.is_empty()
            && !needs.iter().any(|privilege| self.catalog().allows(self.role, oid, *privilege))
        {
            return Err(denied(format!("permission denied for sequence {}", relation.name)));
        }
        match writer
            .filter(|_| self.settings.read_only && !self.catalog().is_temporary(relation.schema))
        {
            Some(name) => Err(Error::new(
                SqlState::READ_ONLY_SQL_TRANSACTION,
                format!("cannot execute {name}() in a read-only transaction"),
            )),
            None => Ok((relation, sequence)),
        }
    }

    fn set_sequence(&self, oid: Oid, value: i64, is_called: bool) -> Result<i64> {
        let (relation, sequence) = self.sequence(oid, &[Privilege::Update], Some("setval"))?;
        if !(sequence.min..=sequence.max).contains(&value) {
            let message = format!(
                "setval: value {value} is out of bounds for sequence \"{}\" ({}..{})",
                relation.name, sequence.min, sequence.max
            );
            return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
        }
        *self.database.sequences.position(oid, sequence, &self.version) = (value, is_called);
        self.session.note_drawn((oid, sequence.counter.0), is_called.then_some(value));
        Ok(value)
    }
}
