//! Stores what checks found: verdicts, each under a key that covers all that could alter it, and
//! the last pass, the last failures and the flakiness of each check.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::json_file::{self, Versioned};
use super::run::Run;
use super::state_folder::{Folder, State, create_private_dir};
use crate::Result;
use crate::error::InState;
use crate::files::{self, Access, Lock};
use crate::model::{
    CheckResult, Failure, Flakiness, Measurement, TestRun, TestSummary, TreeId, Verdict,
};
use crate::process::Cancel;
use crate::retry::unix_time;

/// A stored pass or failure. There is no way to store an unmeasured run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredVerdict {
    pub passed: bool,
    /// The same key has had the other verdict too.
    pub flaky: bool,
    pub narrowed: bool,
    /// This says how a failing check ended.
    pub reason: Option<String>,
    pub seconds: f64,
    pub peak_memory_bytes: Option<u64>,
    pub tests: Option<TestRun>,
    /// The run with this token measured it.
    pub run: String,
    /// How many earlier runs saw it fail, since it last passed.
    earlier_failures: u32,
    /// When it was measured, in seconds since 1970.
    measured_at: u64,
}

/// A failure may be an outage's, so it is not reused for longer than this.
const FAILURE_LIFETIME: Duration = Duration::from_hours(1);

impl StoredVerdict {
    /// Takes a pass or a failure that the run with this token measured, in place of an `earlier` one.
    pub fn new(result: &CheckResult, run: &str, earlier: Option<&Self>) -> Self {
        let failure = earlier.filter(|earlier| !earlier.passed);
        Self {
            passed: result.verdict == Verdict::Pass,
            flaky: result.flaky,
            narrowed: result.narrowed,
            reason: result.reason.clone(),
            seconds: result.seconds,
            peak_memory_bytes: result.peak_memory_bytes,
            tests: result.tests.as_ref().map(|tests| TestRun::clone(&tests.run)),
            run: run.to_owned(),
            earlier_failures: failure
                .map_or(0, |it| it.earlier_failures + u32::from(it.run != run)),
            measured_at: unix_time().as_secs(),
        }
    }

    /// A pass of which nothing else is known.
    pub fn bare_pass() -> Self {
        Self { passed: true, ..Self::default() }
    }

    /// Whether two runs have seen it fail, and the last of them lately.
    pub fn is_settled_failure(&self) -> bool {
        let age = unix_time().checked_sub(Duration::from_secs(self.measured_at));
        !self.passed && self.earlier_failures > 0 && age.is_some_and(|age| age < FAILURE_LIFETIME)
    }

    /// The result of reusing it.
    pub fn into_result(self, name: &str, source: VerdictSource) -> CheckResult {
        let Self { passed, flaky, narrowed, reason, seconds, peak_memory_bytes, tests, .. } = self;
        let failure = Measurement::Fail { reason: reason.unwrap_or_default() };
        let measurement = if passed { Measurement::Pass } else { failure };
        let result = match source {
            VerdictSource::Log(log) => CheckResult::new(name, measurement, Some(&log)),
            VerdictSource::SignedBy(signer) => {
                CheckResult { signed_by: Some(signer), ..CheckResult::new(name, measurement, None) }
            }
        };
        let tests = tests.map(|run| TestSummary::new(run.into(), &Default::default()));
        CheckResult { cached: true, flaky, narrowed, seconds, peak_memory_bytes, tests, ..result }
    }
}

impl Versioned for StoredVerdict {
    const VERSION: u32 = 2;
}

/// Where a stored verdict comes from.
pub enum VerdictSource {
    Log(PathBuf),
    SignedBy(String),
}

/// A place where verdicts are looked up and recorded.
pub trait VerdictStore: Sync {
    /// Waits until no other run is measuring `key`, and keeps them waiting while the lock is held.
    /// A store that cannot make them wait returns no lock.
    fn reserve(&self, key: &str, cancel: &Cancel) -> Result<Option<Lock>>;

    fn look_up(&self, key: &str) -> Option<(StoredVerdict, VerdictSource)>;

    fn record(&self, key: &str, verdict: &StoredVerdict, log: &Path) -> Result<()>;
}

