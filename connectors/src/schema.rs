//! A source's columns, the fields upstream, and what it takes for the one to fit the other.

use freshet_types::text::MAX_NAME_BYTES;
use freshet_types::{Category, Error, Result, SqlState, Type, Value, cast};

use crate::Options;
use crate::options::nearest;

#[derive(Clone, Default)]
pub struct Table {
    pub options: Options,
    pub columns: Vec<Column>,
    /// The primary key's columns.
    pub key: Vec<usize>,
    /// Its columns follow those upstream.
    pub is_inferred: bool,
    /// It has `on_error = 'skip'`.
    pub skips_errors: bool,
    /// Somebody has altered it since its positions were saved, so what can be read again should be.
    /// This holds until the next commit, which must leave no position that says otherwise.
    pub is_altered: bool,
    /// One of those alterations was `RELOAD`, so even a stream is to be read again.
    pub is_reloaded: bool,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
    pub default: Value,
    /// It was declared with a `DEFAULT`, if only `NULL`, and so needs no field.
    pub has_default: bool,
}

/// A field of the records upstream.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    /// What a column is called that is made for it.
    pub label: String,
    /// `None` if only NULLs have been seen.
    pub ty: Option<Type>,
    /// The type comes from some of the values, and not from a schema.
    pub is_guess: bool,
    /// It needs a column of its own, even if another field is spelled much like it.
    pub is_distinct: bool,
    /// What records that were written before it existed should have, as text.
    pub default: Option<String>,
}

impl Field {
    pub(crate) fn typed(name: &str, ty: Type) -> Self {
        let label = name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        Self {
            name: name.to_owned(),
            label,
            ty: Some(ty),
            is_guess: false,
            is_distinct: false,
            default: None,
        }
    }

    /// With a label that needs no quotes: `Order ID` gives `order_id`.
    pub(crate) fn guessed(name: &str, ty: Option<Type>) -> Self {
        let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
        let label = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        let label = if label.is_empty() { name.trim().to_owned() } else { label.to_lowercase() };
        Self { name: name.to_owned(), ty, is_guess: true, ..Self::typed(&label, Type::Text) }
    }
}

/// Changes to the columns of an inferred source.
#[derive(Debug, Default)]
pub struct Evolution {
    pub added: Vec<Field>,
    /// By position.
    pub widened: Vec<(usize, Type)>,
    pub dropped: Vec<String>,
}

impl Evolution {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.widened.is_empty() && self.dropped.is_empty()
    }
}

/// What is left of a name without its case, spaces and punctuation.
pub(crate) fn essence(name: &str) -> String {
    let kept: String = name.chars().filter(|c| c.is_alphanumeric()).collect();
    match kept.to_lowercase() {
        kept if kept.is_empty() => name.trim().to_owned(),
        // This sets a name apart, as `_id` is from `id`.
        kept if name.starts_with('_') => format!("_{kept}"),
        kept => kept,
    }
}

/// How far a field's name is from a column's, from 0 if it is the same. `None` if they do not match.
pub(crate) fn distance(field: &str, column: &str) -> Option<u8> {
    if field == column {
        Some(0)
    } else if field.trim().to_lowercase() == column.to_lowercase() {
        Some(1)
    } else if Field::guessed(field, None).label == column {
        Some(2)
    } else {
        (essence(field) == essence(column)).then_some(3)
    }
}

/// Gives columns of their own to fields that one record has together. Of those that would have one
/// label, as `Change` and `Change %` would, the nearest gets it, and the others keep their names.
pub(crate) fn set_apart(fields: &mut [&mut Field]) {
    let claim = |field: &Field| {
        (essence(&field.name), field.label.clone(), distance(&field.name, &field.label))
    };
    let claims: Vec<_> = fields.iter().map(|field| claim(field)).collect();
    for (field, (essence, label, own)) in fields.iter_mut().zip(&claims) {
        field.is_distinct = claims.iter().filter(|(other, ..)| other == essence).count() > 1;
        if claims.iter().filter(|(_, other, theirs)| other == label && theirs <= own).count() > 1 {
            field.label = Field::typed(&field.name, Type::Text).label;
        }
    }
}

impl Table {
    /// The column for a field: the one with its name, or else the one that is spelled most like it.
    pub(crate) fn column_for(&self, name: &str) -> Option<usize> {
        if let Some(at) = self.columns.iter().position(|column| column.name == name) {
            return Some(at);
        }
        let (label, wanted) = (Field::guessed(name, None).label, essence(name));
        let is_match = |column: &Column| column.name == label || essence(&column.name) == wanted;
        let matches = self.columns.iter().enumerate().filter(|(_, column)| is_match(column));
        matches.min_by_key(|(_, column)| distance(name, &column.name)).map(|(at, _)| at)
    }

    /// For each field, its column. A field leaves a column to another whose name is nearer.
    pub(crate) fn columns_for<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Vec<Option<usize>> {
        let claim = |name| {
            let at = self.column_for(name)?;
            Some((at, distance(name, &self.columns[at].name)))
        };
        let claims: Vec<_> = names.map(claim).collect();
        let is_nearest = |(at, own): &(usize, Option<u8>)| {
            claims.iter().flatten().all(|(other, theirs)| other != at || theirs >= own)
        };
        claims.iter().map(|claim| Some(claim.filter(is_nearest)?.0)).collect()
    }

    /// The columns for which there is no field.
    pub fn missing(&self, fields: &[Field]) -> impl Iterator<Item = &Column> {
        let found = self.columns_for(fields.iter().map(|field| field.name.as_str()));
        (0..).zip(&self.columns).filter(move |(at, _)| !found.contains(&Some(*at))).map(|(_, c)| c)
    }

