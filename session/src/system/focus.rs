//! Finds the relations that a statement asks a catalog about, so that only their rows are computed.
//!
//! ```sql
//! SELECT attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relname = 'orders'
//! ```
//!
//! The filter leaves `pg_class` the relations of that name, and the join passes them on to `pg_attribute`.
//! Filter and join still run, so a focus may hold more than is needed.

use std::collections::{BTreeMap, BTreeSet};

use freshet_executor::same_key_column;
use freshet_expr::{Comparison, Context, Expr};
use freshet_sql::catalog::{FIRST_STAND_IN, FIRST_USER_OID, Oid, Relation};
use freshet_sql::plan::{Column, ColumnId, JoinKind, columns_of};
use freshet_sql::{Catalog, Plan, Query};
use freshet_types::{Type, Value};
use recursive::recursive;

/// The oids of some relations.
pub type Focus = BTreeSet<Oid>;

/// For some columns, the relations which their values name, or whose indexes they name.
type Bounds = BTreeMap<ColumnId, Focus>;

/// The catalogs whose rows are each about one relation, with the columns that name it or its index.
const KEYS: &[(&str, &[&str])] = &[
    ("columns", &["table_name"]),
    ("pg_attrdef", &["adrelid"]),
    ("pg_attribute", &["attrelid"]),
    ("pg_class", &["oid", "relname"]),
    ("pg_constraint", &["conrelid"]),
    ("pg_index", &["indrelid", "indexrelid"]),
    ("pg_indexes", &["tablename", "indexname"]),
    ("pg_tables", &["tablename"]),
    ("tables", &["table_name"]),
];

/// `None` if the queries may need all of the catalog's rows.
pub fn of<'a>(
    wanted: &Relation,
    queries: impl Iterator<Item = &'a Query>,
    catalog: &Catalog,
    context: &Context,
) -> Option<Focus> {
    keys_of(wanted)?;
    let (search, mut found) = (Search { catalog, context }, Vec::new());
    for query in queries {
        let shared = query.plan.all_operators().filter_map(|plan| match plan {
            Plan::Shared { plan, .. } => Some(&**plan),
            _ => None,
        });
        for plan in shared.chain([&query.plan]) {
            search.collect(plan, Bounds::new(), wanted.oid, &mut found);
        }
    }
    found.into_iter().reduce(|one, other| Some(&one? | &other?))?
}

fn keys_of(relation: &Relation) -> Option<&'static [&'static str]> {
    let (_, keys) = KEYS.iter().find(|(name, _)| *name == relation.name)?;
    (relation.oid < FIRST_USER_OID).then_some(keys)
}

/// The two sides of each equality in a condition.
fn equalities(condition: &Expr) -> impl Iterator<Item = (&Expr, &Expr)> {
    let sides = condition.conjuncts().into_iter().filter_map(|conjunct| match conjunct {
        Expr::Compare(Comparison::Eq, left, right) => {
            Some([(&**left, &**right), (&**right, &**left)])
        }
        _ => None,
    });
    sides.flatten()
}

/// Adds the columns that a condition equates with bounded ones.
fn spread(condition: &Expr, bounds: &mut Bounds) {
    for (one, other) in equalities(condition) {
        if let Some((one, other)) = same_key_column(one).zip(same_key_column(other))
            && let Some(focus) = bounds.get(&one).cloned()
        {
            bounds.entry(other).or_insert(focus);
        }
    }
}

struct Search<'a> {
    catalog: &'a Catalog,
    context: &'a Context<'a>,
}

