//! The one table of functions and operators, and the handles that plans hold into it.
//!
//! An entry is a declaration (see [`Signature::parse`]) and a kernel:
//!
//! ```text
//! table.rows("+(date, int4) -> date", |row| Ok(Value::Int(add_days(row.int(0), row.int(1))?)));
//! table.text("upper(text) -> text", |row, out| Ok(upper(row.text(0), out))).infallible();
//! ```
//!
//! Unless it is marked otherwise, an entry is strict (NULL in, NULL out, and its kernel never sees
//! that row), may fail, and depends on its arguments alone.

mod call;
mod row;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
pub(crate) use call::{Argument, Call};
use freshet_types::{Notation, Result, Style, TimeZone, Value};
use hashbrown::HashMap;
pub(crate) use row::{Registers, Row};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::Task;
use crate::resolve::Signature;
use crate::{Context, Expr, HostFunction};

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    crate::functions::register(&mut table);
    table
});

type BatchKernel = dyn Fn(&Call) -> Result<ArrayRef> + Send + Sync;
type SessionKernel = dyn Fn(Row, &Context) -> Result<Value> + Send + Sync;
type SetKernel = Box<dyn Fn(Row) -> Result<Set> + Send + Sync>;

/// The rows that one call gives, lazily. A row of several columns is a `Value::List`.
pub(crate) type Set = Box<dyn Iterator<Item = Result<Value>> + Send>;

pub(crate) enum Kernel {
    Batch(Box<BatchKernel>),
    /// Reads what is fixed for a statement, such as its time or its user.
    Session(Box<SessionKernel>),
    /// Computed by the statement's [`Host`](crate::Host).
    Host(HostFunction),
    Model(Task),
}

type ValueKernel = dyn Fn(Row) -> Result<Value> + Send + Sync;
type TextKernel = dyn Fn(Row, &mut String) -> Result<()> + Send + Sync;

/// What a [`Program`](crate::program::Program) calls for one row.
pub(crate) enum RowKernel {
    Value(Arc<ValueKernel>),
    /// Appends the result to an empty buffer.
    Text(Arc<TextKernel>),
}

pub(crate) struct Entry<K> {
    /// The declaration up to its result, without spaces: what a stored plan calls the entry.
    key: String,
    pub signature: Signature,
    pub kernel: K,
    /// Without one, a program evaluates a call as a batch of one row.
    pub row_kernel: Option<RowKernel>,
    pub strict: bool,
    can_fail: fn(&[Expr]) -> bool,
    uses_zone: bool,
    prints: bool,
    volatile: bool,
    is_clock: bool,
}

impl<K> Entry<K> {
    /// Gives a function of batches a kernel for one row too, with the same results and errors.
    pub fn for_row(
        &mut self,
        kernel: impl Fn(Row) -> Result<Value> + Send + Sync + 'static,
    ) -> &mut Self {
        self.row_kernel = Some(RowKernel::Value(Arc::new(kernel)));
        self
    }

    /// The kernel is given NULL arguments too.
    pub fn takes_nulls(&mut self) -> &mut Self {
        self.strict = false;
        self
    }

    pub fn infallible(&mut self) -> &mut Self {
        self.fails_if(|_| false)
    }

    /// Whether a call can fail is decided by looking at its arguments, such as a literal pattern.
    pub fn fails_if(&mut self, can_fail: fn(&[Expr]) -> bool) -> &mut Self {
        self.can_fail = can_fail;
        self
    }

    /// The kernel reads the time zone.
    pub fn zoned(&mut self) -> &mut Self {
        self.uses_zone = true;
        self
    }

    /// The kernel writes its arguments as text, so their types say whether it reads the time zone
    /// and the style.
    pub fn prints(&mut self) -> &mut Self {
        self.prints = true;
        self
    }

    pub fn clock(&mut self) -> &mut Self {
        self.is_clock = true;
        self.infallible()
    }

    /// Each row may get another result from the same arguments.
    pub fn volatile(&mut self) -> &mut Self {
        self.volatile = true;
        self
    }
}

type Overloads<K> = HashMap<String, Vec<Entry<K>>>;

#[derive(Default)]
pub(crate) struct Table {
    scalars: Overloads<Kernel>,
    sets: Overloads<SetKernel>,
}

