//! Registers the runs that share a state folder, tells the live from the dead, and keeps the record
//! of each, which is called an attempt.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json_file::{self, Versioned};
use super::state_folder::{Folder, PRUNE_STAMP, State, create_private_dir, safe_name};
use crate::error::InState;
use crate::files::{Access, Lock};
use crate::model::redact::CommandLine;
use crate::model::{Change, ChangeId, CommitId, Conclusion, Outcome, TreeId};
use crate::process::{end_orphans, set_helper_owner, signals};
use crate::{ErrorKind, Result, files};

const ALIVE: &str = "alive";
const ATTEMPT_FILE: &str = "attempt.json";
/// An attempt lists at most this many changes, which keeps its record small.
const MAX_LISTED_CHANGES: usize = 100;
/// After a run that logged this much, the next one prunes.
const LARGE_LOGS: u64 = 16 << 20;

/// A run that goes on for long keeps whole only as many of its latest logs as fit in this.
const MAX_WHOLE_LOGS: u64 = 256 << 20;
/// Of an older log, it keeps this much of the end.
const KEPT_END: u64 = 64 << 10;

/// A run in progress. It is live for as long as it holds a lock, which outlasts no process.
pub struct Run {
    /// Tokens sort by age.
    pub token: String,
    /// This folder for temporary files is removed with the run, or by the next if this one is
    /// killed.
    pub folder: PathBuf,
    pub(super) logs: PathBuf,
    state: State,
    attempt: Mutex<Attempt>,
    log_count: AtomicUsize,
    _alive: Lock,
}

impl State {
    /// Starts a run, and clears away the folders and helpers of those that were killed.
    pub fn begin_run(&self, asked: &CommandLine) -> Result<Run> {
        let runs = create_private_dir(self.path(Folder::Runs))?;
        // Without this lock, another run's sweep could find our folder before we have locked it.
        let _registry = self.lock_registry()?;
        for folder in self.list(Folder::Runs).iter().filter(|run| !self.is_live(run)) {
            end_orphans(folder);
            // Should this fail, the next sweep tries again.
            _ = files::remove(folder);
        }
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let pid = std::process::id();
        let token = format!("{}-{pid}", time.replace(['-', ':', '.', 'Z'], ""));
        let folder = runs.join(&token);
        fs::create_dir(&folder).in_state(&folder)?;
        let command = asked.command.clone();
        let arguments = asked.arguments().to_vec();
        let attempt = Attempt { command, arguments, pid, started: now(), ..Attempt::default() };
        let run = Run {
            _alive: Lock::take(&folder.join(ALIVE), Access::Exclusive)?,
            logs: self.path(Folder::Logs).join(&token),
            token,
            folder,
            state: self.clone(),
            attempt: Mutex::new(attempt),
            log_count: AtomicUsize::new(0),
        };
        set_helper_owner(&run.folder);
        run.record(|_| {})?;
        Ok(run)
    }

    /// Tells whether the run whose token `path` ends in is still alive.
    pub fn is_live(&self, path: &Path) -> bool {
        let run = self.path(Folder::Runs).join(path.file_name().unwrap_or_default());
        Lock::is_held(&run.join(ALIVE))
    }

    /// Lists the attempts, newest first. A record that is damaged or of another version is skipped.
    pub fn attempts(&self) -> Vec<AttemptStatus> {
        let folders = self.list(Folder::Logs).into_iter().rev();
        folders.filter_map(|folder| self.attempt_in(folder)).collect()
    }

    fn attempt_in(&self, folder: PathBuf) -> Option<AttemptStatus> {
        let id = folder.file_name()?.to_str()?.to_owned();
        // This comes before the read, since a run writes its end first and then releases its lock.
        let is_live = self.is_live(&folder);
        let attempt: Attempt = json_file::read(&folder.join(ATTEMPT_FILE))?;
        let state = match (&attempt.ended, attempt.signal) {
            (Some(_), None) => AttemptState::Finished,
            (Some(_), Some(_)) => AttemptState::Interrupted,
            (None, _) if is_live => AttemptState::Running,
            (None, _) => AttemptState::Abandoned,
        };
        let mut logs = files::children(&folder);
        logs.retain(|file| file.extension().is_some_and(|kind| kind == "log"));
        let mut logs: Vec<String> = logs.iter().map(|log| log.to_string_lossy().into()).collect();
        logs.sort_by_key(|log| log.rsplit('/').next()?.split('-').next()?.parse::<u64>().ok());
        Some(AttemptStatus { id, state, attempt, logs })
    }
}

