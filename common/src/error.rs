//! An error means that no verdict was reached. A conflict or a red suite is a value instead.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run has no answer, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub remedy: String,
}

/// The part of the set-up that an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The arguments ask for something that cannot be done.
    Usage,
    /// The user's repository is missing or cannot be used.
    Repository,
    /// git is missing or too old.
    Git,
    /// The remote did not answer, or refused.
    Remote,
    /// The forge did not answer, refused, or gave a reply that makes no sense.
    Forge,
    /// The base cannot be found.
    Base,
    /// A change cannot be found, or there is none.
    Change,
    /// The policy does not load, or names no check.
    Config,
    /// A saved report cannot be read, or cannot be used.
    Report,
    /// The state folder cannot be written.
    State,
    /// Work in the scratch repository failed, which rebuilding it may mend.
    Scratch,
    /// A check could not be run to a verdict.
    Check,
    /// Commits could not be made, or the base could not be moved.
    Landing,
    /// The input is past a documented limit.
    Limit,
    /// A signal ended the run.
    Interrupted,
}

/// Whose an error is, which decides who waits for it in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// It comes from the commits or the files that were being worked on. Only their change is held back.
    Change,
    /// It comes from the base, its policy or the command line. Nothing lands until a person mends that.
    Base,
    /// It comes from the remote, the forge or this machine, and is waited out.
    World,
}

/// Why a check could not be run on one tree.
#[derive(Debug)]
pub enum TreeError {
    /// Only this tree is affected, as when it cannot be checked out. The run goes on without it.
    Unmeasured { reason: String, remedy: String, log: Option<PathBuf> },
    /// The whole run must stop.
    Fatal(Error),
}

impl TreeError {
    pub(crate) fn unmeasured(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unmeasured { reason: reason.into(), remedy: remedy.into(), log: None }
    }

    /// For a transfer that only one tree needs: `explain` words a failure of the remote, which
    /// leaves that tree unmeasured. Any other failure is fatal.
    pub(crate) fn of_transfer(error: Error, explain: impl FnOnce(Error) -> Self) -> Self {
        if error.kind == ErrorKind::Remote { explain(error) } else { Self::Fatal(error) }
    }
}

impl From<Error> for TreeError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// A command that is about a single tree has nothing to go on with.
impl From<TreeError> for Error {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::Unmeasured { reason, remedy, .. } => Error::check(reason, remedy),
            TreeError::Fatal(error) => error,
        }
    }
}

/// Defines a constructor for each kind of error, such as `Error::usage(message, remedy)`.
macro_rules! constructors {
    ($($name:ident: $kind:ident),*) => {$(
        pub fn $name(message: impl Into<String>, remedy: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message, remedy)
        }
    )*};
}

impl Error {
    constructors!(usage: Usage, repository: Repository, git: Git, remote: Remote, forge: Forge);
    constructors!(base: Base, change: Change, config: Config, report: Report, state: State);
    constructors!(check: Check, landing: Landing, limit: Limit);

    pub(crate) fn new(
        kind: ErrorKind,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { kind, message: message.into(), remedy: remedy.into() }
    }

    /// Says whose it is, if it arose in work on a change. An error in the scratch repository is the change's
    /// only if a new scratch repository has it too.
    pub fn owner(&self) -> Owner {
        use ErrorKind::*;
        match self.kind {
            Change | Limit | Check | Scratch => Owner::Change,
            Usage | Repository | Base | Config | Report => Owner::Base,
            Git | Remote | Forge | State | Landing | Interrupted => Owner::World,
        }
    }

    pub(crate) fn scratch(cause: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Scratch,
            format!("git failed in the scratch repository: {cause}"),
            "check that the disk has room, and that `git fsck` passes in your repository",
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// git2 is only ever pointed at the scratch repository.
impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::scratch(error.message())
    }
}

pub(crate) trait InState<T> {
    /// Blames a failure on `path`, which lies in the state folder.
    fn in_state(self, path: &Path) -> Result<T>;
}

impl<T> InState<T> for io::Result<T> {
    fn in_state(self, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            Error::state(
                format!("cannot use {} in the state folder: {cause}", path.display()),
                "free some space, or set LANDGATE_STATE_DIR to a folder that you can write",
            )
        })
    }
}
