//! `CREATE`, `DROP` and `COMMENT`.

use freshet_types::{Error, Result, TimeZone};

use super::Parser;
use super::ast::{CreateIndex, CreateView, Define, FunctionChange, Ident, ObjectKind, Part};

const OBJECT_KINDS: &[(&str, ObjectKind)] = &[
    ("schema", ObjectKind::Schema),
    ("type", ObjectKind::Type),
    ("table", ObjectKind::Table),
    ("view", ObjectKind::View),
    ("materialized view", ObjectKind::MaterializedView),
    ("index", ObjectKind::Index),
    ("sequence", ObjectKind::Sequence),
    ("source", ObjectKind::Source),
    ("sink", ObjectKind::Sink),
    ("secret", ObjectKind::Secret),
    ("model", ObjectKind::Model),
];

pub const ROUTINE_KINDS: &[(&str, ObjectKind)] =
    &[("function", ObjectKind::Function), ("aggregate", ObjectKind::Aggregate)];

/// The first words of PostgreSQL's other kinds of object.
const OTHER_KINDS: &str = "access aggregate cast collation constraint conversion database default \
    domain event extension foreign function global group language large local operator owned \
    policy procedural procedure publication recursive role routine rule server \
    subscription tablespace text transform trigger user";

/// The index methods of PostgreSQL and its usual extensions that Freshet lacks.
const OTHER_METHODS: [&str; 6] = ["gin", "gist", "spgist", "rtree", "bloom", "ivfflat"];

