//! The interface between the checker and the ways of running a check.

use std::path::PathBuf;
use std::time::Instant;

use crate::check::{Log, RunResult};
use crate::model::{Candidate, CheckResult, TreeId};
use crate::process::Cancel;
use crate::{Result, TreeError};

/// One way to run one check. It knows nothing of stored verdicts, `trusted` files or blame.
pub(crate) trait CheckRunner: Sync {
    /// Works out what the verdict of this job is stored under.
    fn key(&self, job: &CheckJob<'_>) -> Result<VerdictKey, TreeError>;

    fn run(&self, job: &CheckJob<'_>, key: &VerdictKey) -> Result<LoggedRun, TreeError>;

    /// Hears of each pass, whether it was run or reused.
    fn on_pass(&self, _job: &CheckJob<'_>, _key: &VerdictKey) -> Result<()> {
        Ok(())
    }

    /// Adds to a result, whether it was run or reused, what only this way of running can say of it.
    fn annotate(&self, result: CheckResult) -> CheckResult {
        result
    }
}

/// A tree that a check is to run on.
#[derive(Clone, Copy)]
pub(crate) struct CheckJob<'a> {
    pub candidate: &'a Candidate,
    /// The candidate's tree, or a variant of it, such as one with the base's `trusted` files.
    pub tree: TreeId,
    /// Nothing that an earlier run found may be reused.
    pub rerun: bool,
    pub reuse: Reuse,
    pub cancel: &'a Cancel,
}

/// Which stored verdicts may stand in for a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// Passes, and failures that this run or two others have seen.
    Verdicts,
    /// The same, but no shared pass, since that cannot show a fault of this machine.
    OwnVerdicts,
    Passes,
    /// Passes that list their tests, which a shared pass does not.
    OwnPasses,
    Nothing,
}

/// What a verdict is stored under.
pub(crate) struct VerdictKey {
    /// A digest of everything that can alter the verdict.
    pub digest: String,
    /// A digest of the same, less the tree.
    pub conditions: String,
    /// A digest of the same, less where things are on this machine, if the passes may be shared.
    pub shared: Option<String>,
    /// The digest covers all that the verdict depends on, so later runs may reuse it.
    pub outlives_run: bool,
}

/// A finished run of a check, with its log.
pub(crate) struct LoggedRun {
    pub result: RunResult,
    pub log: PathBuf,
    pub seconds: f64,
    /// If it passed, others may take our word for that.
    pub may_sign: bool,
    /// Nothing was started, and the result is that of somebody else's run.
    pub is_borrowed: bool,
}

impl LoggedRun {
    /// Times `work`, and finishes the log however that ends.
    pub fn of(
        mut log: Log,
        work: impl FnOnce(&mut Log) -> Result<RunResult, TreeError>,
    ) -> Result<Self, TreeError> {
        let start = Instant::now();
        let result = work(&mut log);
        let seconds = (start.elapsed().as_secs_f64() * 1000.0).round() / 1000.0;
        Ok(Self {
            log: log.finish()?,
            result: result?,
            seconds,
            may_sign: false,
            is_borrowed: false,
        })
    }
}
