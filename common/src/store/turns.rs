//! Has the suites of all processes in one repository take turns, in the order in which they asked.
//!
//! Each suite that runs or waits holds the lock on a file of its own. The files' names sort by age, and a suite
//! may run once few enough of the older ones are held.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::state_folder::{Folder, State, create_private_dir};
use crate::Result;
use crate::files::{self, Access, Lock};
use crate::process::Cancel;
use crate::retry::unix_time;

/// This name sorts after every number.
const NUMBERING_LOCK: &str = "numbering";
const PAUSE: Duration = Duration::from_millis(40);

/// A place among the suites, which is given up when this value is dropped.
pub struct Turn {
    file: PathBuf,
    _held: Lock,
}

impl State {
    /// Waits until fewer than `jobs` suites are ahead. While it does, it calls `on_wait` again and again.
    pub fn take_turn(
        &self,
        jobs: NonZeroUsize,
        cancel: &Cancel,
        mut on_wait: impl FnMut(),
    ) -> Result<Turn> {
        let folder = create_private_dir(self.path(Folder::Turns))?;
        let turn = Turn::last_in(&folder)?;
        while turn.count_ahead(&folder) >= jobs.get() {
            on_wait();
            cancel.sleep(PAUSE)?;
        }
        Ok(turn)
    }
}

impl Turn {
    fn last_in(folder: &Path) -> Result<Self> {
        let _numbering = Lock::take(&folder.join(NUMBERING_LOCK), Access::Exclusive)?;
        let number_of = |file: &PathBuf| file.file_name()?.to_str()?.parse::<u128>().ok();
        let last = files::children(folder).iter().filter_map(number_of).max().unwrap_or(0);
        // A number from the clock is never used twice, so nobody takes a new file for one that has been given up.
        let file = folder.join(format!("{:020}", unix_time().as_micros().max(last + 1)));
        Ok(Self { _held: Lock::take(&file, Access::Exclusive)?, file })
    }

    /// It removes the files of processes that were killed.
    fn count_ahead(&self, folder: &Path) -> usize {
        let mut ahead = 0;
        for older in files::children(folder).iter().take_while(|file| **file < self.file) {
            if Lock::is_held(older) {
                ahead += 1;
            } else {
                _ = fs::remove_file(older);
            }
        }
        ahead
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Should this fail, the next suite removes it.
        _ = fs::remove_file(&self.file);
    }
}
