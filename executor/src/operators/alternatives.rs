//! Plans for the same rows, of which an execution runs the one that suits the index that it chose.

use std::sync::Arc;

use freshet_types::Result;

use crate::access::Paths;
use crate::execution::Execution;
use crate::node::{Node, Operator, Request};
use crate::stream::Stream;

pub struct Alternatives {
    pub paths: Arc<Paths>,
    /// One for each variant of [`Sorted`](crate::access::Sorted) at the scan.
    pub nodes: [Node; 3],
}

impl Alternatives {
    fn chosen(&self, execution: &Execution) -> &Node {
        &self.nodes[execution.choice(&self.paths).sorted as usize]
    }
}

impl Operator for Alternatives {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        Ok(self.chosen(&request.execution).open(request))
    }

    fn describe(&self, execution: &Arc<Execution>) -> Result<String> {
        self.chosen(execution).operator.describe(execution)
    }

    fn inputs(&self) -> Vec<&Node> {
        self.nodes.iter().collect()
    }

    fn size(&self, request: &Request) -> usize {
        self.chosen(&request.execution).size(request)
    }

    fn stand_in(&self, execution: &Execution) -> Option<&Node> {
        Some(self.chosen(execution))
    }
}