impl Run {
    /// Updates the record of this run's attempt.
    pub fn record(&self, add: impl FnOnce(&mut Attempt)) -> Result<()> {
        let mut attempt = self.attempt.lock();
        add(&mut attempt);
        json_file::write(&create_private_dir(self.logs.clone())?.join(ATTEMPT_FILE), &*attempt)
    }

    /// Cuts the oldest logs down to their ends, while all together are too large. Those that were written to
    /// in the last `busy` may still be open, and stay as they are.
    pub fn shorten_old_logs(&self, busy: Duration) -> Result<()> {
        let mut logs = Vec::new();
        for path in files::children(&self.logs) {
            if let Ok(found) = path.metadata()
                && path.extension().is_some_and(|kind| kind == "log")
            {
                logs.push((found.modified().ok(), found.len(), path));
            }
        }
        logs.sort();
        let mut total = 0;
        for (_, bytes, path) in logs.iter().rev() {
            total += bytes;
            let is_long = *bytes > 2 * KEPT_END;
            if total > MAX_WHOLE_LOGS && is_long && !files::is_younger_than(path, busy) {
                keep_end(path, *bytes).in_state(path)?;
            }
        }
        Ok(())
    }

    /// Returns the path for this run's next log.
    pub fn new_log(&self, check: &str) -> PathBuf {
        let number = self.log_count.fetch_add(1, Ordering::Relaxed) + 1;
        self.logs.join(format!("{number}-{}.log", safe_name(check)))
    }
}

/// Rewrites a log of so many `bytes` in place, since a verdict or a hold may have a link to the same file.
fn keep_end(log: &Path, bytes: u64) -> io::Result<()> {
    let mut file = File::open(log)?;
    let written = file.metadata()?.modified()?;
    let left_out = file.seek(SeekFrom::Start(bytes - KEPT_END))?;
    let mut text = format!("landgate: {left_out} bytes were removed to save space\n").into_bytes();
    file.read_to_end(&mut text)?;
    fs::write(log, text)?;
    file.set_modified(written)
}

impl Drop for Run {
    fn drop(&mut self) {
        let ended = Some(now());
        let signal = signals::signal();
        // With no end on record it reads as abandoned, which alters no verdict.
        _ = self.record(|attempt| (attempt.ended, attempt.signal) = (ended, signal));
        if files::size(&self.logs) > LARGE_LOGS {
            // Should this fail, pruning is due within the hour anyway.
            _ = fs::remove_file(self.state.root.join(PRUNE_STAMP));
        }
        // What cannot be removed now, the next run sweeps.
        _ = files::remove(&self.folder);
    }
}

/// The record of one run. It holds no error message, since a message may quote a command.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub command: String,
    pub arguments: Vec<String>,
    /// The process id is only for people to read. A lock tells whether the run is alive.
    pub pid: u32,
    pub started: String,
    pub ended: Option<String>,
    pub base: Option<CommitId>,
    pub changes: Vec<Head>,
    pub tree: Option<TreeId>,
    pub outcome: Option<Outcome>,
    pub error: Option<ErrorKind>,
    pub signal: Option<i32>,
    /// This is the peak of the check that used the most memory.
    pub peak_memory_bytes: Option<u64>,
}

/// A change and the commit that it was at.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Head {
    pub id: ChangeId,
    pub head: CommitId,
}

impl Versioned for Attempt {
    const VERSION: u32 = 1;
}

/// Whether a run is still going, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AttemptState {
    Running,
    Finished,
    /// A signal ended it, and it cleaned up.
    Interrupted,
    /// It died with no chance to clean up.
    Abandoned,
}

/// The record of a run, with its present state and its logs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttemptStatus {
    pub id: String,
    pub state: AttemptState,
    #[serde(flatten)]
    pub attempt: Attempt,
    pub logs: Vec<String>,
}

impl Attempt {
    pub fn set_changes<'c>(&mut self, changes: impl Iterator<Item = &'c Change>) {
        let head = |change: &Change| Head { id: change.id.clone(), head: change.head };
        self.changes = changes.take(MAX_LISTED_CHANGES).map(head).collect();
    }

    pub fn set_outcome(&mut self, conclusion: &Conclusion) {
        self.outcome = Some(conclusion.outcome());
        self.error = conclusion.error().map(|error| error.kind);
    }

    pub fn update_peak_memory(&mut self, bytes: Option<u64>) {
        self.peak_memory_bytes = self.peak_memory_bytes.max(bytes);
    }

    /// Tells how long it ran, or has run so far.
    pub fn seconds(&self) -> Option<f64> {
        let time = |text: &str| humantime::parse_rfc3339(text).ok();
        let end = self.ended.as_deref().map_or(Some(SystemTime::now()), time)?;
        Some(end.duration_since(time(&self.started)?).ok()?.as_secs_f64())
    }
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
