//! Window functions over an input that is sorted by partition and order. It holds one partition
//! at a time, or as many as share a batch.

use std::sync::Arc;

use freshet_expr::window;
use freshet_expr::{SortKey, WindowCall};
use freshet_types::Result;

use crate::execution::Execution;
use crate::keys::{self, KeyColumn};
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, Stream};

pub struct Window {
    pub input: Node,
    pub partition: Vec<KeyColumn>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

impl Operator for Window {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let execution = request.execution.clone();
        let calls = self
            .calls
            .iter()
            .map(|call| window::Call::new(call, &self.order, &execution.context()));
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let input = self.input.open(request.all());
        let input = stream::whole_groups(input, self.input.types.clone(), self.partition.clone());
        Ok(stream::flat_map(input, move |mut batch| {
            let partitions = keys::encode(&batch, &self.input.types, &self.partition);
            let results =
                window::evaluate(&calls, &self.order, &batch, &partitions, &execution.context())?;
            batch.columns.extend(results);
            Ok(stream::pieces(batch))
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        let calls = list(self.calls.iter().map(|call| call.function.name()));
        Ok(format!("Window [{calls}] per [{}]", list(self.partition.iter().map(keys::describe))))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}
