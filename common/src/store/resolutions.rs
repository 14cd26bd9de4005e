//! Stores what the commands of `[resolve]` tables wrote, so that the same merge gives the same tree again.

use std::path::PathBuf;

use super::json_file::{self, Versioned};
use super::state_folder::{Folder, State, create_private_dir};
use crate::Result;
use crate::files::{Access, Lock};
use crate::model::Resolution;
use crate::process::Cancel;

impl Versioned for Resolution {
    const VERSION: u32 = 1;
}

impl State {
    pub fn resolution(&self, key: &str) -> Option<Resolution> {
        json_file::read(&self.resolution_file(key))
    }

    /// Waits until no other thread or process is working out the resolution with this `key`.
    pub fn reserve_resolution(&self, key: &str, cancel: &Cancel) -> Result<Lock> {
        let folder = create_private_dir(self.path(Folder::Resolutions).join(key))?;
        Lock::take_cancellable(&folder.join("claim"), Access::Exclusive, cancel)
    }

    /// Its key must have been reserved.
    pub fn keep_resolution(&self, resolution: &Resolution) -> Result<()> {
        json_file::write(&self.resolution_file(&resolution.key), resolution)
    }

    fn resolution_file(&self, key: &str) -> PathBuf {
        self.path(Folder::Resolutions).join(key).join(format!("{key}.json"))
    }
}
