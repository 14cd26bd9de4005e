//! Caches the results of merges, each under a key that covers all that decides it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::json_file::{self, Versioned};
use super::state_folder::{Folder, State, create_private_dir};
use crate::Result;

/// Another run may be asking about other changes, so answers that this one has no use for are
/// kept, until they outnumber the rest by this many.
const MAX_SPARE: usize = 2_000;

/// A cache in one file, which is read and written whole. If two runs write at once the later one
/// wins, which costs only time.
pub struct MergeCache {
    file: PathBuf,
    reuse: bool,
}

impl State {
    /// Opens the cache called `name`. With `reuse` off, every result is computed again.
    pub fn merge_cache(&self, name: &str, reuse: bool) -> Result<MergeCache> {
        let file = create_private_dir(self.path(Folder::Forecast))?.join(format!("{name}.json"));
        Ok(MergeCache { file, reuse })
    }

    /// Moves the blobs that the last forecast kept to `folder`, which must not exist. They then belong
    /// to one run: another that starts meanwhile makes its own, and a run that fails takes them along.
    pub fn take_merged_blobs(&self, folder: &Path) {
        _ = fs::rename(self.merged_blobs(), folder);
    }

    /// Keeps `folder` for the next forecast, unless another run has got there first.
    pub fn keep_merged_blobs(&self, folder: &Path) {
        _ = fs::rename(folder, self.merged_blobs());
    }

    fn merged_blobs(&self) -> PathBuf {
        self.path(Folder::Forecast).join("objects")
    }
}

/// The content of a cache file: results by key.
#[derive(Serialize, Deserialize)]
struct Entries<T>(BTreeMap<String, T>);

impl<T: Serialize + DeserializeOwned> Versioned for Entries<T> {
    const VERSION: u32 = 1;
}

impl MergeCache {
    /// Reads a file that holds one record, in place of keyed results.
    pub fn read<R: Versioned>(&self) -> Option<R> {
        self.reuse.then(|| json_file::read(&self.file))?
    }

    pub fn write(&self, record: &impl Versioned) -> Result<()> {
        json_file::write(&self.file, record)
    }

    /// Returns the result for each key. `compute` is given the index of each unknown key, once.
    pub fn for_keys<T: Clone + Serialize + DeserializeOwned>(
        &self,
        keys: &[String],
        compute: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        self.for_keys_keeping(keys, |_| true, compute)
    }

    /// Does the same, but stores only the results for which `lasts` holds.
    pub fn for_keys_keeping<T: Clone + Serialize + DeserializeOwned>(
        &self,
        keys: &[String],
        lasts: impl Fn(&T) -> bool,
        compute: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let stored = if keys.is_empty() { None } else { self.read() };
        let mut known = stored.unwrap_or(Entries(BTreeMap::new()));
        let mut asked = HashSet::new();
        let is_unknown =
            |&index: &usize| asked.insert(&keys[index]) && !known.0.contains_key(&keys[index]);
        let unknown: Vec<usize> = (0..keys.len()).filter(is_unknown).collect();
        if !unknown.is_empty() {
            let answers = compute(&unknown)?;
            known.0.extend(unknown.iter().map(|&index| keys[index].clone()).zip(answers));
        }
        let results = keys.iter().map(|key| known.0[key].clone()).collect();
        if !unknown.is_empty() {
            let has_room = known.0.len() <= 2 * asked.len() + MAX_SPARE;
            known.0.retain(|key, result| lasts(result) && (has_room || asked.contains(key)));
            self.write(&known)?;
        }
        Ok(results)
    }
}
