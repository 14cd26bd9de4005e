//! Chooses the `landgate.toml` that rules a run. A change must not choose its own checks, so that is
//! the base's.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::{self, Config, FILE_NAME};
use crate::events::Note;
use crate::git::{Scratch, UserRepo};
use crate::model::{PolicySource, PolicyUsed, Tip, TreeId, key};
use crate::{Error, Observer, Result};

/// A policy that loads is looked for in this many of a base's latest commits.
const MAX_SEARCHED: usize = 1_000;

/// A loaded `landgate.toml`, or the defaults if there is none.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub config: Config,
    pub origin: PolicyOrigin,
    digest: Option<String>,
    /// The base's file does not load, for this reason. `config` is then the last one that did, and says only
    /// which changes may offer a repair.
    pub error: Option<Error>,
}

/// Where a policy came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PolicyOrigin {
    Base,
    /// It was named with `--config`, or found in the work tree.
    File(PathBuf),
    None,
}

impl Policy {
    pub fn of_file(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(config::MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|cause| {
            let message = format!("cannot read {}: {cause}", path.display());
            Error::config(message, "check the path of the config")
        })?;
        Self::parse(&bytes, &path.display().to_string(), PolicyOrigin::File(path.to_owned()))
    }

    /// Reads the base's policy. If it has none, the work tree's is used, except in CI. One that does not
    /// load is returned with its [`Self::error`].
    pub fn of_base(
        scratch: &Scratch,
        base: Tip,
        user: &UserRepo,
        observer: &dyn Observer,
    ) -> Result<Self> {
        match Self::of_tree(scratch, base.tree, &format!("the base's {FILE_NAME}"))? {
            Some(Ok(policy)) => return Ok(policy),
            Some(Err(error)) => {
                let instead = "until then, use --config FILE to measure without landing";
                let error = Error { remedy: format!("{}; {instead}", error.remedy), ..error };
                return Ok(Self {
                    config: last_that_loads(scratch, base)?,
                    origin: PolicyOrigin::Base,
                    digest: None,
                    error: Some(error),
                });
            }
            None => {}
        }
        match user.work_tree.as_ref().map(|root| root.join(FILE_NAME)).filter(|it| it.exists()) {
            // In CI the work tree is the change.
            Some(_) if std::env::var_os("CI").is_some() => {
                observer.note(Note::WorkTreePolicyIgnored);
            }
            Some(file) => {
                observer.note(Note::WorkTreePolicyUsed);
                return Self::of_file(&file);
            }
            None => {}
        }
        Ok(Self {
            config: Config::default(),
            origin: PolicyOrigin::None,
            digest: None,
            error: None,
        })
    }

    /// Reads the policy in `tree`, if it has one. The inner error says why that does not load, and
    /// calls the file `label`.
    pub fn of_tree(scratch: &Scratch, tree: TreeId, label: &str) -> Result<Option<Result<Self>>> {
        let Some(entry) = scratch.entry_at(tree, FILE_NAME.into())? else { return Ok(None) };
        Ok(Some(if !entry.is_regular() {
            let message = format!("{label} is not a plain file");
            Err(Error::config(message, "commit the file itself"))
        } else if let Err(too_large) = config::check_size(scratch.size(entry.id)?, label) {
            Err(too_large)
        } else {
            Self::parse(&scratch.blob(entry.id)?, label, PolicyOrigin::Base)
        }))
    }

    pub fn if_it_loads(self) -> Result<Self> {
        match self.error {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }

    /// What a report says of it.
    pub fn summary(&self) -> PolicyUsed {
        let origin = match self.origin {
            PolicyOrigin::Base => PolicySource::Base,
            PolicyOrigin::File(_) => PolicySource::File,
            PolicyOrigin::None => PolicySource::None,
        };
        PolicyUsed { origin, digest: self.digest.clone(), command: false, pass_env: Vec::new() }
    }

    /// How messages refer to its file.
    pub fn label(&self) -> Option<String> {
        match &self.origin {
            PolicyOrigin::Base => Some(format!("the base's {FILE_NAME}")),
            PolicyOrigin::File(path) => Some(path.display().to_string()),
            PolicyOrigin::None => None,
        }
    }

    fn parse(bytes: &[u8], label: &str, origin: PolicyOrigin) -> Result<Self> {
        let digest = Some(key().with(bytes).finish());
        Ok(Self { config: Config::parse(bytes, label)?, origin, digest, error: None })
    }
}

/// Finds the latest policy in the history of `base` that loads. Without one, it returns the defaults.
fn last_that_loads(scratch: &Scratch, base: Tip) -> Result<Config> {
    let mut commit = scratch.commit(base.commit)?;
    for _ in 0..MAX_SEARCHED {
        match Policy::of_tree(scratch, commit.tree, FILE_NAME)? {
            Some(Ok(policy)) => return Ok(policy.config),
            Some(Err(_)) => {}
            None => break,
        }
        match commit.parents.first() {
            Some(&parent) if scratch.has_commit(parent)? => commit = scratch.commit(parent)?,
            _ => break,
        }
    }
    Ok(Config::default())
}
