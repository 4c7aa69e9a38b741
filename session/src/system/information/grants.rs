//! Roles and privileges. A role sees the grants that it made or received. The `*_privileges` views
//! also have those to `PUBLIC`, and the `role_*_grants` views do not.

use freshet_sql::catalog::{
    EVERYBODY, FIRST_ROLE, FIRST_USER_OID, Oid, Privilege, Relation, SYSTEM_SCHEMA,
};

use super::super::objects::{COLLATIONS, each_role};
use super::tables::columns_of;
use super::{Introspection, Row, qualified, row, yes_or_no};

const ON_COLUMNS: [Privilege; 4] =
    [Privilege::Insert, Privilege::Select, Privilege::Update, Privilege::References];

impl Introspection {
    /// `None` if the role may not see the grant. Every grant is the owner's.
    fn grant(&self, owner: Oid, grantee: Oid, privilege: &str, with_public: bool) -> Option<Row> {
        let catalog = self.catalog();
        let is_public = grantee == EVERYBODY;
        let is_shown = catalog.acts_as(self.role, owner)
            || if is_public { with_public } else { catalog.acts_as(self.role, grantee) };
        is_shown.then(|| {
            row![
                grantor: self.object_name(owner), privilege_type: privilege.to_uppercase(),
                grantee: if is_public { Some("PUBLIC") } else { self.object_name(grantee) },
                is_grantable: yes_or_no(!is_public && catalog.acts_as(grantee, owner)),
            ]
        })
    }

    /// The grants of some privileges on a relation that the role may see.
    fn grants_on(
        &self,
        relation: &Relation,
        counts: impl Fn(Privilege) -> bool,
        with_public: bool,
    ) -> Vec<(Privilege, Row)> {
        let owner = relation.meta.owner;
        let mut grants = self.grants(relation.oid);
        if relation.oid < FIRST_USER_OID {
            let readers = [owner, EVERYBODY].into_iter();
            let readers =
                readers.filter(|it| self.catalog().allows(*it, relation.oid, Privilege::Select));
            grants = readers.map(|reader| (reader, [Privilege::Select].into())).collect();
        }
        let mut rows = Vec::new();
        for (grantee, held) in grants {
            for (privilege, word, _) in Privilege::ALL {
                if held.contains(&privilege) && counts(privilege) {
                    let grant = self.grant(owner, grantee, word, with_public);
                    rows.extend(grant.map(|grant| (privilege, grant)));
                }
            }
        }
        rows
    }
}

pub fn enabled_roles(view: &Introspection) -> Vec<Row> {
    let enabled = each_role(view).filter(|role| view.catalog().acts_as(view.role, role.oid));
    enabled.map(|role| row![role_name: &*role.name]).collect()
}

pub fn applicable_roles(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for member in each_role(view).filter(|role| view.catalog().acts_as(view.role, role.oid)) {
        rows.extend(member.member_of.iter().map(|role| {
            row![grantee: &*member.name, role_name: view.object_name(*role), is_grantable: "NO"]
        }));
    }
    rows
}

pub fn on_tables(view: &Introspection, with_public: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in view.all_tables() {
        for (privilege, grant) in view.grants_on(table, |it| it != Privilege::Maintain, with_public)
        {
            let own = row![with_hierarchy: yes_or_no(privilege == Privilege::Select)];
            rows.push([grant, view.table_name(table), own].concat());
        }
    }
    rows
}

/// A privilege on a table is one on each of its columns.
pub fn on_columns(view: &Introspection, with_public: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in view.all_tables() {
        for (_, grant) in view.grants_on(table, |it| ON_COLUMNS.contains(&it), with_public) {
            rows.extend(columns_of(table).map(|(_, attribute)| {
                [grant.clone(), view.table_name(table), row![column_name: &*attribute.name]]
                    .concat()
            }));
        }
    }
    rows
}

pub fn on_routines(view: &Introspection, with_public: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for routine in view.catalog().procedures() {
        let owner = view.owner_of(&routine);
        for grantee in [EVERYBODY, owner] {
            let name = view.routine_name(routine.schema, &routine.name, routine.oid);
            let grant = view.grant(owner, grantee, "execute", with_public);
            rows.extend(grant.map(|grant| [grant, name].concat()));
        }
    }
    rows
}

/// `USAGE` of collations and sequences.
pub fn of_usage(view: &Introspection, with_public: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for (_, name) in COLLATIONS {
        let object = qualified!(view, "object", SYSTEM_SCHEMA, name);
        let grant = view.grant(FIRST_ROLE, EVERYBODY, "usage", with_public);
        rows.extend(grant.map(|grant| [grant, object, row![object_type: "COLLATION"]].concat()));
    }
    for sequence in view.relations().filter(|it| it.sequence().is_some() && !view.is_identity(it)) {
        for (_, grant) in view.grants_on(sequence, |it| it == Privilege::Usage, with_public) {
            let object = qualified!(view, "object", sequence.schema, &sequence.name);
            rows.push([grant, object, row![object_type: "SEQUENCE"]].concat());
        }
    }
    rows
}