impl Search<'_> {
    /// Adds the focus of each scan of the catalog `wanted`, whose readers keep only rows within `given`.
    #[recursive]
    fn collect(&self, plan: &Plan, mut given: Bounds, wanted: Oid, found: &mut Vec<Option<Focus>>) {
        match plan {
            Plan::Scan { relation, .. } if *relation == wanted => {
                found.push(self.keys(plan).iter().find_map(|key| given.remove(&key.id)));
            }
            Plan::Filter { predicate, .. } => given.append(&mut self.constants(predicate)),
            Plan::Project { .. } => {}
            Plan::Join { kind: JoinKind::Full, .. } => given.clear(),
            Plan::Join { kind, left, right, condition } => {
                let mut both = given.clone();
                both.extend(self.bounds(left).into_iter().chain(self.bounds(right)));
                spread(condition, &mut both);
                let drops_left = matches!(kind, JoinKind::Inner | JoinKind::Semi);
                self.collect(left, if drops_left { both.clone() } else { given }, wanted, found);
                return self.collect(right, both, wanted, found);
            }
            _ => given.clear(),
        }
        for input in plan.inputs() {
            self.collect(input, given.clone(), wanted, found);
        }
    }

    /// What holds of the plan's own rows.
    #[recursive]
    fn bounds(&self, plan: &Plan) -> Bounds {
        match plan {
            Plan::Filter { input, predicate } => {
                let (mut bounds, keys) = (self.constants(predicate), self.keys(input));
                if let Some(focus) = keys.iter().find_map(|key| bounds.get(&key.id)).cloned() {
                    // Relations outside the focus may have the same names.
                    let oids = keys.into_iter().filter(|key| key.ty == Type::Oid);
                    bounds.extend(oids.map(|key| (key.id, focus.clone())));
                }
                bounds.append(&mut self.bounds(input));
                bounds
            }
            Plan::Project { input, .. } => self.bounds(input),
            Plan::Join { kind, left, right, condition } => {
                let mut bounds = self.bounds(left);
                bounds.append(&mut self.bounds(right));
                if *kind == JoinKind::Inner {
                    spread(condition, &mut bounds);
                }
                bounds
            }
            _ => Bounds::new(),
        }
    }

    /// The columns of a scan that name the relation which a row is about.
    fn keys<'p>(&self, plan: &'p Plan) -> Vec<&'p Column> {
        let Plan::Scan { relation, columns } = plan else { return Vec::new() };
        let relation = self.catalog.relation(*relation);
        let is_key = |id: u32| {
            let attribute = relation.attributes.iter().find(|attribute| attribute.id == id);
            attribute.zip(keys_of(relation)).is_some_and(|(it, keys)| keys.contains(&&*it.name))
        };
        columns.iter().filter(|(id, _)| is_key(*id)).map(|(_, column)| column).collect()
    }

    /// The columns that a filter compares with constants.
    fn constants(&self, predicate: &Expr) -> Bounds {
        let lists = predicate.conjuncts().into_iter().filter_map(|conjunct| match conjunct {
            Expr::InList(operand, list) => Some((&**operand, &list[..])),
            _ => None,
        });
        let single =
            equalities(predicate).map(|(column, value)| (column, std::slice::from_ref(value)));
        let bound = |(column, values): (&Expr, &[Expr])| {
            let named = values.iter().map(|value| self.named(value)).collect::<Option<Vec<_>>>()?;
            Some((same_key_column(column)?, named.into_iter().flatten().collect()))
        };
        single.chain(lists).filter_map(bound).collect()
    }

    /// The relations that a constant may name. `None` if it is no constant, or may name a TOAST table.
    fn named(&self, value: &Expr) -> Option<Vec<Oid>> {
        if value.is_volatile() || !columns_of([value]).is_empty() {
            return None;
        }
        match value.evaluate_constant(self.context).ok()? {
            Value::Int(oid) => {
                let oid = Oid::try_from(oid).ok().filter(|oid| *oid < FIRST_STAND_IN)?;
                let owner = self.catalog.get_relation(oid).or_else(|| self.catalog.indexed_by(oid));
                owner.map(|owner| vec![owner.oid])
            }
            Value::Text(name) if !name.starts_with("pg_toast") && !name.ends_with(' ') => {
                Some(self.catalog.owners_of_name(&name).map(|owner| owner.oid).collect())
            }
            _ => None,
        }
    }
}
