//! `COPY`, and its options.

use freshet_types::{Error, Result, SqlState};

use super::names::attributes;
use super::{Binder, Locate, fail};
use crate::catalog::{Privilege, Relation, RelationKind};
use crate::parser::ast::{self, CopySubject, Ident, Setting};
use crate::plan::Query;
use crate::statement::{CopyFormat, CopyHeader, CopyOptions, Statement};

/// PostgreSQL's encodings of one byte a character, without punctuation, and their standard labels.
const ENCODINGS: &str = "latin1=latin1 iso88591=latin1 latin2=l2 iso88592=l2 latin3=l3 iso88593=l3 \
    latin4=l4 iso88594=l4 latin6=l6 iso885910=l6 latin7=iso885913 iso885913=iso885913 \
    latin8=iso885914 iso885914=iso885914 latin9=l9 iso885915=l9 latin10=iso-8859-16 \
    iso885916=iso-8859-16 iso88595=iso88595 iso88596=iso88596 iso88597=iso88597 iso88598=iso88598 \
    koi8r=koi8-r win866=cp866 win874=windows-874 win1250=cp1250 win1251=cp1251 win1252=cp1252 \
    win1253=cp1253 win1254=cp1254 win1255=cp1255 win1256=cp1256 win1257=cp1257 win1258=cp1258";

fn encoding_label(name: &str) -> Result<&'static str> {
    let plain = name.to_lowercase().replace(['-', '_'], "").replace("windows", "win");
    let mut pairs = ENCODINGS.split(' ').filter_map(|pair| pair.split_once('='));
    match pairs.find(|(known, _)| *known == plain) {
        Some((_, label)) => Ok(label),
        None => Err(Error::unsupported(format!("the encoding \"{name}\" in COPY"))),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn copy(&mut self, copy: &'a ast::Copy) -> Result<Statement> {
        let query = match &copy.subject {
            CopySubject::Relation { name, columns } if copy.inward => {
                let table = self.writable(name)?;
                self.require_privilege(table.oid, Privilege::Insert)?;
                let columns = copied(table, columns)?;
                let names: Vec<&str> =
                    columns.iter().map(|at| &*table.attributes[*at].name).collect();
                let options = self.copy_options(copy, &names)?;
                return Ok(Statement::CopyIn { table: table.oid, columns, options });
            }
            CopySubject::Relation { name, columns } => {
                let relation = self.relation(name)?;
                if matches!(relation.kind, RelationKind::View(_)) {
                    let message = format!("cannot copy from view \"{}\"", relation.name);
                    return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message)
                        .with_hint("Use COPY (SELECT ...) TO."));
                }
                let (input, item) = self.read(relation)?;
                let shown = copied(relation, columns)?.into_iter().filter_map(|at| {
                    item.columns
                        .iter()
                        .find(|(name, _)| *name == relation.attributes[at].name)
                        .cloned()
                });
                Query { plan: input.plan, output: shown.collect(), order: input.order }
            }
            CopySubject::Query(query) => self.query(query)?,
            CopySubject::Subscribe(subscribe) => {
                let subscription = self.subscription(subscribe)?;
                let columns = self
                    .catalog
                    .relation(subscription.relation)
                    .visible()
                    .map(|(_, a)| a.name.as_str());
                let names: Vec<&str> = ["commit", "diff"].into_iter().chain(columns).collect();
                return Ok(Statement::Subscribe {
                    subscription,
                    copy: Some(self.copy_options(copy, &names)?),
                });
            }
        };
        let names: Vec<&str> = query.output.iter().map(|(name, _)| name.as_str()).collect();
        Ok(Statement::CopyOut { options: self.copy_options(copy, &names)?, query })
    }

    fn copy_options(&self, copy: &ast::Copy, columns: &[&str]) -> Result<CopyOptions> {
        let named =
            |name: &str| copy.options.iter().filter(|option| option.name.text == name).count();
        let format = copy.options.iter().find(|option| option.name.text == "format");
        let format = match format.map_or(Ok("text"), value)? {
            "text" => CopyFormat::Text,
            "csv" => CopyFormat::Csv,
            "binary" => CopyFormat::Binary,
            other => return invalid(format!("COPY format \"{other}\" not recognized")),
        };
        let (is_csv, none) = (format == CopyFormat::Csv, vec![false; columns.len()]);
        let mut options = CopyOptions {
            format,
            delimiter: if is_csv { b',' } else { b'\t' },
            null: if is_csv { "" } else { "\\N" }.into(),
            header: CopyHeader::Absent,
            quote: b'"',
            escape: b'"',
            encoding: None,
            force_quote: none.clone(),
            force_not_null: none.clone(),
            force_null: none,
        };
        for option in &copy.options {
            match named(&option.name.text) {
                1 => self.copy_option(option, copy.inward, columns, &mut options),
                _ => fail(SqlState::SYNTAX_ERROR, "conflicting or redundant options"),
            }
            .at(option.name.at)?;
        }
        if named("escape") == 0 {
            options.escape = options.quote;
        }
        check(&options).and(Ok(options))
    }

    fn copy_option(
        &self,
        option: &Setting,
        inward: bool,
        columns: &[&str],
        options: &mut CopyOptions,
    ) -> Result<()> {
        let (name, shown) = (option.name.text.as_str(), option.name.text.to_uppercase());
        let needs_csv = name.starts_with("force_") || matches!(name, "quote" | "escape");
        if needs_csv && options.format != CopyFormat::Csv {
            return fail(
                SqlState::FEATURE_NOT_SUPPORTED,
                format!("COPY {shown} requires CSV mode"),
            );
        }
        if matches!(name, "delimiter" | "null" | "header") && options.format == CopyFormat::Binary {
            return fail(SqlState::SYNTAX_ERROR, format!("cannot specify {shown} in BINARY mode"));
        }
        let is_on = || self.flag(option);
        let byte = || match value(option)?.as_bytes() {
            [byte] => Ok(*byte),
            _ => fail(
                SqlState::FEATURE_NOT_SUPPORTED,
                format!("COPY {name} must be a single one-byte character"),
            ),
        };
        let is_match =
            option.value.as_deref().is_some_and(|word| word.eq_ignore_ascii_case("match"));
        match name {
            "format" => {}
            "delimiter" => options.delimiter = byte()?,
            "quote" => options.quote = byte()?,
            "escape" => options.escape = byte()?,
            "null" => options.null = value(option)?.into(),
            "header" if is_match && inward => options.header = CopyHeader::Match,
            "header" if is_match => return Err(Error::unsupported("HEADER MATCH in COPY TO")),
            "header" => {
                options.header = if is_on()? { CopyHeader::Present } else { CopyHeader::Absent }
            }
            // Rows never need freezing.
            "freeze" => drop(is_on()?),
            "encoding"
                if ["utf8", "utf-8", "unicode"].contains(&&*value(option)?.to_lowercase()) => {}
            "force_quote" if !inward => options.force_quote = flags(option, columns)?,
            "force_not_null" if inward => options.force_not_null = flags(option, columns)?,
            "force_null" if inward => options.force_null = flags(option, columns)?,
            "force_quote" | "force_not_null" | "force_null" => {
                return invalid(format!("COPY {shown} cannot be used in this direction"));
            }
            "encoding" if inward => options.encoding = Some(encoding_label(value(option)?)?),
            "encoding" => return Err(Error::unsupported("COPY TO in an encoding other than UTF8")),
            "default" | "on_error" | "log_verbosity" => {
                return Err(Error::unsupported(format!("COPY {shown}")));
            }
            _ => return fail(SqlState::SYNTAX_ERROR, format!("option \"{name}\" not recognized")),
        }
        Ok(())
    }
}

