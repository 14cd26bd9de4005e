//! Finds the paths of a tree that differ only in case, which macOS and Windows take for the same.

use std::collections::{HashMap, HashSet};

use bstr::{BStr, BString, ByteSlice};

use super::trees::differing_entries;
use super::{Scratch, within_depth};
use crate::Result;
use crate::model::{TreeId, join};

/// The search ends at this many pairs, since a change may add thousands.
const MAX_PAIRS: usize = 10;

impl Scratch {
    /// Lists the pairs of files or folders that `new` has and `old` has not. It reads only the folders
    /// that differ.
    pub fn new_case_collisions(&self, old: TreeId, new: TreeId) -> Result<Vec<[String; 2]>> {
        let mut pairs = Vec::new();
        let mut seen = HashSet::new();
        let mut folders = vec![(BString::default(), Some(old), new)];
        while let Some((folder, old, new)) = folders.pop() {
            if old == Some(new) || !seen.insert((old, new)) || within_depth(&folder).is_err() {
                continue;
            }
            let old = self.tree_object(old)?;
            let new = self.tree_object(Some(new))?;
            let [before, after] = differing_entries(&old, &new)?;
            let mut added = HashSet::new();
            for (&name, entry) in &after {
                if let Some(subtree) = entry.as_tree() {
                    let old_subtree = before.get(name).and_then(|entry| entry.as_tree());
                    folders.push((join(&folder, name), old_subtree, subtree));
                }
                if !before.contains_key(name) {
                    added.insert(name);
                }
            }
            if added.is_empty() {
                continue;
            }

            let mut by_lowercase: HashMap<Vec<u8>, &BStr> = HashMap::new();
            for (name, _) in new.entries()? {
                let Some(other) = by_lowercase.insert(name.to_lowercase(), name) else { continue };
                if added.contains(name) || added.contains(other) {
                    pairs.push([other, name].map(|name| join(&folder, name).to_string()));
                }
                if pairs.len() == MAX_PAIRS {
                    return Ok(pairs);
                }
            }
        }
        Ok(pairs)
    }
}
