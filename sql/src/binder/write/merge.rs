//! `MERGE`: one join of the source with the table, and a clause chosen for each of its rows.

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState, Type, Value};

use super::Target;
use crate::binder::expr::int4;
use crate::binder::scope::Clause;
use crate::binder::{Binder, fail};
use crate::catalog::Privilege;
use crate::parser::ast::{self, JoinSide, MergeAction, MergeClause, Offset};
use crate::plan::{Column, Plan, is_not_null, is_null, not};
use crate::statement::{Action, MergeKind};

impl<'a> Binder<'a> {
    pub(super) fn merge(
        &mut self,
        target: &Target<'a>,
        scan: Plan,
        source: &'a ast::FromItem,
        condition: &'a ast::Expr,
        clauses: &'a [MergeClause],
    ) -> Result<(Action, Plan, Vec<Expr>)> {
        let source = self.from(std::slice::from_ref(source))?.plan;
        self.show_target(target)?;
        let condition = self.predicate(Clause::plain("JOIN/ON"), Some(condition))?;
        let present = [(); 2].map(|()| self.ids.column(Type::Bool));
        let [scan, source] = [(scan, &present[0]), (source, &present[1])]
            .map(|(plan, flag)| plan.extend(vec![(flag.id, Expr::bool(true))]));
        let keeps = |side: usize| clauses.iter().any(|clause| !clause.has[1 - side]);
        let side = match (keeps(0), keeps(1)) {
            (false, false) => JoinSide::Inner,
            (true, false) => JoinSide::Left,
            (false, true) => JoinSide::Right,
            (true, true) => JoinSide::Full,
        };
        let plan = self.joined(side, scan, source, condition)?;

        let chosen = self.ids.column(Type::Int4);
        let (mut choices, mut kinds, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for (position, clause) in clauses.iter().enumerate() {
            if clauses[..position]
                .iter()
                .any(|earlier| earlier.has == clause.has && earlier.condition.is_none())
            {
                return fail(
                    SqlState::SYNTAX_ERROR,
                    "unreachable WHEN clause specified after unconditional WHEN clause",
                );
            }
            let items = self
                .level()
                .items
                .iter()
                .enumerate()
                .filter(|(at, _)| clause.has[usize::from(*at > 0)]);
            let mut items = items.map(|(_, item)| item.clone()).collect();
            let (test, effect) = self.seeing(&mut items, |binder| {
                Ok((
                    binder.predicate(Clause::plain("WHEN"), clause.condition.as_ref())?,
                    binder.effect(target, &clause.action)?,
                ))
            })?;
            let sides = present.iter().zip(clause.has).map(|(flag, has)| {
                let is_missing = is_null(flag.expr());
                if has { not(is_missing) } else { is_missing }
            });
            let number =
                effect.as_ref().map_or(Expr::null(Type::Int4), |_| int4(kinds.len() as i64));
            choices.push((Expr::and(sides.chain([test])), number.clone()));
            if let Some((kind, row)) = effect {
                kinds.push(kind);
                rows.push((self.operator("=", vec![chosen.expr(), number])?, row));
            }
        }
        let choice = Expr::Case { branches: choices, otherwise: Box::new(Expr::null(Type::Int4)) };
        let plan = self.provide(plan, [&choice]).extend(vec![(chosen.id, choice)]);
        let command =
            |kind: &MergeKind| Expr::Literal(Value::Text(kind.command().into()), Type::Text);
        let command = Expr::Case {
            branches: rows
                .iter()
                .map(|(test, _)| test.clone())
                .zip(kinds.iter().map(command))
                .collect(),
            otherwise: Box::new(Expr::null(Type::Text)),
        };
        let action = self.ids.column(Type::Text);
        let plan = plan.filter(is_not_null(chosen.expr())).extend(vec![(action.id, command)]);
        self.level().merge_action = Some(action);
        let new = target.old.iter().enumerate().map(|(at, column)| Expr::Case {
            branches: rows
                .iter()
                .map(|(is_chosen, row)| (is_chosen.clone(), row[at].clone()))
                .collect(),
            otherwise: Box::new(Expr::null(column.ty.clone())),
        });
        let row = target.old.iter().map(Column::expr).chain(new).chain([chosen.expr()]).collect();
        Ok((Action::Merge { table: target.table.oid, clauses: kinds }, plan, row))
    }

    pub(in crate::binder) fn merge_action(&mut self, at: Offset) -> Result<Expr> {
        let mut levels = self.levels.iter().enumerate().rev();
        let found = levels.find_map(|(at, level)| Some((at, level.merge_action.as_ref()?.expr())));
        let Some((level, action)) = found else {
            let message =
                "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command";
            return fail(SqlState::SYNTAX_ERROR, message);
        };
        Ok(self.mention(action, level, "merge_action", at))
    }

    /// What a clause does, and the row that it leaves.
    fn effect(
        &mut self,
        target: &Target<'a>,
        action: &'a MergeAction,
    ) -> Result<Option<(MergeKind, Vec<Expr>)>> {
        let (table, old) =
            (target.table, || target.old.iter().map(Column::expr).collect::<Vec<_>>());
        Ok(Some(match action {
            MergeAction::Nothing => {
                return self.require_on(target, Privilege::Select).and(Ok(None));
            }
            MergeAction::Delete => {
                self.require_on(target, Privilege::Delete).map(|()| (MergeKind::Delete, old()))?
            }
            MergeAction::Update(assignments) => self
                .updated(target, assignments)
                .map(|(assigned, row)| (MergeKind::Update(assigned), row))?,
            MergeAction::Insert(insertion) => {
                self.require_on(target, Privilege::Insert)?;
                let Some([values]) = self
                    .listed_rows(target, insertion)?
                    .and_then(|rows| <[_; 1]>::try_from(rows).ok())
                else {
                    return Err(Error::new(
                        SqlState::SYNTAX_ERROR,
                        "INSERT in MERGE takes one row of VALUES",
                    ));
                };
                let mut row = old();
                table.visible().zip(values).for_each(|((at, _), value)| row[at] = value);
                (MergeKind::Insert, row)
            }
        }))
    }
}