impl Parser<'_> {
    /// The kind of object after `command`.
    pub fn object_kind(&mut self, command: &str) -> Result<ObjectKind> {
        if OTHER_KINDS.split(' ').any(|word| self.sees(word)) {
            return Err(self.unsupported(format!("{command} {}", self.peek(0).to_uppercase())));
        }
        self.choose(OBJECT_KINDS).ok_or_else(|| self.unexpected())
    }

    pub fn create(&mut self) -> Result<Define> {
        let (or_replace, unique) = (self.eat("or replace"), self.eat("unique"));
        let temporary = ["temp", "temporary", "local temp", "local temporary", "global temporary"]
            .iter()
            .any(|words| self.eat(words));
        let is_unlogged = !temporary && self.eat("unlogged");
        let start = self.next;
        match self.choose(ROUTINE_KINDS) {
            Some(_) if temporary || unique || is_unlogged => return Err(self.unexpected()),
            Some(ObjectKind::Function) => return self.create_function(or_replace),
            Some(_) => return self.create_aggregate(or_replace),
            None if self.eat("extension") => return self.create_extension(),
            None => {}
        }
        let kind = self.object_kind("CREATE")?;
        let is_view = matches!(kind, ObjectKind::View | ObjectKind::MaterializedView);
        let may_be_temporary =
            matches!(kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Sequence);
        if is_unlogged && kind == ObjectKind::MaterializedView {
            return Err(self.unsupported("an unlogged materialized view"));
        }
        if temporary && !may_be_temporary
            || is_unlogged && !matches!(kind, ObjectKind::Table | ObjectKind::Sequence)
            || or_replace && !is_view
            || unique && kind != ObjectKind::Index
        {
            self.next = start;
            return Err(self.unexpected());
        }
        match kind {
            ObjectKind::Schema => {
                let if_not_exists = self.eat("if not exists");
                let name = (!self.sees("authorization")).then(|| self.ident()).transpose()?;
                let owner = self.after("authorization", Self::role_name)?;
                let name = name.or(owner.clone()).ok_or_else(|| self.unexpected())?;
                if self.sees("create") || self.sees("grant") {
                    return Err(self.unsupported("CREATE SCHEMA with elements"));
                }
                Ok(Define::Schema { name, if_not_exists, owner })
            }
            ObjectKind::Sequence => {
                let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
                let mut options = self.sequence_options()?;
                options.is_unlogged = Some(is_unlogged);
                Ok(Define::Sequence { name, temporary, if_not_exists, options })
            }
            ObjectKind::Type => {
                let name = self.name()?;
                if !self.eat("as enum (") {
                    return Err(self.unsupported("CREATE TYPE other than AS ENUM"));
                }
                Ok(Define::Enum { name, labels: self.list_until(")", Self::string)? })
            }
            ObjectKind::Table => self.create_table(temporary, is_unlogged).map(Define::Table),
            ObjectKind::Source => self.create_source(),
            ObjectKind::Sink => self.create_sink(),
            ObjectKind::Secret => self.create_secret(),
            ObjectKind::Model => self.create_model(),
            ObjectKind::Function | ObjectKind::Aggregate => Err(self.unexpected()),
            ObjectKind::Index => self.create_index(unique).map(Define::Index),
            ObjectKind::View => self.create_view(false, or_replace, temporary).map(Define::View),
            ObjectKind::MaterializedView => {
                self.create_view(true, or_replace, false).map(Define::View)
            }
        }
    }

    /// Every PostgreSQL has `plpgsql`, so schemas ask for it whether they use it or not.
    fn create_extension(&mut self) -> Result<Define> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.ident()?);
        if name.text != "vector" && !(name.text == "plpgsql" && if_not_exists) {
            return Err(self.unsupported(format!("CREATE EXTENSION {}", name.text)));
        }
        self.eat("with");
        while self.eat("cascade")
            || self.after("schema", Self::ident)?.is_some()
            || self.after("version", Self::setting_value)?.is_some()
        {}
        Ok(Define::Extension(name))
    }

    pub fn drop(&mut self) -> Result<Define> {
        if let Some(kind) = self.choose(ROUTINE_KINDS) {
            let (if_exists, signatures) = (self.eat("if exists"), self.list(Self::signature)?);
            return Ok(Define::DropFunctions {
                kind,
                signatures,
                if_exists,
                cascade: self.cascade(),
            });
        }
        let kind = self.object_kind("DROP")?;
        // No index ever blocks a writer.
        let _ = kind == ObjectKind::Index && self.eat("concurrently");
        let (if_exists, names) = (self.eat("if exists"), self.list(Self::name)?);
        Ok(Define::Drop { kind, names, if_exists, cascade: self.cascade() })
    }

    pub fn cascade(&mut self) -> bool {
        !self.eat("restrict") && self.eat("cascade")
    }

    pub fn comment(&mut self) -> Result<Define> {
        if let Some(kind) = self.choose(ROUTINE_KINDS) {
            let (signature, text) = (self.signature()?, self.comment_text()?);
            return Ok(Define::AlterFunction {
                kind,
                signature,
                change: FunctionChange::Comment(text),
            });
        }
        let (kind, name, part) = if self.eat("column") {
            let mut name = self.name()?;
            let column = name
                .parts
                .pop()
                .filter(|_| !name.parts.is_empty())
                .ok_or_else(|| self.unexpected())?;
            let part = Part::Column(Ident { text: column, at: name.at });
            (ObjectKind::Table, name, Some(part))
        } else if let Some(constraint) = self.after("constraint", Self::ident)? {
            self.expect("on")?;
            if self.sees("domain") && !matches!(self.peek(1), "is" | ".") {
                return Err(self.unsupported("a domain"));
            }
            (ObjectKind::Table, self.name()?, Some(Part::Constraint(constraint)))
        } else {
            (self.object_kind("COMMENT ON")?, self.name()?, None)
        };
        Ok(Define::Comment { kind, name, part, text: self.comment_text()? })
    }

    fn comment_text(&mut self) -> Result<Option<String>> {
        self.expect("is")?;
        let text = if self.eat("null") { None } else { Some(self.string()?) };
        Ok(text.filter(|text| !text.is_empty()))
    }

    fn create_view(
        &mut self,
        materialized: bool,
        or_replace: bool,
        temporary: bool,
    ) -> Result<CreateView> {
        let if_not_exists = materialized && !or_replace && self.eat("if not exists");
        let (name, columns) = (self.name()?, self.column_list()?);
        if !materialized && (self.sees("using") || self.sees("without")) {
            return Err(self.unexpected());
        }
        let mut options = self.table_storage()?;
        let zone = options.extract_if(.., |option| option.name.text == "timezone").last();
        let zone = zone.map(|it| TimeZone::parse(&it.value.unwrap_or_default())).transpose()?;
        if materialized {
            self.after("tablespace", Self::tablespace)?;
        }
        self.expect("as")?;
        let (start, query) = (self.at(), self.query()?);
        let span = start..self.end_of_last();
        self.refuse(&[
            "with check option",
            "with cascaded check option",
            "with local check option",
        ])?;
        let emits_on_close = materialized && self.eat("emit on window close");
        let with_data = !materialized || self.eat("with data") || !self.eat("with no data");
        Ok(CreateView {
            name,
            materialized,
            temporary,
            or_replace,
            if_not_exists,
            columns,
            options,
            query,
            span,
            with_data,
            emits_on_close,
            zone,
        })
    }

    fn create_index(&mut self, unique: bool) -> Result<CreateIndex> {
        // Every index is built while writes go on.
        self.eat("concurrently");
        let if_not_exists = self.eat("if not exists");
        let name = (if_not_exists || !self.sees("on")).then(|| self.ident()).transpose()?;
        self.expect("on")?;
        let relation = self.relation_name()?;
        let method = self.after("using", Self::ident)?;
        if let Some(method) = method.as_ref().filter(|it| OTHER_METHODS.contains(&&*it.text)) {
            let what = format!("the index method {}", method.text);
            return Err(Error::unsupported(what).with_position(method.at));
        }
        let (key, storage) = (self.enclosed_list(Self::index_part)?, self.index_storage()?);
        self.after("tablespace", Self::tablespace)?;
        let predicate = self.after("where", Self::spanned)?;
        Ok(CreateIndex { name, relation, unique, if_not_exists, method, key, storage, predicate })
    }
}
