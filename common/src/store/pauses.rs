//! Keeps the pauses of local bases, which have no remote to keep them as branches.

use std::path::PathBuf;

use super::json_file::{self, Versioned};
use super::state_folder::{Folder, State, create_private_dir};
use crate::error::InState;
use crate::model::{Pause, key};
use crate::{Result, files};

impl Versioned for Pause {
    const VERSION: u32 = 1;
}

impl State {
    /// Reads the pause that a remote would keep in the branch with this full name. A damaged one still pauses.
    pub fn pause(&self, branch: &str) -> Option<Pause> {
        let file = self.pause_file(branch);
        file.exists().then(|| json_file::read(&file).unwrap_or_default())
    }

    pub fn set_pause(&self, branch: &str, pause: Option<&Pause>) -> Result<()> {
        let file = self.pause_file(branch);
        let Some(pause) = pause else { return files::remove(&file).in_state(&file) };
        create_private_dir(self.path(Folder::Pauses))?;
        json_file::write(&file, pause)
    }

    fn pause_file(&self, branch: &str) -> PathBuf {
        self.path(Folder::Pauses).join(format!("{:.16}.json", key().with(branch).finish()))
    }
}