/// A store on disk, with a subfolder for each key.
pub struct VerdictFolder(PathBuf);

impl VerdictFolder {
    /// Opens the store that all runs in one repository share.
    pub fn of_repository(state: &State) -> Self {
        Self(state.path(Folder::Verdicts))
    }

    /// Opens a store for verdicts that no other run may reuse.
    pub fn of_run(run: &Run) -> Self {
        Self(run.logs.join("verdicts"))
    }

    fn record_file(&self, key: &str) -> PathBuf {
        self.0.join(key).join(format!("{key}.json"))
    }

    fn log_file(&self, key: &str, run: &str) -> PathBuf {
        self.0.join(key).join(format!("{run}.log"))
    }
}

impl VerdictStore for VerdictFolder {
    fn reserve(&self, key: &str, cancel: &Cancel) -> Result<Option<Lock>> {
        let file = create_private_dir(self.0.join(key))?.join("claim");
        Lock::take_cancellable(&file, Access::Exclusive, cancel).map(Some)
    }

    fn look_up(&self, key: &str) -> Option<(StoredVerdict, VerdictSource)> {
        let verdict: StoredVerdict = json_file::read(&self.record_file(key))?;
        let log = self.log_file(key, &verdict.run);
        // A verdict that has lost its log is no evidence any more.
        log.is_file().then_some((verdict, VerdictSource::Log(log)))
    }

    fn record(&self, key: &str, verdict: &StoredVerdict, log: &Path) -> Result<()> {
        let outdated = self.look_up(key).map(|(earlier, _)| self.log_file(key, &earlier.run));
        let kept = self.log_file(key, &verdict.run);
        files::remove(&kept).and_then(|()| fs::hard_link(log, &kept)).in_state(&kept)?;
        json_file::write(&self.record_file(key), verdict)?;
        outdated.filter(|log| *log != kept).map_or(Ok(()), |log| files::remove(&log).in_state(&log))
    }
}

/// The tree that a check last passed on.
#[derive(Serialize, Deserialize)]
struct LastPass(TreeId);

impl Versioned for LastPass {
    const VERSION: u32 = 1;
}

/// The tests that failed when a check last had failures.
#[derive(Serialize, Deserialize)]
struct LastFailures(Vec<Failure>);

impl Versioned for LastFailures {
    const VERSION: u32 = 1;
}

/// What a check last did under the same conditions, on whatever tree. There are two files, so that
/// nothing but a pass ever writes to the record of the last pass.
pub struct LastResults {
    pass: PathBuf,
    failures: PathBuf,
}

impl Versioned for Flakiness {
    const VERSION: u32 = 1;
}

impl State {
    pub fn flakiness(&self) -> Flakiness {
        json_file::read(&self.path(Folder::Flakiness).join("checks.json")).unwrap_or_default()
    }

    pub fn update_flakiness(&self, update: impl FnOnce(&mut Flakiness)) -> Result<()> {
        let folder = create_private_dir(self.path(Folder::Flakiness))?;
        let _lock = Lock::take(&folder.join("lock"), Access::Exclusive)?;
        let mut flakiness = self.flakiness();
        update(&mut flakiness);
        json_file::write(&folder.join("checks.json"), &flakiness)
    }

    pub fn last_results(&self, key: &str) -> Result<LastResults> {
        let folder = create_private_dir(self.path(Folder::LastResults))?;
        let file = |name| folder.join(format!("{key}.{name}.json"));
        Ok(LastResults { pass: file("pass"), failures: file("failures") })
    }
}

impl LastResults {
    pub fn last_pass(&self) -> Option<TreeId> {
        json_file::read(&self.pass).map(|LastPass(tree)| tree)
    }

    pub fn passed_on(&self, tree: TreeId) -> Result<()> {
        json_file::write(&self.pass, &LastPass(tree))
    }

    /// Records this run's failures, and gives those of the last run that had any.
    pub fn swap_failures(&self, failures: &[Failure]) -> Result<Vec<Failure>> {
        let before = json_file::read(&self.failures).map(|LastFailures(before)| before);
        json_file::write(&self.failures, &LastFailures(failures.to_vec()))?;
        Ok(before.unwrap_or_default())
    }
}
