//! What a function takes and gives, read from a declaration such as
//! `concat_ws(text, any...) -> text` or `json_each(json) -> (key text, value json)`.

use freshet_types::{Field, Type};

/// What one argument or a result may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter {
    Exact(Type),
    /// `any`: whatever it is, unrelated to the other arguments. An unknown literal becomes text.
    Any,
    /// `record`: any record.
    Record,
    /// `anyelement`. It and the next three agree on one element type, without casts.
    Element,
    /// `anyarray`.
    Array,
    /// `anynonarray`.
    NonArray,
    /// `anyenum`.
    Enum,
    /// `anycompatible`. It and the next are cast to a common element type.
    Compatible,
    /// `anycompatiblearray`.
    CompatibleArray,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The last parameter stands for one or more arguments.
    pub variadic: bool,
    /// A list of named columns is read as a record.
    pub result: Parameter,
}

impl Signature {
    /// Reads `name(type, ...) -> type`, where types have PostgreSQL's internal names (`int4`,
    /// `bpchar`, `text[]`), and a last one that ends in `...` repeats.
    ///
    /// # Panics
    /// On a malformed declaration: these are part of the program.
    pub fn parse(declaration: &str) -> Signature {
        let (name, rest) = declaration.split_once('(').expect("a declaration has parameters");
        let (parameters, result) = rest.split_once(") -> ").expect("a declaration has a result");
        let listed = parameters.trim_end_matches("...");
        let result = match result.strip_prefix('(') {
            None => parameter(result),
            Some(columns) => {
                let fields = columns.trim_end_matches(')').split(", ").map(|column| {
                    let (name, ty) =
                        column.split_once(' ').expect("a column has a name and a type");
                    Field { name: name.to_owned(), ty: exact(ty) }
                });
                Parameter::Exact(Type::Record(fields.collect()))
            }
        };
        Signature {
            name: name.to_owned(),
            parameters: listed.split_terminator(',').map(|name| parameter(name.trim())).collect(),
            variadic: listed.len() < parameters.len(),
            result,
        }
    }

    pub(super) fn takes(&self, arguments: usize) -> bool {
        arguments == self.parameters.len() || self.variadic && arguments > self.parameters.len()
    }

    /// The parameter that the argument at `position` meets.
    pub(super) fn parameter(&self, position: usize) -> &Parameter {
        &self.parameters[position.min(self.parameters.len() - 1)]
    }
}

fn parameter(name: &str) -> Parameter {
    match name {
        "any" => Parameter::Any,
        "record" => Parameter::Record,
        "anyelement" => Parameter::Element,
        "anyarray" => Parameter::Array,
        "anynonarray" => Parameter::NonArray,
        "anyenum" => Parameter::Enum,
        "anycompatible" => Parameter::Compatible,
        "anycompatiblearray" => Parameter::CompatibleArray,
        _ => Parameter::Exact(exact(name)),
    }
}

fn exact(name: &str) -> Type {
    if let Some(element) = name.strip_suffix("[]") {
        return Type::array(exact(element));
    }
    Type::from_name(name).unwrap_or_else(|| panic!("a declaration names the unknown type {name}"))
}