    /// Fails if a column that has no default matches none of these fields.
    pub fn require(&self, fields: &[Field]) -> Result<()> {
        match self.missing(fields).find(|column| !column.has_default) {
            Some(column) => Err(unmatched(column, fields)),
            None => Ok(()),
        }
    }

    /// Whether a declared column must have a field whenever upstream is read, and not only at first.
    fn is_strict(&self) -> bool {
        !self.is_inferred && !self.skips_errors
    }

    /// Checks the fields of a schema or a header, which are all that its records have.
    pub(crate) fn check_complete(&self, fields: &[Field]) -> Result<()> {
        if self.is_strict() { self.require(fields) } else { Ok(()) }
    }

    /// Records without a schema may leave out a field. So a column that they lack is refused only
    /// if they have a field for no column, whose name is a slip of the pen away.
    pub(crate) fn check_spelling(&self, fields: &[Field]) -> Result<()> {
        for column in self.missing(fields).filter(|it| self.is_strict() && !it.has_default) {
            let mut spare = fields.iter().filter(|field| self.column_for(&field.name).is_none());
            if spare.any(|field| is_misspelling(&column.name, &field.name)) {
                return Err(unmatched(column, fields));
            }
        }
        Ok(())
    }

    /// Fails, naming the field, if no change that keeps views valid would make the fields fit.
    pub fn evolution(&self, fields: &[Field]) -> Result<Evolution> {
        if let Some(column) =
            self.missing(fields).find(|column| column.not_null && column.default.is_null())
        {
            return Err(unmatched(column, fields));
        }
        if fields.iter().any(|field| field.is_guess) {
            self.check_spelling(fields)?;
        } else if !fields.is_empty() {
            self.check_complete(fields)?;
        }
        let mut evolution = Evolution::default();
        let columns = self.columns_for(fields.iter().map(|field| field.name.as_str()));
        for (field, column) in fields.iter().zip(columns) {
            let has_own = || self.columns.iter().any(|column| column.name == field.label);
            if self.is_inferred && field.is_distinct && !has_own() {
                evolution.added.push(field.clone());
                continue;
            }
            let Some(at) = column else {
                // Guessed fields come from many records, which may spell one name in several ways.
                let is_known = |other: &Field| essence(&other.label) == essence(&field.label);
                let is_variant = field.is_guess
                    && (self.column_for(&field.name).is_some()
                        || evolution.added.iter().any(is_known));
                evolution.added.extend((self.is_inferred && !is_variant).then(|| field.clone()));
                continue;
            };
            let (Some(theirs), ours) = (&field.ty, &self.columns[at].ty) else { continue };
            if self.is_inferred && theirs != ours && is_wider(theirs, ours) {
                evolution.widened.retain(|(other, _)| *other != at);
                evolution.widened.push((at, theirs.clone()));
            } else if !field.is_guess && !self.can_read(theirs, ours) {
                let message = format!(
                    "the field \"{}\" has the type {theirs:#}, which does not fit its column's {ours:#}",
                    field.name
                );
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                    .with_hint("Change the column with ALTER SOURCE ... ALTER COLUMN ... TYPE."));
            }
        }
        Ok(evolution)
    }

    /// Whether values of one type may be right for a column of another. Each is still checked.
    fn can_read(&self, from: &Type, to: &Type) -> bool {
        let is_json = |ty: &Type| matches!(ty, Type::Json | Type::Jsonb);
        match (from, to) {
            (Type::Array(from), Type::Array(to)) => self.can_read(from, to),
            _ if from.unmodified() == to.unmodified() || to.is_text() || is_json(to) => true,
            // A declared type may say more than upstream's: that a string is a date, say.
            _ if from.is_text() || is_json(from) => !self.is_inferred,
            _ if from.category() == to.category() && from.category() != Category::User => {
                !self.is_inferred || is_wider(to, from)
            }
            _ => false,
        }
    }
}

fn unmatched(column: &Column, fields: &[Field]) -> Error {
    let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
    let mut hint = String::from("If the field may be absent, give the column a DEFAULT.");
    if let Some(near) = nearest(&column.name, &names) {
        hint = format!("Perhaps you meant \"{near}\". {hint}");
    }
    let message = format!("the column \"{}\" matches no field", column.name);
    Error::new(SqlState::UNDEFINED_COLUMN, message)
        .with_detail(format!("The fields are: {}.", names.join(", ")))
        .with_hint(hint)
}

/// Names that differ only in their digits, or that are short, are more likely to be two names.
fn is_misspelling(column: &str, field: &str) -> bool {
    let [column, field] = [column, field].map(|name| essence(name).replace(char::is_numeric, ""));
    column.len().max(field.len()) > 4 && strsim::osa_distance(&column, &field) == 1
}

/// Whether `wide` holds every value of `narrow`, and is the same sort of thing.
fn is_wider(wide: &Type, narrow: &Type) -> bool {
    match (narrow, wide) {
        (Type::Date, Type::Timestamp(None)) | (Type::Float4, Type::Float8) => true,
        (Type::Int2 | Type::Int4, Type::Float8) => true,
        (Type::Int2 | Type::Int4 | Type::Int8, Type::Int4 | Type::Int8 | Type::Numeric(None)) => {
            !cast::can_fail(narrow, wide)
        }
        (Type::Numeric(Some(narrow)), Type::Numeric(Some(wide))) => {
            let whole =
                |it: &freshet_types::NumericModifier| i32::from(it.precision) - i32::from(it.scale);
            narrow.scale <= wide.scale && whole(narrow) <= whole(wide)
        }
        _ => {
            narrow.category() == wide.category()
                && narrow.category() != Category::User
                && cast::is_identity(narrow, wide)
        }
    }
}
