//! Functions in `FROM`.

use freshet_expr::{Expr, SetFunction, resolve};
use freshet_types::{CastContext, Error, Result, SqlState, Type, Value};

use crate::binder::coerce::types_of;
use crate::binder::expr::fields_of;
use crate::binder::scope::{Clause, Item};
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast;
use crate::plan::{Column, Plan};

/// The functions whose record is defined by the alias, and what each does to get its objects.
const RECORD_READERS: &[(&str, Type, &str)] = &[
    ("json_to_record", Type::Json, "freshet_json_record"),
    ("jsonb_to_record", Type::Jsonb, "freshet_json_record"),
    ("json_to_recordset", Type::Json, "freshet_json_records"),
    ("jsonb_to_recordset", Type::Jsonb, "freshet_json_records"),
];

impl<'a> Binder<'a> {
    pub(super) fn functions(
        &mut self,
        calls: &'a [ast::Call],
        ordinality: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<(Plan, Item)> {
        let clause =
            std::mem::replace(&mut self.level().clause, Clause::plain("functions in FROM"));
        // A value without a name of its own takes that of its function.
        let (mut sets, mut values) = (Vec::new(), Vec::<(Option<String>, &str, Expr)>::new());
        for call in calls {
            for (name, arguments) in self.as_sets(call).at(call.name.at)? {
                let resolved =
                    resolve::set_function(name, &types_of(&arguments)).expect("a set function");
                let (set, fields) = self.set_call(resolved.at(call.name.at)?, arguments)?;
                let columns: Vec<Column> =
                    set.columns.iter().map(|ty| self.ids.column(ty.clone())).collect();
                for (field, column) in fields.into_iter().zip(&columns) {
                    values.push((
                        (field.name != name).then_some(field.name),
                        call.name.last(),
                        column.expr(),
                    ));
                }
                sets.push((set, columns.iter().map(|column| column.id).collect::<Vec<_>>()));
            }
        }
        self.level().clause = clause;

        let is_scalar =
            matches!(&values[..], [(_, _, value)] if !matches!(value.ty(), Type::Record(_)));
        let (mut output, mut is_defined) = (Vec::new(), false);
        for (name, function, value) in values {
            if let Some((_, json, _)) =
                RECORD_READERS.iter().find(|(reader, ..)| *reader == function)
            {
                output.extend(self.defined_record(value, json, alias)?);
                is_defined = true;
            } else if let Type::Record(fields) = value.ty() {
                output.extend(fields.iter().map(|field| field.name.clone()).zip(fields_of(value)));
            } else {
                let own = alias.filter(|_| is_scalar).map_or(function, |alias| &alias.name.text);
                output.push((name.unwrap_or_else(|| own.into()), value));
            }
        }
        if !is_defined && alias.is_some_and(|alias| !alias.types.is_empty()) {
            let message =
                "a column definition list is only allowed for functions returning \"record\"";
            return fail(SqlState::SYNTAX_ERROR, message);
        }
        let number = ordinality.then(|| self.ids.column(Type::Int8));
        output.extend(number.iter().map(|number| ("ordinality".into(), number.expr())));

        let input =
            Box::new(self.provide(Plan::unit(), sets.iter().flat_map(|(set, _)| set.exprs())));
        let plan = Plan::Expand { input, calls: sets, ordinality: number.map(|number| number.id) };
        let (labels, values): (Vec<String>, _) = output.into_iter().unzip();
        let (plan, columns) = self.projected(plan, values);
        let item = Item::new(Some(calls[0].name.last()), labels.into_iter().zip(columns).collect());
        Ok((plan, Item { is_scalar: is_scalar && !is_defined && !ordinality, ..item }))
    }

    /// The set functions that a call stands for, with their arguments.
    fn as_sets(&mut self, call: &'a ast::Call) -> Result<Vec<(&'a str, Vec<Expr>)>> {
        let name = self.function_name(call)?;
        let reader = RECORD_READERS.iter().find(|(reader, ..)| *reader == name);
        if call.over.is_some() || reader.is_none() && SetFunction::named(name).next().is_none() {
            return Ok(vec![("freshet_once", vec![self.call(call)?])]);
        }
        let arguments = self.plain_arguments(name, call)?;
        Ok(match (reader, &arguments[..]) {
            (Some((_, json, objects)), [value])
                if [json, &Type::Unknown].contains(&&value.ty()) =>
            {
                vec![(objects, vec![self.implicit(value.clone(), json)?])]
            }
            (Some(_), _) => return Err(resolve::undefined_function(name, &types_of(&arguments))),
            (None, [_, _, ..]) if name == "unnest" => {
                arguments.into_iter().map(|array| (name, vec![array])).collect()
            }
            (None, _) => vec![(name, arguments)],
        })
    }

    /// The members of a JSON object that the alias lists, in its types.
    fn defined_record(
        &mut self,
        object: Expr,
        json: &Type,
        alias: Option<&ast::Alias>,
    ) -> Result<Vec<(String, Expr)>> {
        let Some(alias) = alias.filter(|alias| !alias.types.is_empty()) else {
            let message = "a column definition list is required for functions returning \"record\"";
            return Err(Error::new(SqlState::SYNTAX_ERROR, message));
        };
        let member = |(name, ty): (&ast::Ident, &ast::TypeName)| {
            let (ty, key) =
                (self.data_type(ty)?, Expr::Literal(Value::Text(name.text.clone()), Type::Text));
            let member = Expr::call("->", vec![self.implicit(object.clone(), json)?, key])?;
            let text = match &ty {
                Type::Json | Type::Jsonb => "freshet_json_source",
                Type::Array(_) => "freshet_json_texts",
                _ => "freshet_json_text",
            };
            let value = Expr::call(text, vec![member])?;
            Ok((name.text.clone(), value.cast(ty, CastContext::Assignment)))
        };
        alias.columns.iter().zip(&alias.types).map(member).collect()
    }
}
