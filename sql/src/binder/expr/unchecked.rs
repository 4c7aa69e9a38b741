//! Functions whose bodies did not bind when they were written, under `check_function_bodies = off`.
//!
//! Such a body is only text. Each call resolves its names as the function's owner, along the search
//! path that the function was written under, so no caller can change what it means. A definition
//! must know what it depends on, so the first one that calls the function makes those names last.

use std::sync::Arc;

use freshet_types::Result;

use crate::binder::{BindContext, Binder};
use crate::catalog::{Function, Language, Relation, RelationKind};

impl Binder<'_> {
    /// The function as it would be if it were written now. `None` if it has been checked already.
    pub(super) fn checked(&mut self, relation: &Relation) -> Result<Option<Relation>> {
        let Some(function @ Function { language: Language::Unchecked { body, search_path }, .. }) =
            relation.function()
        else {
            return Ok(None);
        };
        // A dump is restored with no search path, though its bodies may count on the usual one.
        let own_schema = self.catalog.object(relation.schema).map(|it| it.name().to_owned());
        let usual: Vec<String> = own_schema.into_iter().chain(["public".to_owned()]).collect();
        let context = BindContext {
            search_path: if search_path.is_empty() { &usual } else { search_path },
            temporary_schema: "",
            role: relation.meta.owner,
            ..self.context
        };
        let mut binder = Binder::new(self.catalog, context, body);
        (binder.depth, binder.body_bytes) = (self.depth, self.body_bytes);
        let function = Function { language: Language::Sql, ..function.clone() };
        let mut checked =
            Relation { kind: RelationKind::Function(Arc::new(function)), ..relation.clone() };
        binder.attach_body(&mut checked, body, false)?;
        self.body_bytes = binder.body_bytes;
        self.recording.checked_functions.append(&mut binder.recording.checked_functions);
        self.recording.checked_functions.push(checked.clone());
        Ok(Some(checked))
    }
}
