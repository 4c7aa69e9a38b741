//! The exchange of runs among the workers of all nodes, through a timely dataflow that lasts for one stage.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use freshet_storage::Run;
use freshet_types::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

use super::Interrupt;

/// How often a worker that waits for other nodes asks whether to give up.
const POLL: Duration = Duration::from_millis(20);

pub(crate) fn unshared(run: Arc<Run>) -> Run {
    Arc::try_unwrap(run).unwrap_or_else(|shared| shared.suffix(&[]))
}

/// A run on its way to a worker. Between threads it is not copied.
#[derive(Clone, Serialize, Deserialize)]
struct Parcel {
    to: usize,
    #[serde(serialize_with = "write_run", deserialize_with = "read_run")]
    run: Arc<Run>,
}

fn write_run<S: Serializer>(run: &Arc<Run>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(run.bytes())
}

fn read_run<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Run>, D::Error> {
    let run = Run::parse(0, <&[u8]>::deserialize(deserializer)?.to_vec());
    run.map(Arc::new).ok_or_else(|| serde::de::Error::custom("a torn run"))
}

/// One worker's end of the exchange.
pub(crate) struct Peer<'a> {
    pub(super) worker: &'a mut Worker,
    /// Other workers may never answer.
    pub(super) interrupt: &'a Interrupt,
}

impl Peer<'_> {
    /// Its number among the workers of all nodes.
    pub fn number(&self) -> usize {
        self.worker.index()
    }

    /// Sends runs to the workers that they are for, and waits for all that are for this one.
    pub fn exchange(self, runs: Vec<(usize, Run)>) -> Result<Vec<Run>> {
        let received = Rc::new(RefCell::new(Vec::new()));
        let inbox = received.clone();
        let (mut input, probe) = (InputHandle::new(), ProbeHandle::<u64>::new());
        self.worker.dataflow(|scope| {
            scope
                .input_from(&mut input)
                .container::<Vec<Parcel>>()
                .exchange(|parcel| parcel.to as u64)
                .inspect(move |parcel| inbox.borrow_mut().push(parcel.run.clone()))
                .probe_with(&probe);
        });
        for (to, run) in runs {
            input.send(Parcel { to, run: Arc::new(run) });
        }
        input.close();
        while self.worker.has_dataflows() {
            if let Err(error) = (self.interrupt)() {
                self.worker
                    .installed_dataflows()
                    .into_iter()
                    .for_each(|id| self.worker.drop_dataflow(id));
                return Err(error);
            }
            self.worker.step_or_park(Some(POLL));
        }
        Ok(received.take().into_iter().map(unshared).collect())
    }
}
