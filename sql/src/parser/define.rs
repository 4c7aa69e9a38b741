//! `CREATE` and `DROP`.

use freshet_types::Result;

use super::ast::{
    ColumnDefinition, Constraint, ConstraintKind, CreateIndex, CreateTable, CreateView, Define,
    Ident, ObjectKind,
};
use super::tokens::Kind;
use super::{Parser, syntax};

const OBJECT_KINDS: &[(&str, ObjectKind)] = &[
    ("schema", ObjectKind::Schema),
    ("type", ObjectKind::Type),
    ("table", ObjectKind::Table),
    ("view", ObjectKind::View),
    ("materialized view", ObjectKind::MaterializedView),
    ("index", ObjectKind::Index),
];

/// The first words of PostgreSQL's other kinds of object.
const OTHER_KINDS: &str = "access aggregate cast collation constraint conversion database default \
    domain event extension foreign function global group language large local operator owned \
    policy procedural procedure publication recursive role routine rule sequence server statistics \
    subscription system tablespace temp temporary text transform trigger unlogged user";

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
        let start = self.next;
        let kind = self.object_kind("CREATE")?;
        let is_view = matches!(kind, ObjectKind::View | ObjectKind::MaterializedView);
        if or_replace && !is_view || unique && kind != ObjectKind::Index {
            self.next = start;
            return Err(self.unexpected());
        }
        match kind {
            ObjectKind::Schema => {
                let if_not_exists = self.eat("if not exists");
                self.refuse(&["authorization"])?;
                let name = self.ident()?;
                self.refuse(&["authorization"])?;
                Ok(Define::Schema { name, if_not_exists })
            }
            ObjectKind::Type => {
                let name = self.name()?;
                if !self.eat("as enum (") {
                    return Err(self.unsupported("CREATE TYPE other than AS ENUM"));
                }
                Ok(Define::Enum { name, labels: self.list_until(")", Self::string)? })
            }
            ObjectKind::Table => self.create_table().map(Define::Table),
            ObjectKind::Index => self.create_index(unique).map(Define::Index),
            ObjectKind::View => self.create_view(false, or_replace).map(Define::View),
            ObjectKind::MaterializedView => self.create_view(true, or_replace).map(Define::View),
        }
    }

    pub fn drop(&mut self) -> Result<Define> {
        let kind = self.object_kind("DROP")?;
        // No index ever blocks a writer.
        let _ = kind == ObjectKind::Index && self.eat("concurrently");
        let (if_exists, names) = (self.eat("if exists"), self.list(Self::name)?);
        Ok(Define::Drop { kind, names, if_exists, cascade: self.cascade() })
    }

    pub fn cascade(&mut self) -> bool {
        !self.eat("restrict") && self.eat("cascade")
    }

    fn create_table(&mut self) -> Result<CreateTable> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        if self.sees("as") {
            return Err(self.unsupported("CREATE TABLE AS"));
        }
        self.refuse(&["partition of", "of"])?;
        self.expect("(")?;
        self.list_until(")", |parser| {
            parser.refuse(&["like", "exclude using", "exclude ("])?;
            let name = parser.after("constraint", Self::ident)?;
            match parser.constraint(None)? {
                Some(kind) => constraints.push(Constraint { name, kind }),
                None if name.is_some() => return Err(parser.unexpected()),
                None => columns.push(parser.column_definition(&mut constraints)?),
            }
            Ok(())
        })?;
        self.refuse(&["inherits", "partition by", "using"])?;
        let options = self.after("with", Self::settings)?.unwrap_or_default();
        self.refuse(&["on commit", "tablespace"])?;
        Ok(CreateTable { name, if_not_exists, columns, constraints, options })
    }

    pub fn column_definition(
        &mut self,
        constraints: &mut Vec<Constraint>,
    ) -> Result<ColumnDefinition> {
        let (name, ty) = (self.ident()?, self.type_name()?);
        let (mut not_null, mut default) = (None, None);
        loop {
            self.refuse(&["collate", "generated", "storage", "compression"])?;
            let (at, constraint_name) = (self.at(), self.after("constraint", Self::ident)?);
            if let Some(declared) = self.choose(&[("not null", true), ("null", false)]) {
                if *not_null.get_or_insert(declared) != declared {
                    let clash = "conflicting NULL/NOT NULL declarations";
                    return Err(syntax(format!("{clash} for column \"{}\"", name.text), at));
                }
            } else if self.eat("default") {
                if default.replace(self.expr()?).is_some() {
                    let clash = "multiple default values specified";
                    return Err(syntax(format!("{clash} for column \"{}\"", name.text), at));
                }
            } else if let Some(kind) = self.constraint(Some(&name))? {
                constraints.push(Constraint { name: constraint_name, kind });
            } else if constraint_name.is_some() {
                return Err(self.unexpected());
            } else {
                return Ok(ColumnDefinition {
                    name,
                    ty,
                    not_null: not_null == Some(true),
                    default,
                });
            }
        }
    }

    /// A constraint of the table, or one written on `column`.
    pub fn constraint(&mut self, column: Option<&Ident>) -> Result<Option<ConstraintKind>> {
        self.refuse(&["check", "references", "foreign key"])?;
        let Some(primary) = self.choose(&[("primary key", true), ("unique", false)]) else {
            return Ok(None);
        };
        self.refuse(&["nulls not distinct"])?;
        self.eat("nulls distinct");
        let columns = match column {
            Some(column) => vec![column.clone()],
            None => self.enclosed_list(Self::ident)?,
        };
        self.refuse(&["include", "with", "using index", "deferrable", "initially deferred"])?;
        while self.eat("not deferrable") || self.eat("initially immediate") {}
        Ok(Some(ConstraintKind::Key { primary, columns }))
    }

    fn create_view(&mut self, materialized: bool, or_replace: bool) -> Result<CreateView> {
        let if_not_exists = materialized && !or_replace && self.eat("if not exists");
        let (name, columns) = (self.name()?, self.column_list()?);
        let options = self.after("with", Self::settings)?.unwrap_or_default();
        self.refuse(&["using", "tablespace"])?;
        self.expect("as")?;
        let (start, query) = (self.at(), self.query()?);
        let span = start..self.end_of_last();
        self.refuse(&[
            "with check option",
            "with cascaded check option",
            "with local check option",
        ])?;
        let with_data = !materialized || self.eat("with data") || !self.eat("with no data");
        Ok(CreateView {
            name,
            materialized,
            or_replace,
            if_not_exists,
            columns,
            options,
            query,
            span,
            with_data,
        })
    }

    fn create_index(&mut self, unique: bool) -> Result<CreateIndex> {
        // Every index is built while writes go on.
        self.eat("concurrently");
        let if_not_exists = self.eat("if not exists");
        let name = (if_not_exists || !self.sees("on")).then(|| self.ident()).transpose()?;
        self.expect("on")?;
        let relation = self.relation_name()?;
        if self.eat("using") && !self.eat("btree") {
            return Err(self.unsupported(format!("the index method {}", self.source(0))));
        }
        let key = self.enclosed_list(|parser| {
            if parser.sees("(") || parser.peek(1) == "(" {
                return Err(parser.unsupported("an index on an expression"));
            }
            let key = (parser.ident()?, parser.direction());
            match parser.kind(0) {
                Kind::Word(_) => {
                    Err(parser.unsupported("a collation or operator class in an index"))
                }
                _ => Ok(key),
            }
        })?;
        self.refuse(&["include", "nulls not distinct", "with", "tablespace"])?;
        self.eat("nulls distinct");
        if self.sees("where") {
            return Err(self.unsupported("a partial index"));
        }
        Ok(CreateIndex { name, relation, unique, if_not_exists, key })
    }
}