/// Generated columns are left out, as they follow from the others.
fn copied(relation: &Relation, names: &[Ident]) -> Result<Vec<usize>> {
    let mut positions = attributes(relation, names)?;
    match positions.extract_if(.., |at| relation.attributes[*at].generated.is_some()).last() {
        Some(at) if !names.is_empty() => fail(
            SqlState::INVALID_COLUMN_REFERENCE,
            format!("column \"{}\" is a generated column", relation.attributes[at].name),
        ),
        _ => Ok(positions),
    }
}

fn value(option: &Setting) -> Result<&str> {
    let missing =
        || Error::new(SqlState::SYNTAX_ERROR, format!("{} requires a parameter", option.name.text));
    option.value.as_deref().ok_or_else(missing)
}

/// For each column, whether the option lists it.
fn flags(option: &Setting, columns: &[&str]) -> Result<Vec<bool>> {
    let all = option.value.as_deref() == Some("*");
    if !all && option.columns.is_empty() {
        return invalid(format!(
            "argument to option \"{}\" must be a list of column names",
            option.name.text
        ));
    }
    if let Some(other) = option.columns.iter().find(|listed| !columns.contains(&&*listed.text)) {
        let message = format!("column \"{}\" is not referenced by COPY", other.text);
        return fail(SqlState::INVALID_COLUMN_REFERENCE, message);
    }
    Ok(columns
        .iter()
        .map(|name| all || option.columns.iter().any(|listed| listed.text == *name))
        .collect())
}

/// Refuses what would make a line ambiguous.
fn check(CopyOptions { format, delimiter, null, quote, .. }: &CopyOptions) -> Result<()> {
    let is_csv = *format == CopyFormat::Csv;
    let starts_escape = matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9');
    if b"\r\n".contains(delimiter) || null.contains(['\r', '\n']) {
        invalid("COPY delimiter and NULL cannot use newline or carriage return".into())
    } else if !is_csv && starts_escape {
        invalid(format!("COPY delimiter cannot be \"{}\"", char::from(*delimiter)))
    } else if is_csv && delimiter == quote {
        invalid("COPY delimiter and quote must be different".into())
    } else if null.as_bytes().contains(delimiter) || is_csv && null.as_bytes().contains(quote) {
        invalid("COPY delimiter and quote must not appear in the NULL specification".into())
    } else {
        Ok(())
    }
}

fn invalid<T>(message: String) -> Result<T> {
    fail(SqlState::INVALID_PARAMETER_VALUE, message)
}
