//! Keeps the `[resolve]` tables of the policy that rules, and what their commands have come to.

use std::collections::HashMap;
use std::sync::Arc;

use bstr::BStr;
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};

use crate::config::ResolveTable;
use crate::model::{CheckResult, Resolution, key};
use crate::store::State;

/// What one workspace knows of resolving conflicts.
pub struct Resolutions {
    state: State,
    tables: RwLock<Arc<ResolveTables>>,
    /// The outcomes that are not stored: the failures, and what a saved report has brought.
    outcomes: Mutex<HashMap<String, Result<Arc<Resolution>, CheckResult>>>,
}

/// The tables of one policy.
#[derive(Default)]
pub(super) struct ResolveTables {
    pub by_name: IndexMap<String, ResolveTable>,
    /// The forge is to merge, so no table applies.
    pub are_off: bool,
    pub digest: String,
}

impl ResolveTables {
    /// The first table that covers `path`, with its name.
    pub fn covering(&self, path: &BStr) -> Option<(&String, &ResolveTable)> {
        self.by_name.iter().find(|(_, table)| table.paths.contains(path))
    }

    pub fn cover(&self, path: &BStr) -> bool {
        !self.are_off && self.covering(path).is_some()
    }

    pub fn have_command_for(&self, path: &BStr) -> bool {
        !self.are_off && self.covering(path).is_some_and(|(_, table)| table.run.is_some())
    }
}

impl Resolutions {
    pub fn new(state: State) -> Self {
        Self { state, tables: RwLock::default(), outcomes: Mutex::default() }
    }

    pub(super) fn set_tables(&self, by_name: IndexMap<String, ResolveTable>, are_off: bool) {
        let json = serde_json::to_vec(&Vec::from_iter(&by_name)).expect("a table is plain data");
        let digest = key().with(json).with([u8::from(are_off)]).finish();
        *self.tables.write() = Arc::new(ResolveTables { by_name, are_off, digest });
        self.forget_failures();
    }

    pub(super) fn tables(&self) -> Arc<ResolveTables> {
        self.tables.read().clone()
    }

    /// What the command with this `key` wrote, or how it failed. There is nothing if it has yet to run.
    pub(super) fn outcome(&self, key: &str) -> Option<Result<Arc<Resolution>, CheckResult>> {
        let known = self.outcomes.lock().get(key).cloned();
        known.or_else(|| Some(Ok(Arc::new(self.state.resolution(key)?))))
    }

    pub(super) fn note_failure(&self, key: &str, failure: CheckResult) {
        self.outcomes.lock().insert(key.to_owned(), Err(failure));
    }

    /// Has each command that has failed run again, should its merge come up.
    pub(super) fn forget_failures(&self) {
        self.outcomes.lock().retain(|_, outcome| outcome.is_ok());
    }

    /// Takes in what the commands wrote in another job, for this run alone.
    pub(super) fn borrow(&self, resolutions: &[Resolution]) {
        let outcomes = resolutions.iter().map(|it| (it.key.clone(), Ok(Arc::new(it.clone()))));
        self.outcomes.lock().extend(outcomes);
    }
}
