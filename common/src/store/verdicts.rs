//! Verdicts, each under a key that stands for all that could alter it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::record::{self, Record};
use super::run::Run;
use super::state::{Folder, State, created};
use crate::Result;
use crate::error::InState;
use crate::files::{self, Access, Lock};
use crate::model::test_run::TestRun;

/// There is no way to store an unmeasured run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredVerdict {
    pub passed: bool,
    /// The same key has had the other verdict too.
    pub flaky: bool,
    /// How a failing check ended.
    pub reason: Option<String>,
    pub seconds: f64,
    pub peak_memory_bytes: Option<u64>,
    pub tests: Option<TestRun>,
    /// The token of the run that measured it.
    pub run: String,
}

impl Record for StoredVerdict {
    const VERSION: u32 = 1;
}

pub struct Verdicts {
    folder: PathBuf,
}

impl State {
    pub fn verdicts(&self) -> Result<Verdicts> {
        Ok(Verdicts { folder: created(self.path(Folder::Verdicts))? })
    }
}

impl Run {
    /// Those that no other run may reuse.
    pub fn verdicts(&self) -> Verdicts {
        Verdicts { folder: self.logs.join("verdicts") }
    }
}

/// The sole right to measure one key. Whoever else wants it waits, and then finds the verdict.
pub struct Claim {
    folder: PathBuf,
    record: PathBuf,
    _lock: Lock,
}

impl Verdicts {
    pub fn claim(&self, key: &str) -> Result<Claim> {
        let folder = self.folder.join(key);
        fs::create_dir_all(&folder).in_state(&folder)?;
        let _lock = Lock::take(&folder.join("claim"), Access::Exclusive)?;
        Ok(Claim { record: folder.join(format!("{key}.json")), folder, _lock })
    }

    pub fn forget_failures_of(&self, run: &str) -> Result<()> {
        let measured = files::children(&self.folder)
            .into_iter()
            .filter(|folder| folder.join(format!("{run}.log")).exists());
        for folder in measured {
            let claim = self.claim(&folder.file_name().unwrap_or_default().to_string_lossy())?;
            if claim.stored().is_some_and(|(verdict, _)| verdict.run == run && !verdict.passed) {
                files::remove(&claim.record).in_state(&claim.record)?;
            }
        }
        Ok(())
    }
}

impl Claim {
    /// The verdict with its log. One that has lost its log is no evidence any more.
    pub fn stored(&self) -> Option<(StoredVerdict, PathBuf)> {
        let verdict: StoredVerdict = record::read(&self.record)?;
        let log = self.log_of(&verdict);
        log.is_file().then_some((verdict, log))
    }

    pub fn store(&self, verdict: &StoredVerdict, log: &Path) -> Result<()> {
        let outdated = self.stored().map(|(_, log)| log);
        let kept = self.log_of(verdict);
        files::remove(&kept).and_then(|()| fs::hard_link(log, &kept)).in_state(&kept)?;
        record::write(&self.record, verdict)?;
        outdated.filter(|log| *log != kept).map_or(Ok(()), |log| files::remove(&log).in_state(&log))
    }

    fn log_of(&self, verdict: &StoredVerdict) -> PathBuf {
        self.folder.join(format!("{}.log", verdict.run))
    }
}
