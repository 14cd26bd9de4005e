//! Keeps the secret from which the addresses of the queue's pages are made.
//!
//! Each key is a digest of that secret and of what the key opens, so one key tells nothing of another.

use std::fs;
use std::io::{self, Write};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::state_folder::{State, create_private_dir};
use crate::Result;
use crate::error::InState;
use crate::model::{ChangeId, key};

/// The number in its name is the version of its format.
const FILE: &str = "page-secret-1";

/// The source of the keys of one repository's pages.
pub struct PageKeys {
    secret: Vec<u8>,
}

impl State {
    /// There are none until a watcher has served the pages.
    pub fn page_keys(&self) -> Option<PageKeys> {
        let secret = fs::read(self.root.join(FILE)).ok()?;
        (!secret.is_empty()).then_some(PageKeys { secret })
    }

    pub fn make_page_keys(&self) -> Result<PageKeys> {
        if let Some(keys) = self.page_keys() {
            return Ok(keys);
        }
        let path = create_private_dir(self.root.clone())?.join(FILE);
        let make = || -> io::Result<Vec<u8>> {
            let mut secret = [0; 32];
            getrandom::fill(&mut secret).map_err(io::Error::other)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.root)?;
            file.write_all(&secret)?;
            file.as_file().sync_data()?;
            // If the watcher of another base has just made one, that stays.
            _ = file.persist_noclobber(&path);
            fs::read(&path)
        };
        Ok(PageKeys { secret: make().in_state(&path)? })
    }
}

impl PageKeys {
    pub fn of_queues(&self) -> String {
        self.derive(&["queue"])
    }

    /// `base` is the full name of the base's ref.
    pub fn of_change(&self, base: &str, change: &str) -> String {
        self.derive(&["change", base, change])
    }

    /// The address of the queue's page, from the server's root.
    pub fn queue_path(&self) -> String {
        format!("queue/{}", self.of_queues())
    }

    /// The same for a change's page. Its names are in the query, where no proxy takes a slash for a folder.
    pub fn change_path(&self, base: &str, change: &ChangeId) -> String {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        format!(
            "change/{}?base={}&id={}",
            self.of_change(base, change),
            encode(base),
            encode(change)
        )
    }

    fn derive(&self, purpose: &[&str]) -> String {
        format!("{:.32}", key().with(&self.secret).with_all(purpose).finish())
    }
}
