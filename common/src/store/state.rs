//! One repository's state folder, and the runs that share it.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::attempts::{self, Attempt};
use super::record;
use crate::error::InState;
use crate::files::{self, Access, Lock};
use crate::model::asked::Asked;
use crate::model::digest::key;
use crate::process::{cancel, orphans};
use crate::{Error, ErrorKind, Result};

const VARIABLE: &str = "LANDGATE_STATE_DIR";
const REGISTERING: &str = "registering";
const ALIVE: &str = "alive";

#[derive(Clone, Debug)]
pub struct State {
    pub root: PathBuf,
}

/// A run in progress. It is live for as long as it holds a lock, which outlasts no process.
pub struct Run {
    /// Tokens sort by age.
    pub token: String,
    /// For its temporary files. It goes with the run, or with the next if this one is killed.
    pub workspace: PathBuf,
    state: State,
    attempt: Mutex<Attempt>,
    logs: AtomicUsize,
    _alive: Lock,
}

impl State {
    /// Says where the state of the repository at `common_dir` lives, and creates nothing.
    pub fn locate(common_dir: &Path) -> Result<Self> {
        let named =
            if common_dir.ends_with(".git") { common_dir.parent() } else { Some(common_dir) };
        let name = plain(&named.and_then(Path::file_stem).unwrap_or_default().to_string_lossy());
        let digest = key().with(common_dir.as_os_str().as_bytes()).finish();
        Ok(Self { root: Self::home()?.join(format!("{name}-{digest:.12}")) })
    }

    /// The folder that holds the state of every repository.
    pub fn home() -> Result<PathBuf> {
        let chosen =
            std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder =
            chosen.or_else(|| Some(dirs::cache_dir()?.join("landgate"))).ok_or_else(|| {
                Error::new(
                    ErrorKind::State,
                    "there is no home folder to keep state in",
                    format!("set {VARIABLE}"),
                )
            })?;
        files::real_path(&folder).in_state(&folder)
    }

    /// The state of every repository. The user may keep other things in the same folder.
    pub fn all() -> Result<Vec<Self>> {
        let states = files::children(&Self::home()?).into_iter().map(|root| Self { root });
        Ok(states.filter(Self::exists).collect())
    }

    pub(super) fn exists(&self) -> bool {
        self.root.join(REGISTERING).is_file()
    }

    /// A folder in the state folder, created if need be. Logs and checkouts are the user's alone.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.root.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).in_state(&folder)?;
        Ok(folder)
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch.git")
    }

    pub fn logs(&self, run: &Run) -> Result<PathBuf> {
        self.folder(Path::new("logs").join(&run.token))
    }

    /// Where the next log of `run` goes.
    pub fn new_log(&self, run: &Run, check: &str) -> Result<PathBuf> {
        let number = run.logs.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(self.logs(run)?.join(format!("{number}-{}.log", plain(check))))
    }

    /// Starts a run, and clears away the workspaces and helpers of those that were killed.
    pub fn begin_run(&self, asked: &Asked) -> Result<Run> {
        let runs = self.folder("runs")?;
        // Or another run's sweep could find our workspace before we have locked it.
        let _registering = self.lock_registering()?;
        for workspace in files::children(&runs) {
            if !self.is_live(&workspace.file_name().unwrap_or_default().to_string_lossy()) {
                orphans::end_all(&workspace);
                // Should this fail, the next sweep tries again.
                _ = files::remove(&workspace);
            }
        }
        let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let token = format!("{}-{}", now.replace(['-', ':', '.', 'Z'], ""), std::process::id());
        let workspace = runs.join(&token);
        fs::create_dir(&workspace).in_state(&workspace)?;
        let run = Run {
            _alive: Lock::take(&workspace.join(ALIVE), Access::Exclusive)?,
            token,
            workspace,
            state: self.clone(),
            attempt: Mutex::new(Attempt::begin(asked)),
            logs: AtomicUsize::new(0),
        };
        orphans::belong_to(&run.workspace);
        run.record(|_| {})?;
        Ok(run)
    }

    pub(super) fn lock_registering(&self) -> Result<Lock> {
        Lock::take(&self.root.join(REGISTERING), Access::Exclusive)
    }

    pub fn is_live(&self, token: &str) -> bool {
        let lock = self.root.join("runs").join(token).join(ALIVE);
        lock.exists() && matches!(Lock::try_take(&lock, Access::Shared), Ok(None))
    }
}

impl Run {
    /// Adds to the record of its attempt.
    pub fn record(&self, add: impl FnOnce(&mut Attempt)) -> Result<()> {
        let mut attempt = self.attempt.lock();
        add(&mut attempt);
        record::write(&self.state.logs(self)?.join(attempts::FILE_NAME), &*attempt)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // With no end on record it reads as abandoned, which alters no verdict.
        _ = self.record(|attempt| attempt.end(cancel::signal()));
        self.state.prune_soon_if_large(&self.state.root.join("logs").join(&self.token));
        // What cannot be removed now, the next run sweeps.
        _ = files::remove(&self.workspace);
    }
}

/// A part of a file's name that no shell or build tool will stumble over.
fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(20).collect()
}
