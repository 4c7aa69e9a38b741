//! The physical plan: a tree of operators whose expressions name columns by position.

use std::fmt::Display;
use std::sync::Arc;

use freshet_types::{Batch, Result, Type, interrupt};
use hashbrown::HashSet;

use crate::access::Access;
use crate::execution::Execution;
use crate::operators::rounds::Round;
use crate::operators::scan::Scan;
use crate::stream::Stream;

pub trait Operator: Send + Sync {
    /// Starts a new pass over the rows. It is called when the first of them is wanted.
    fn open(self: Arc<Self>, request: Request) -> Result<Stream>;

    /// A line of `EXPLAIN`.
    fn describe(&self, execution: &Arc<Execution>) -> Result<String>;

    /// The input that runs in this operator's place, if it only chooses among its inputs.
    fn stand_in(&self, _execution: &Execution) -> Option<&Node> {
        None
    }

    fn inputs(&self) -> Vec<&Node> {
        Vec::new()
    }

    /// The attribute of a scan that `column` copies, if the rows with some of its values depend only
    /// on the scan's rows with those values. [`Request::asked`] reaches such a scan.
    fn origin(&self, _column: usize) -> Option<(&Scan, usize)> {
        None
    }

    /// A guess at how many rows it gives, by what its scans would read. It takes no filter into account.
    fn size(&self, request: &Request) -> usize {
        self.inputs().iter().fold(0, |rows: usize, input| rows.saturating_add(input.size(request)))
    }

    /// Whether the rows may never end, so that a reader must not ask for more than it needs.
    fn is_endless(&self) -> bool {
        self.inputs().iter().any(|input| input.endless)
    }
}

/// What a reader asks of one pass.
#[derive(Clone)]
pub struct Request {
    pub execution: Arc<Execution>,
    /// How many rows are likely to be read. It sizes the first batch, and limits nothing.
    pub wanted: Option<usize>,
    /// The rows that some scans below need give. A reader that asks so needs no order.
    pub asked: Vec<Asked>,
    /// The innermost enclosing round.
    pub round: Option<Arc<Round>>,
}

/// Rows of a scan outside `access` are of no use to the reader.
#[derive(Clone)]
pub struct Asked {
    /// The scan's [slot](crate::access::Paths::slot).
    pub scan: usize,
    pub access: Access,
}

impl Request {
    pub fn new(execution: Arc<Execution>) -> Self {
        Self { execution, wanted: None, asked: Vec::new(), round: None }
    }

    /// What to ask of an input that is read to its end, but only for the rows that are asked for.
    pub fn all_asked(&self) -> Self {
        Self { wanted: None, ..self.clone() }
    }

    /// What to ask of an input that is read to its end.
    pub fn all(&self) -> Self {
        Self {
            wanted: None,
            asked: Vec::new(),
            execution: self.execution.clone(),
            round: self.round.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Node {
    pub types: Arc<[Type]>,
    pub endless: bool,
    pub operator: Arc<dyn Operator>,
}

impl Node {
    pub fn new(types: impl Into<Arc<[Type]>>, operator: impl Operator + 'static) -> Self {
        Self { types: types.into(), endless: operator.is_endless(), operator: Arc::new(operator) }
    }

    /// A stream that does no work until it is read, and ends at its first error.
    pub fn open(&self, request: Request) -> Stream {
        Box::new(Pass::Waiting(self.operator.clone(), request))
    }

    #[recursive::recursive]
    pub fn size(&self, request: &Request) -> usize {
        self.operator.size(request)
    }

    #[recursive::recursive]
    pub fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        self.operator.origin(column)
    }

    /// A line for each operator. An input with several readers is shown under the first.
    pub fn explain(&self, execution: &Arc<Execution>) -> Result<Vec<String>> {
        let (mut lines, mut shown, mut pending) = (Vec::new(), HashSet::new(), vec![(self, 0)]);
        while let Some((node, depth)) = pending.pop() {
            if let Some(chosen) = node.operator.stand_in(execution) {
                pending.push((chosen, depth));
                continue;
            }
            lines.push(format!("{}{}", "  ".repeat(depth), node.operator.describe(execution)?));
            if shown.insert(Arc::as_ptr(&node.operator).cast::<()>()) {
                let inputs = node.operator.inputs().into_iter().rev();
                pending.extend(inputs.map(|input| (input, depth + 1)));
            }
        }
        Ok(lines)
    }
}

enum Pass {
    Waiting(Arc<dyn Operator>, Request),
    Running(Stream),
    Done,
}

impl Pass {
    #[recursive::recursive]
    fn advance(&mut self) -> Result<Option<Batch>> {
        let mut stream = match std::mem::replace(self, Self::Done) {
            Self::Waiting(operator, request) => operator.open(request)?,
            Self::Running(stream) => stream,
            Self::Done => return Ok(None),
        };
        // One batch may take much memory, so this does not wait for a tick.
        interrupt::check_now();
        let batch = stream.next().transpose()?;
        if batch.is_some() {
            *self = Self::Running(stream);
        }
        Ok(batch)
    }
}

impl Iterator for Pass {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// Items with commas between them, for [`Operator::describe`].
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
