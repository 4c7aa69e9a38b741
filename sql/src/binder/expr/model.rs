//! Calls of models, which are named by a quoted literal.

use freshet_expr::model::Task;
use freshet_expr::{Expr, resolve};
use freshet_types::{Error, Result, SqlState, Type};

use crate::binder::coerce::types_of;
use crate::binder::{Binder, Locate};
use crate::catalog::{Named, Privilege, RelationKind};
use crate::parser::ast::{self, Name, ObjectKind};
use crate::parser::{Parser, parse_part};

impl Binder<'_> {
    /// `embed('model', text)` or `llm('model', text)`.
    pub(super) fn model_call(
        &mut self,
        task: Task,
        call: &ast::Call,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        let ([ast::Expr { kind: ast::ExprKind::String(written), at }, _], [_, input]) =
            (&call.arguments[..], &arguments[..])
        else {
            let hint =
                format!("The model's name comes first, in quotes: {}('model', text).", task.name());
            return Err(
                resolve::undefined_function(task.name(), &types_of(&arguments)).with_hint(hint)
            );
        };
        let oid = match self.frozen.and_then(|stored| stored.sql.names.get(at)) {
            Some(Named::Quoted(oid)) => *oid,
            _ => {
                let name = parse_part(written, Parser::any_name);
                let found = name
                    .ok()
                    .map(|name| self.find(ObjectKind::Model, &Name { at: *at, ..name }))
                    .transpose()?;
                let missing = || {
                    Error::new(
                        SqlState::UNDEFINED_OBJECT,
                        format!("model \"{written}\" does not exist"),
                    )
                };
                found.flatten().ok_or_else(missing).at(*at)?
            }
        };
        self.require_privilege(oid, Privilege::Usage)?;
        self.recording.named.insert(*at, Named::Quoted(oid));
        let ty = match (task, &self.catalog.relation(oid).kind) {
            (Task::Embed, RelationKind::Model { dimensions, .. }) => Type::Vector(*dimensions),
            (_, RelationKind::Model { only_embeds: true, .. }) => {
                return Err(Error::unsupported("llm() with a local model"));
            }
            _ => Type::Text,
        };
        // A column's default is not bound again when its model gets a new index.
        let answers =
            if self.is_over_row() { oid } else { self.catalog.relation(oid).indexes[0].oid };
        Ok(task.call(answers, self.require(input.clone(), &Type::Text, task.name())?, ty))
    }
}
