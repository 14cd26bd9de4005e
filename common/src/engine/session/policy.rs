//! Which `landgate.toml` rules. A change does not choose its judge, so it is the base's.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::{self, Config, FILE_NAME};
use crate::git::{Scratch, UserRepo};
use crate::model::digest::key;
use crate::model::ids::TreeId;
use crate::{Error, ErrorKind, Observer, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyOrigin {
    Base,
    /// Named with `--config`, or found in the work tree.
    File(PathBuf),
    None,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub config: Config,
    pub origin: PolicyOrigin,
    /// Of the file's bytes.
    pub digest: Option<String>,
}

impl Policy {
    pub(crate) fn of_file(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(config::MOST_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|cause| {
            Error::new(
                ErrorKind::Config,
                format!("cannot read {}: {cause}", path.display()),
                "check the path of the config",
            )
        })?;
        Self::parse(&bytes, &path.display().to_string(), PolicyOrigin::File(path.to_owned()))
    }

    pub(crate) fn of_base(
        scratch: &Scratch,
        base: TreeId,
        user: &UserRepo,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let on_base =
            Self::of_tree(scratch, base, &format!("the base's {FILE_NAME}")).map_err(|error| {
                match error.kind {
                    ErrorKind::Config => Error {
                        remedy: format!(
                            "{}; until that has landed, use --config FILE",
                            error.remedy
                        ),
                        ..error
                    },
                    _ => error,
                }
            })?;
        let own =
            user.work_tree.as_ref().map(|root| root.join(FILE_NAME)).filter(|file| file.exists());
        match (on_base, own) {
            (Some(policy), _) => Ok(policy),
            // In CI the work tree is the change.
            (None, Some(file)) if std::env::var_os("CI").is_none() => {
                observer.note(format!(
                    "the base has no {FILE_NAME}, so the one in your work tree is used"
                ));
                Self::of_file(&file)
            }
            (None, own) => {
                if own.is_some() {
                    observer.note(format!(
                        "the work tree's {FILE_NAME} is not used, because CI is set"
                    ));
                }
                Ok(Self { config: Config::default(), origin: PolicyOrigin::None, digest: None })
            }
        }
    }

    /// What would rule if `tree` were the base's.
    pub(crate) fn of_tree(scratch: &Scratch, tree: TreeId, label: &str) -> Result<Option<Self>> {
        let Some(entry) = scratch.entry_at(tree, FILE_NAME.into())? else { return Ok(None) };
        if !entry.is_regular() {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{label} is not a plain file"),
                "commit the file itself",
            ));
        }
        config::within_limit(scratch.size(entry.id)?, label)?;
        Self::parse(&scratch.blob(entry.id)?, label, PolicyOrigin::Base).map(Some)
    }

    fn parse(bytes: &[u8], label: &str, origin: PolicyOrigin) -> Result<Self> {
        Ok(Self {
            config: Config::parse(bytes, label)?,
            origin,
            digest: Some(key().with(bytes).finish()),
        })
    }
}