impl Table {
    /// Adds a function whose kernel does a whole batch, NULLs included: for the hot ones.
    pub fn batch(
        &mut self,
        declaration: &str,
        kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> &mut Entry<Kernel> {
        add(&mut self.scalars, declaration, Kernel::Batch(Box::new(kernel)))
    }

    /// Adds a function whose kernel gives one row's value.
    pub fn rows(
        &mut self,
        declaration: &str,
        kernel: impl Fn(Row) -> Result<Value> + Send + Sync + 'static,
    ) -> &mut Entry<Kernel> {
        let kernel = Arc::new(kernel);
        let for_row = RowKernel::Value(kernel.clone());
        let entry = self.batch(declaration, move |call| call.map(&mut &*kernel));
        entry.row_kernel = Some(for_row);
        entry
    }

    /// Adds a function whose kernel appends one row's text to an empty buffer.
    pub fn text(
        &mut self,
        declaration: &str,
        kernel: impl Fn(Row, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Entry<Kernel> {
        let kernel = Arc::new(kernel);
        let for_row = RowKernel::Text(kernel.clone());
        let entry = self.batch(declaration, move |call| call.map_text(&mut &*kernel));
        entry.row_kernel = Some(for_row);
        entry
    }

    /// Adds a function of the session or the clock, whose result is fixed for a statement.
    pub fn session(
        &mut self,
        declaration: &str,
        kernel: impl Fn(Row, &Context) -> Result<Value> + Send + Sync + 'static,
    ) -> &mut Entry<Kernel> {
        add(&mut self.scalars, declaration, Kernel::Session(Box::new(kernel)))
    }

    pub fn host(&mut self, declaration: &str, function: HostFunction) -> &mut Entry<Kernel> {
        add(&mut self.scalars, declaration, Kernel::Host(function))
    }

    pub fn model(&mut self, declaration: &str, task: Task) {
        add(&mut self.scalars, declaration, Kernel::Model(task));
    }

    /// Adds a function that returns a set.
    pub fn set(
        &mut self,
        declaration: &str,
        kernel: impl Fn(Row) -> Result<Set> + Send + Sync + 'static,
    ) -> &mut Entry<SetKernel> {
        add(&mut self.sets, declaration, Box::new(kernel))
    }
}

fn add<'a, K>(overloads: &'a mut Overloads<K>, declaration: &str, kernel: K) -> &'a mut Entry<K> {
    let signature = Signature::parse(declaration);
    let key = declaration[..=declaration.find(')').expect("it was parsed")].replace(' ', "");
    let entries = overloads.entry_ref(&signature.name).or_default();
    assert!(entries.iter().all(|entry| entry.key != key), "{key} is declared twice");
    entries.push_mut(Entry {
        key,
        signature,
        kernel,
        row_kernel: None,
        strict: true,
        can_fail: |_| true,
        uses_zone: false,
        prints: false,
        volatile: false,
        is_clock: false,
    })
}

macro_rules! handle {
    ($(#[$doc:meta])* $handle:ident, $kernel:ty, $overloads:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $handle(pub(crate) &'static Entry<$kernel>);

        impl $handle {
            /// Every overload of every name, in no order.
            pub fn all() -> impl Iterator<Item = Self> {
                TABLE.$overloads.values().flatten().map(Self)
            }

            /// The overloads of `name`.
            pub fn named(name: &str) -> impl Iterator<Item = Self> + use<> {
                TABLE.$overloads.get(name).into_iter().flatten().map(Self)
            }

            /// The entry with a key such as `substr(text,int4)`.
            pub fn find(key: &str) -> Option<Self> {
                Self::named(key.split_once('(')?.0).find(|handle| handle.0.key == key)
            }

            pub fn name(&self) -> &'static str {
                &self.0.signature.name
            }

            pub fn signature(&self) -> &'static Signature {
                &self.0.signature
            }

            /// Whether a NULL argument always gives NULL, or no rows.
            pub fn is_strict(&self) -> bool {
                self.0.strict
            }

            pub fn uses_zone(&self) -> bool {
                self.0.uses_zone
            }
        }

        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self.0, other.0)
            }
        }

        impl Eq for $handle {}

        impl Hash for $handle {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.key.hash(state);
            }
        }

        impl fmt::Debug for $handle {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0.key)
            }
        }

        impl Serialize for $handle {
            fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0.key)
            }
        }

        impl<'de> Deserialize<'de> for $handle {
            fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                let key = String::deserialize(from)?;
                Self::find(&key).ok_or_else(|| de::Error::custom(format!("unknown function {key}")))
            }
        }
    };
}

handle!(
    /// One overload of a scalar function or an operator.
    Function, Kernel, scalars
);
handle!(
    /// One overload of a function that returns a set.
    SetFunction, SetKernel, sets
);

impl Function {
    pub fn is_volatile(&self) -> bool {
        self.0.volatile
    }

    pub(crate) fn prints(&self) -> bool {
        self.0.prints
    }

    /// Whether it changes the session or the database, or reads what another call may change.
    pub fn has_effects(&self) -> bool {
        self.is_volatile() && self.is_hosted()
    }

    /// Whether it reads the session or the clock.
    pub fn reads_session(&self) -> bool {
        matches!(self.0.kernel, Kernel::Session(_) | Kernel::Host(_))
    }

    /// What it asks of a model.
    pub fn task(&self) -> Option<Task> {
        if let Kernel::Model(task) = self.0.kernel { Some(task) } else { None }
    }

    /// Whether it gives the time of the transaction, in some form.
    pub fn is_clock(&self) -> bool {
        self.0.is_clock
    }

    pub fn is_hosted(&self) -> bool {
        self.hosted().is_some()
    }

    /// What it asks of the host.
    pub fn hosted(&self) -> Option<HostFunction> {
        if let Kernel::Host(function) = self.0.kernel { Some(function) } else { None }
    }

    /// Whether the function itself can fail on some values of these arguments.
    pub fn can_fail(&self, arguments: &[Expr]) -> bool {
        (self.0.can_fail)(arguments)
    }

    /// The zone and the style of a call that has pinned these. A kernel sees the context's only if
    /// its entry says that it reads them, so that a statement and a view agree on all others.
    pub(crate) fn notation<'a>(
        &self,
        zone: &'a Option<TimeZone>,
        style: Option<Style>,
        context: &Context<'a>,
    ) -> Notation<'a> {
        let style = if self.prints() { style } else { Some(style.unwrap_or_default()) };
        match self.prints() || self.uses_zone() {
            true => context.notation(zone, style),
            false => Context::default().notation(zone, style),
        }
    }
}
