//! Keeps the runs that are under way, each in a thread of its own.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};
use std::time::Duration;

use super::plan_checker::{PlanChecker, PlanToCheck, RunEnd};
use crate::model::machine::RunId;
use crate::{Error, Result};

/// The runs under way. They are stopped when this is dropped.
pub(crate) struct Runs<'scope, 'a> {
    scope: &'scope Scope<'scope, 'a>,
    checker: &'a PlanChecker<'a>,
    pub running: BTreeMap<RunId, PlanToCheck>,
    sender: Sender<(RunId, Result<RunEnd>)>,
    receiver: Receiver<(RunId, Result<RunEnd>)>,
}

impl<'scope, 'a> Runs<'scope, 'a> {
    pub fn new(scope: &'scope Scope<'scope, 'a>, checker: &'a PlanChecker<'a>) -> Self {
        let (sender, receiver) = channel();
        Self { scope, checker, running: BTreeMap::new(), sender, receiver }
    }

    pub fn start(&mut self, id: RunId, run: PlanToCheck) -> Result<()> {
        let checker = self.checker;
        let sender = self.sender.clone();
        let own = run.clone();
        let work = move || _ = sender.send((id, checker.check(&own)));
        thread::Builder::new().spawn_scoped(self.scope, work).map_err(|cause| {
            Error::limit(format!("cannot start the checks: {cause}"), "lower --jobs")
        })?;
        self.running.insert(id, run);
        Ok(())
    }

    pub fn stop(&mut self, id: RunId) -> Option<PlanToCheck> {
        let run = self.running.remove(&id)?;
        run.cancel.cancel();
        Some(run)
    }

    /// Waits at most `timeout` for a run to end.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<(RunId, PlanToCheck, RunEnd)>> {
        let Ok((id, ended)) = self.receiver.recv_timeout(timeout) else { return Ok(None) };
        // A run that was stopped ends in an error, which is nobody's concern.
        if !self.running.contains_key(&id) {
            return Ok(None);
        }
        // After an error it stays among the running, so that it is recorded as stopped like the others.
        let end = ended?;
        Ok(self.running.remove(&id).map(|run| (id, run, end)))
    }
}

impl Drop for Runs<'_, '_> {
    fn drop(&mut self) {
        for run in self.running.values() {
            run.cancel.cancel();
        }
    }
}
