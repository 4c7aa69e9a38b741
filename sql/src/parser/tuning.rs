//! The clauses and statements that only tune PostgreSQL.

use std::collections::HashSet;

use freshet_types::{Error, Result, SqlState};

use super::ast::{
    ColumnTune, CreateStatistics, Define, Ident, IndexPart, IndexStorage, ObjectKind, Reindexed,
    Setting, Spanned, StatisticsChange, StatisticsCommand, Tune,
};
use super::tokens::Kind;
use super::{Parser, syntax};
use crate::catalog::ReplicaIdentity;

/// Freshet has no oids in rows, row security or triggers, so these actions have nothing to do.
const IDLE_ACTIONS: [&str; 7] = [
    "set without oids",
    "set access method default",
    "disable row level security",
    "no force row level security",
    "enable trigger all",
    "enable trigger user",
    "disable trigger user",
];

impl Parser<'_> {
    /// `(name [= value], ...)`, where a name may have a prefix such as `toast.`.
    pub fn storage_options(&mut self) -> Result<Vec<Setting>> {
        let mut seen = HashSet::new();
        self.enclosed_list(|parser| {
            let name = parser.any_name()?;
            let name = Ident { text: name.to_string(), at: name.at };
            let has_value = parser.eat("=") || !matches!(parser.peek(0), "," | ")");
            let value = if has_value { Some(parser.setting_value()?) } else { None };
            if !seen.insert(name.text.clone()) {
                let message = format!("parameter \"{}\" specified more than once", name.text);
                return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
            }
            Ok(Setting { name, value, columns: Vec::new(), secret: None })
        })
    }

    /// The list after `RESET`.
    pub fn reset_options(&mut self) -> Result<Vec<Setting>> {
        let options = self.storage_options()?;
        match options.iter().find(|option| option.value.is_some()) {
            Some(it) => Err(syntax("RESET must not include values for parameters", it.name.at)),
            None => Ok(options),
        }
    }

    /// `[USING heap] [WITH (...) | WITHOUT OIDS]`.
    pub fn table_storage(&mut self) -> Result<Vec<Setting>> {
        self.after("using", Self::table_method)?;
        if self.eat("without oids") {
            return Ok(Vec::new());
        }
        Ok(self.after("with", Self::storage_options)?.unwrap_or_default())
    }

    fn table_method(&mut self) -> Result<()> {
        let Ident { text, at } = self.ident()?;
        let (code, fault) = match text.as_str() {
            "heap" => return Ok(()),
            "btree" | "hash" | "brin" | "hnsw" | "gin" | "gist" | "spgist" => {
                (SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, "is not of type TABLE")
            }
            _ => (SqlState::UNDEFINED_OBJECT, "does not exist"),
        };
        Err(Error::new(code, format!("access method \"{text}\" {fault}")).with_position(at))
    }

    /// The name of the one tablespace.
    pub fn tablespace(&mut self) -> Result<()> {
        let Ident { text, at } = self.ident()?;
        let error = match text.as_str() {
            "pg_default" => return Ok(()),
            "pg_global" => Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                "only shared relations can be placed in pg_global tablespace",
            ),
            _ => Error::new(
                SqlState::UNDEFINED_OBJECT,
                format!("tablespace \"{text}\" does not exist"),
            ),
        };
        Err(error.with_position(at))
    }

    /// `[STORAGE …] [COMPRESSION …]`, after the type of a new column.
    pub fn column_storage(&mut self) -> Result<Vec<ColumnTune>> {
        let storage = self.after("storage", Self::label)?.map(ColumnTune::Storage);
        let compression = self.after("compression", Self::label)?.map(ColumnTune::Compression);
        Ok(storage.into_iter().chain(compression).collect())
    }

    /// A column, a call or an expression in parentheses.
    fn key_value(&mut self) -> Result<Spanned> {
        let (start, expr) = (self.at(), self.primary()?);
        Ok(Spanned { expr, span: start..self.end_of_last() })
    }

    pub fn index_part(&mut self) -> Result<IndexPart> {
        let (value, collation) = (self.key_value()?, self.after("collate", Self::name)?);
        if let Some(collation) = &collation {
            super::collation(collation)?;
        }
        let (mut class, mut class_options) = (None, Vec::new());
        if self.sees_ident() && !self.sees("nulls first") && !self.sees("nulls last") {
            class = Some(self.name()?);
            if self.sees("(") {
                class_options = self.storage_options()?;
            }
        }
        let (start, order) = (self.next, self.direction());
        let order = (self.next > start).then_some(order);
        Ok(IndexPart { value, collation, class, class_options, order })
    }

    /// `[INCLUDE (...)] [WITH (...)]`.
    pub fn index_storage(&mut self) -> Result<IndexStorage> {
        let included = self.after("include", |parser| parser.enclosed_list(Self::ident))?;
        self.refuse(&["nulls not distinct"])?;
        self.eat("nulls distinct");
        let options = self.after("with", Self::storage_options)?;
        Ok(IndexStorage {
            included: included.unwrap_or_default(),
            options: options.unwrap_or_default(),
        })
    }

    /// An action of `ALTER`. Reads nothing if the action is another.
    pub fn tune(&mut self) -> Result<Option<Tune>> {
        let identities = [
            ("replica identity default", ReplicaIdentity::Default),
            ("replica identity nothing", ReplicaIdentity::Nothing),
            ("replica identity full", ReplicaIdentity::Full),
        ];
        Ok(Some(if IDLE_ACTIONS.iter().any(|action| self.eat(action)) {
            Tune::Nothing
        } else if self.eat("set tablespace") {
            self.tablespace().and(Ok(Tune::Nothing))?
        } else if self.eat("set access method") {
            self.table_method().and(Ok(Tune::Nothing))?
        } else if self.eat("disable trigger all") {
            Tune::DisableTriggers
        } else if let Some(is) = self.choose(&[("set logged", true), ("set unlogged", false)]) {
            Tune::Logged(is)
        } else if self.eat("cluster on") {
            Tune::Cluster(Some(self.ident()?))
        } else if self.eat("set without cluster") {
            Tune::Cluster(None)
        } else if let Some(identity) = self.choose(&identities) {
            Tune::ReplicaIdentity(identity, None)
        } else if self.eat("replica identity using index") {
            Tune::ReplicaIdentity(ReplicaIdentity::Index, Some(self.ident()?))
        } else {
            return self.tune_column();
        }))
    }

    fn tune_column(&mut self) -> Result<Option<Tune>> {
        let start = self.next;
        if self.sees("alter constraint") || !self.eat("alter column") && !self.eat("alter") {
            return Ok(None);
        }
        if *self.kind(0) == Kind::Number {
            let number = self.integer()?;
            self.expect("set statistics")?;
            return Ok(Some(Tune::Part { number, target: self.statistics_target()? }));
        }
        let name = self.ident()?;
        let tune = if self.eat("set statistics") {
            ColumnTune::Statistics(self.statistics_target()?)
        } else if self.eat("set storage") {
            ColumnTune::Storage(self.label()?)
        } else if self.eat("set compression") {
            ColumnTune::Compression(self.label()?)
        } else if self.sees("set (") && self.eat("set") {
            ColumnTune::Options { options: self.storage_options()?, is_reset: false }
        } else if self.eat("reset") {
            ColumnTune::Options { options: self.reset_options()?, is_reset: true }
        } else {
            self.next = start;
            return Ok(None);
        };
        Ok(Some(Tune::Column(name, tune)))
    }

    fn statistics_target(&mut self) -> Result<i64> {
        if self.eat("default") { Ok(-1) } else { self.integer() }
    }

    /// `REINDEX`, `CLUSTER`, or a statement about statistics. Reads nothing if it is another.
    pub fn tuning_statement(&mut self) -> Result<Option<Define>> {
        let command = if self.eat("reindex") {
            return self.reindex().map(Some);
        } else if self.eat("cluster") {
            return self.cluster().map(Some);
        } else if self.eat("create statistics") {
            StatisticsCommand::Create(self.create_statistics()?)
        } else if self.eat("alter statistics") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            StatisticsCommand::Alter { name, if_exists, change: self.statistics_change()? }
        } else if self.eat("drop statistics") {
            let (if_exists, names) = (self.eat("if exists"), self.list(Self::name)?);
            self.cascade();
            StatisticsCommand::Drop { names, if_exists }
        } else if self.eat("comment on statistics") {
            let name = self.name()?;
            self.expect("is")?;
            let text = if self.eat("null") { None } else { Some(self.string()?) };
            let change = StatisticsChange::Comment(text.filter(|text| !text.is_empty()));
            StatisticsCommand::Alter { name, if_exists: false, change }
        } else {
            return Ok(None);
        };
        Ok(Some(Define::Statistics(command)))
    }

    fn create_statistics(&mut self) -> Result<CreateStatistics> {
        let if_not_exists = self.eat("if not exists");
        let name = if if_not_exists || self.sees_ident() { Some(self.name()?) } else { None };
        let kinds = self.column_list()?;
        self.expect("on")?;
        let parts = self.list(Self::key_value)?;
        self.expect("from")?;
        let relation = self.relation_name()?;
        if !self.is_at_end() {
            return Err(self.unsupported("CREATE STATISTICS on other than one relation"));
        }
        Ok(CreateStatistics { name, if_not_exists, kinds, parts, relation })
    }

    fn statistics_change(&mut self) -> Result<StatisticsChange> {
        Ok(if self.eat("rename to") {
            StatisticsChange::Rename(self.ident()?)
        } else if self.eat("owner to") {
            StatisticsChange::Owner(self.role_name()?)
        } else if self.eat("set schema") {
            StatisticsChange::Schema(self.ident()?)
        } else {
            self.expect("set statistics")?;
            StatisticsChange::Target(self.statistics_target()?)
        })
    }

    /// The options in parentheses, if there are any.
    fn utility_options(&mut self, command: &str, known: &[&str]) -> Result<Vec<Setting>> {
        let options = if self.sees("(") { self.settings()? } else { Vec::new() };
        match options.iter().find(|option| !known.contains(&option.name.text.as_str())) {
            Some(Setting { name, .. }) => {
                Err(syntax(format!("unrecognized {command} option \"{}\"", name.text), name.at))
            }
            None => Ok(options),
        }
    }

    fn reindex(&mut self) -> Result<Define> {
        let options =
            self.utility_options("REINDEX", &["verbose", "concurrently", "tablespace"])?;
        let kinds = [
            ("index", Some(ObjectKind::Index)),
            ("table", Some(ObjectKind::Table)),
            ("schema", Some(ObjectKind::Schema)),
            ("database", None),
            ("system", None),
        ];
        let kind = self.choose(&kinds).ok_or_else(|| self.unexpected())?;
        let is_concurrent = self.eat("concurrently")
            || options.iter().any(|Setting { name, value, .. }| {
                name.text == "concurrently"
                    && value.as_deref().and_then(crate::parameter::boolean) != Some(false)
            });
        let target = match kind {
            Some(kind) => Reindexed::Named(kind, self.name()?),
            None if self.is_at_end() => Reindexed::Database(None),
            None => Reindexed::Database(Some(self.ident()?)),
        };
        Ok(Define::Reindex { target, is_concurrent })
    }

    fn cluster(&mut self) -> Result<Define> {
        self.utility_options("CLUSTER", &["verbose"])?;
        self.eat("verbose");
        if self.is_at_end() {
            return Ok(Define::Cluster { table: None, index: None });
        }
        if self.peek(1) == "on" {
            let index = Some(self.ident()?);
            return Ok(Define::Cluster { index, table: self.after("on", Self::name)? });
        }
        Ok(Define::Cluster { table: Some(self.name()?), index: self.after("using", Self::ident)? })
    }
}
