//! An index's access method, operator classes, collations, `INCLUDE` and storage options.

use freshet_types::{Error, Result, SqlState, Type};

use super::Definer;
use super::storage_options::Holder;
use crate::binder::collation::check_collatable;
use crate::binder::names::attribute;
use crate::binder::{Locate, fail};
use crate::catalog::{IndexTuning, Method, OperatorClass, PartTuning, Relation, RelationIndex};
use crate::parser::ast::{CreateIndex, IndexPart, IndexStorage, Setting};
use crate::statement::Definition;

/// Of a new index, whose key is bound already.
pub fn of_index(
    create: &CreateIndex,
    relation: &Relation,
    index: &RelationIndex,
) -> Result<IndexTuning> {
    let name = create.method.as_ref().map_or("btree", |method| &method.text);
    let Some(method) = Method::ALL.into_iter().find(|method| method.name() == name) else {
        return fail(
            SqlState::UNDEFINED_OBJECT,
            format!("access method \"{name}\" does not exist"),
        );
    };
    let asked = [
        (create.unique, "unique indexes"),
        (!create.storage.included.is_empty(), "included columns"),
        (method == Method::Hash && create.key.len() > 1, "multicolumn indexes"),
        (create.key.iter().any(|part| part.order.is_some()), "ASC, DESC or NULLS options"),
    ];
    if let Some((_, feature)) =
        asked.iter().find(|(is_asked, _)| *is_asked && method != Method::Btree)
    {
        let message = format!("access method \"{name}\" does not support {feature}");
        return fail(SqlState::FEATURE_NOT_SUPPORTED, message);
    }
    let mut tuning = of_storage(&create.storage, method, relation)?;
    for (part, (value, _)) in create.key.iter().zip(index.parts(relation)) {
        let part = of_part(part, method, &value.ty())?;
        check_part(&part, method, &value.ty(), create.unique)?;
        tuning.parts.push(part);
    }
    if tuning.parts.iter().all(|part| *part == PartTuning::default()) {
        tuning.parts.clear();
    }
    Ok(tuning)
}

pub fn of_storage(
    storage: &IndexStorage,
    method: Method,
    relation: &Relation,
) -> Result<IndexTuning> {
    let mut tuning = IndexTuning { method, ..IndexTuning::default() };
    for name in &storage.included {
        tuning.included.push(relation.attributes[attribute(relation, name)?].id);
    }
    Holder::Index(method).apply(&mut tuning.options, &storage.options, false)?;
    Ok(tuning)
}

fn of_part(part: &IndexPart, method: Method, ty: &Type) -> Result<PartTuning> {
    let mut tuning = PartTuning::default();
    if let Some(collation) = &part.collation {
        check_collatable(ty).at(collation.at)?;
        tuning.collation = Some(collation.last().to_owned()).filter(|name| name != "default");
    }
    if let Some(name) = &part.class {
        let Some(class) = OperatorClass::named(method, name.last()) else {
            let message = format!(
                "operator class \"{name}\" does not exist for access method \"{}\"",
                method.name()
            );
            return fail(SqlState::UNDEFINED_OBJECT, message).at(name.at);
        };
        Holder::OperatorClass(class.name).apply(
            &mut tuning.class_options,
            &part.class_options,
            false,
        )?;
        tuning.class = (!class.is_default || !class.is_for(ty)).then(|| class.name.to_owned());
    }
    Ok(tuning)
}

/// Checks a table's indexes again, after a column has changed its type.
pub fn check_types(table: &Relation) -> Result<()> {
    for index in table.indexes.iter().filter(|index| index.hnsw.is_none()) {
        for (at, (value, _)) in index.parts(table).iter().enumerate() {
            check_part(&index.tuning.part(at), index.tuning.method, &value.ty(), index.unique)?;
        }
    }
    Ok(())
}

fn check_part(part: &PartTuning, method: Method, ty: &Type, is_unique: bool) -> Result<()> {
    if part.collation.is_some() {
        check_collatable(ty)?;
    }
    match part.class.as_deref().and_then(|name| OperatorClass::named(method, name)) {
        Some(class) if !class.accepts(ty) => fail(
            SqlState::DATATYPE_MISMATCH,
            format!("operator class \"{}\" does not accept data type {ty}", class.name),
        ),
        // Such a class would take texts that differ in trailing spaces for duplicates.
        Some(class) if is_unique && class.input == "bpchar" && !class.is_for(ty) => {
            Err(Error::unsupported(format!("a unique index with {} on type {ty}", class.name)))
        }
        None if method != Method::Btree && OperatorClass::default_for(method, ty).is_none() => {
            fail(
                SqlState::UNDEFINED_OBJECT,
                format!(
                    "data type {ty} has no default operator class for access method \"{}\"",
                    method.name()
                ),
            )
        }
        _ => Ok(()),
    }
}

impl Definer<'_> {
    /// `ALTER INDEX … SET` or `RESET`.
    pub(super) fn set_index_options(
        &self,
        old: &Relation,
        name: &str,
        options: &[Setting],
        is_reset: bool,
    ) -> Result<Definition> {
        let mut relation = old.clone();
        for index in relation.indexes.iter_mut().filter(|index| index.name.as_deref() == Some(name))
        {
            if index.hnsw.is_some() {
                return Err(Error::unsupported("changing the options of an hnsw index"));
            }
            Holder::Index(index.tuning.method).apply(
                &mut index.tuning.options,
                options,
                is_reset,
            )?;
        }
        self.put(relation.into())
    }
}
