//! Finds the paths of a tree that differ only in case, which macOS and Windows take for the same.

use std::collections::{HashMap, HashSet};

use bstr::{BString, ByteSlice};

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
            let old = self.entries(old)?;
            let new = self.entries(Some(new))?;
            for (name, entry) in &new {
                if let Some(subtree) = entry.as_tree() {
                    let before = old.get(name).and_then(|entry| entry.as_tree());
                    folders.push((join(&folder, name), before, subtree));
                }
            }

            let (kept, added): (Vec<_>, Vec<_>) = new.keys().partition(|it| old.contains_key(*it));
            if added.is_empty() {
                continue;
            }
            let mut by_lowercase: HashMap<Vec<u8>, &BString> =
                kept.into_iter().map(|name| (name.to_lowercase(), name)).collect();
            for name in added {
                if let Some(other) = by_lowercase.insert(name.to_lowercase(), name) {
                    let mut pair = [other, name].map(|name| join(&folder, name).to_string());
                    pair.sort();
                    pairs.push(pair);
                }
                if pairs.len() == MAX_PAIRS {
                    return Ok(pairs);
                }
            }
        }
        Ok(pairs)
    }
}
