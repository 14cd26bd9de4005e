//! All that one `landgate queue` keeps while it goes from one base to the next.

use std::num::NonZeroUsize;

use super::intake::Intake;
use super::notify_author::Notifier;
use super::outcome::{PlanSoFar, QueueResult};
use super::recorder::{QueueListener, Recorder};
use crate::model::machine::Rates;
use crate::model::{ChangeId, Millis, QueueMode, Recovery};
use crate::retry::unix_millis;

/// After this many runs, landed changes and new bases, a watcher begins a new attempt in a new scratch
/// repository. That is what keeps its memory and its state folder from growing.
pub(super) const WORK_PER_ATTEMPT: usize = 500;

/// What outlasts a base. Only the holds in it are conclusions about a tree.
pub(super) struct Session<'l> {
    pub recorder: Recorder<'l>,
    pub intake: Intake,
    pub notifier: Notifier,
    pub recovery: Recovery,
    pub plan: PlanSoFar,
    /// How things stood when the work on the last base stopped.
    pub result: Option<QueueResult>,
    pub rates: Option<Rates>,
    pub halving: Option<Halving>,
    /// The work of this attempt, which counts towards [`WORK_PER_ATTEMPT`].
    pub work: usize,
    pub started: Millis,
}

/// The search for the change of a batch that makes a test go missing.
pub(super) struct Halving {
    pub batch: NonZeroUsize,
    /// The last change of the batch. Once it has left the line, the search is over.
    pub last: ChangeId,
}

impl<'l> Session<'l> {
    pub fn new(mode: QueueMode, listener: &'l mut dyn QueueListener) -> Self {
        Self {
            recorder: Recorder::new(mode, listener),
            intake: Intake::default(),
            notifier: Notifier::default(),
            recovery: Recovery::default(),
            plan: PlanSoFar::default(),
            result: None,
            rates: None,
            halving: None,
            work: 0,
            started: unix_millis(),
        }
    }
}
