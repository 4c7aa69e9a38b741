//! Tells a client how its long statement is getting on, in notices.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use freshet_database::monitor::Pace;
use freshet_types::{Result, Value};

use super::socket::Socket;
use crate::{Outcome, Prepared, Session, Severity};

/// A definition may fill a view, which keeps this thread inside the engine. So another has the
/// socket meanwhile.
pub fn execute(
    socket: &mut Socket,
    session: &mut Session,
    prepared: &Prepared,
    parameters: Vec<Value>,
) -> Result<Outcome> {
    socket.begin_answer();
    if !prepared.parsed().defines() || !session.sends(Severity::Notice) {
        return session.execute(prepared, parameters);
    }
    let (database, id) = (session.database().shared.clone(), Some(session.id()));
    let (running, ended) = mpsc::channel::<()>();
    let report = move || {
        let mut pace = Pace::start();
        while ended.recv_timeout(pace.time_left()) == Err(RecvTimeoutError::Timeout) {
            let task = database.monitor.tasks().into_iter().rfind(|task| task.session == id);
            if let (true, Some(task)) = (pace.is_due(), task) {
                // If the client has gone, the statement's own answer finds that out.
                socket.send_notice("NOTICE", &task.notice()).and_then(|()| socket.flush()).ok();
            }
        }
    };
    thread::scope(|scope| {
        let _running = running;
        // Without a thread the statement runs in silence.
        thread::Builder::new().name("progress".into()).spawn_scoped(scope, report).ok();
        session.execute(prepared, parameters)
    })
}
