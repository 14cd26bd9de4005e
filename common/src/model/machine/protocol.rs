//! What the queue's state machine is told, and what it asks for.

use std::num::NonZeroUsize;

/// The name under which a refused push is treated like a failed check.
pub const PUSH: &str = "push";

/// One change at one head. A change that is pushed to, or is let in again, gets a new key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub usize);

/// Changes in landing order. The empty plan is the base.
pub type Plan = Vec<Key>;

/// The changes that affect one suite. The suites that a machine is given have the lanes 1, 2, 3 and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub usize);

impl Lane {
    /// The lane of the whole gate, which every change must pass on the very tree that lands: the guards, and
    /// each suite that the landing affects. The other lanes gather its passes beforehand.
    pub const WHOLE: Self = Self(0);
}

/// What identifies one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub(super) u64);

/// The settings of a queue.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Every prefix of what lands must pass too.
    pub steps: bool,
    /// The most runs at once.
    pub jobs: NonZeroUsize,
    /// The most changes in one tested tree.
    pub batch: NonZeroUsize,
}

/// A change that joins the queue.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub key: Key,
    /// All the changes that it contains. They must arrive before it, and have no lower priority.
    pub parents: Vec<Key>,
    pub priority: Priority,
    /// The lanes of the suites that it is expected to affect. A wrong guess costs time, and nothing else.
    pub lanes: Vec<Lane>,
    /// A change that it is expected to conflict with, which spares a search.
    pub rival: Option<Key>,
    /// If it is held back, the machine is to find what it fails with.
    pub needs_partners: bool,
}

/// Which changes go first. No tree is tested for the line that mixes two priorities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Urgent,
    Normal,
    /// It has been unmeasured before, and may hold up a runner for a whole timeout again.
    Retry,
    /// Its checks get no secret, so their pass would say too little of any other change.
    WithoutSecrets,
}

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum MachineEvent {
    Changed {
        admitted: Vec<Arrival>,
        withdrawn: Vec<Key>,
    },
    RunEnded(RunId, TrialResult),
    /// The plan of an [`Action::Land`] has landed, and its tree is the new base.
    Landed(Plan),
    /// The remote refused to take the plan of an [`Action::Land`].
    Refused(Plan),
    /// Some time has passed. Without ticks, a broken base or a refusal is never tried again.
    Tick,
}

/// Something that must be done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Start(RunId, Trial),
    /// The run's answer no longer matters, and need not be reported.
    Stop(RunId),
    /// This plan has passed the whole gate. It is asked for after every event until it has landed, has
    /// been refused, or has lost a change.
    Land(Plan),
    /// The change's failure is confirmed. This run shows it, on a tree that passes without the change.
    Hold(Key, RunId),
    /// A held change fails only together with these, of which none can be dropped.
    NamePartners(Key, Vec<Key>),
    /// The base that was in doubt fails, and no change repairs it. A person must look at it.
    Pause,
}

/// A tree to build, and how far to test it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    /// The plan goes on the base as it was after this many landings.
    pub landings: usize,
    /// In a suite's lane, no other suite is run, and the plan has only changes that affect that one.
    pub lane: Lane,
    pub plan: Plan,
    /// The run ends after this stage, or at the first that does not pass.
    pub stage: TrialStage,
    pub purpose: Purpose,
}

/// The question that a run answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Does this prefix of the lane pass?
    Line,
    /// Does the base pass? The check that `rerun` names must really run, even if its pass is stored.
    Base { rerun: Option<String> },
    /// Does this change fail again?
    Retry(Key),
    /// Does this change repair the base?
    Repair(Key),
    /// Does this held change fail with these others?
    Partners(Key),
}

/// A stage on the way to landing, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrialStage {
    Merge,
    Guards,
    Suites,
    Push,
}

/// How a run ended.
#[derive(Clone, Debug, Default)]
pub struct TrialResult {
    /// The checks that ran in full and passed. A stored or narrowed pass says nothing about an outage today.
    pub passed: Vec<String>,
    pub failure: Option<TrialFailure>,
    pub seconds: f64,
}

impl TrialResult {
    /// The result of a trial that took no check.
    pub fn at_once(failure: Option<TrialFailure>) -> Self {
        Self { failure, ..Self::default() }
    }
}

/// Why a plan did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrialFailure {
    pub stage: TrialStage,
    pub kind: TrialFailureKind,
    /// The check that did not pass. A conflict has none.
    pub check: String,
    /// The tests that failed, if the check names them.
    pub tests: Vec<String>,
}

/// The way in which a plan did not pass, which decides what it takes to blame a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialFailureKind {
    Fails,
    /// It fails a check that the plan itself adds to the policy, and so no other tree can pass.
    FailsOwnCheck,
    /// It adds a test that is known to be flaky.
    AddsFlakyTest,
    Unmeasured,
    /// This change of the plan does not merge.
    Conflict(Key),
    Refused,
}

/// Where a change stands that has neither landed nor been held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    InLine,
    /// It has failed, and that is being confirmed.
    Suspected,
    /// It conflicts with a change ahead of it, which may yet fail to land.
    Conflicts,
    /// The remote refused it, and has taken nothing else since.
    Refused,
    /// It contains this change, which is suspected or held back.
    Behind(Key),
    BaseIsBroken,
}

impl TrialFailure {
    pub fn conflict(change: Key) -> Self {
        let kind = TrialFailureKind::Conflict(change);
        Self { stage: TrialStage::Merge, kind, check: String::new(), tests: Vec::new() }
    }

    pub(super) fn refusal() -> Self {
        let kind = TrialFailureKind::Refused;
        Self { stage: TrialStage::Push, kind, check: PUSH.to_owned(), tests: Vec::new() }
    }

    /// Whether both are of one kind, and in one check.
    pub(super) fn is_in_same_check(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.kind) == std::mem::discriminant(&other.kind)
            && self.check == other.check
    }

    /// Whether one cause could explain both. Where both name tests, some test must fail in both.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let names_tests = !self.tests.is_empty() && !other.tests.is_empty();
        self.is_in_same_check(other) && (!names_tests || !self.shared_tests(other).is_empty())
    }

    pub(super) fn shared_tests(&self, other: &Self) -> Vec<String> {
        let others: std::collections::HashSet<&String> = other.tests.iter().collect();
        self.tests.iter().filter(|test| others.contains(test)).cloned().collect()
    }
}
