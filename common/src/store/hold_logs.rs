//! Keeps the logs that holds refer to, since those of a run are pruned sooner.

use std::fs;
use std::path::{Path, PathBuf};

use super::json_file::{self, Versioned};
use super::state_folder::{Folder, State, create_private_dir};
use crate::error::InState;
use crate::model::{ChangeId, CheckResult, Hold, key};
use crate::{Result, files};

/// Release 0.1.0 kept each hold in a file of this name, beside its logs.
const RELEASED_FILE: &str = "hold.json";

impl Versioned for Hold {
    const VERSION: u32 = 1;
}

/// The folder for the hold of one change.
pub struct HoldFolder(PathBuf);

impl State {
    /// `base` is the full name of the base's ref.
    pub fn hold_folder(&self, base: &str, change: &ChangeId) -> HoldFolder {
        HoldFolder(self.path(Folder::Held).join(key().with(base).with(&**change).finish()))
    }
}

impl HoldFolder {
    /// Links the logs of `checks` into the folder, and has the checks name them there.
    pub fn keep_logs(&self, checks: &mut [CheckResult]) -> Result<()> {
        let folder = create_private_dir(self.0.clone())?;
        for (index, log) in checks.iter_mut().filter_map(|it| it.log.as_mut()).enumerate() {
            let kept = folder.join(format!("{index}.log"));
            if Path::new(log) != kept {
                files::remove(&kept).and_then(|()| fs::hard_link(&log, &kept)).in_state(&kept)?;
                *log = kept.to_string_lossy().into_owned();
            }
        }
        Ok(())
    }

    /// Has `store` move a hold of release 0.1.0 into the journal, if there is one, and then removes its file.
    pub fn migrate(&self, store: impl FnOnce(Hold) -> Result<()>) -> Result<()> {
        let file = self.0.join(RELEASED_FILE);
        let Some(mut hold) = json_file::read::<Hold>(&file) else { return Ok(()) };
        // The state folder may have moved since, as a CI's cache does.
        for log in hold.checks.iter_mut().filter_map(|check| check.log.as_mut()) {
            let name = Path::new(log).file_name().unwrap_or_default();
            *log = self.0.join(name).to_string_lossy().into_owned();
        }
        store(hold)?;
        files::remove(&file).in_state(&file)
    }
}
