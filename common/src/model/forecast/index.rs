//! Finds the effects that a change could meet, without trying them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::BString;

use super::rule::{Effect, Probe, Reach, below};
use crate::model::ids::CommitId;

/// Effects are known by their places in the list that it was built from.
#[derive(Default)]
pub struct Index {
    count: usize,
    by_file: BTreeMap<BString, Vec<usize>>,
    by_removed_directory: BTreeMap<BString, Vec<usize>>,
    by_commit: HashMap<CommitId, Vec<usize>>,
    meeting_all: Vec<usize>,
}

impl Index {
    pub fn new<'e>(effects: impl IntoIterator<Item = &'e Effect>) -> Self {
        let mut index = Self::default();
        for (place, effect) in effects.into_iter().enumerate() {
            for path in effect.delta.files.keys() {
                index.by_file.entry(path.clone()).or_default().push(place);
            }
            for path in &effect.delta.removed_directories {
                index.by_removed_directory.entry(path.clone()).or_default().push(place);
            }
            for &commit in &effect.commits {
                index.by_commit.entry(commit).or_default().push(place);
            }
            index.meeting_all.extend(effect.alters_attributes.then_some(place));
            index.count += 1;
        }
        index
    }

    /// For all others, `reach.meet` would say `Meeting::None`.
    pub fn suspects(&self, reach: &Reach) -> BTreeSet<usize> {
        // A file under any name could pass for a stray.
        if reach.is_unbounded || !reach.strays.originals.is_empty() {
            return (0..self.count).collect();
        }
        let mut found: Vec<&Vec<usize>> = vec![&self.meeting_all];
        found.extend(reach.commits.iter().filter_map(|commit| self.by_commit.get(commit)));
        for probe in reach.probes() {
            match probe {
                Probe::File(path) => found.extend(self.by_file.get(path)),
                Probe::Directory(path) => found.extend(
                    self.by_file.get(path).into_iter().chain(self.by_removed_directory.get(path)),
                ),
                Probe::Below(path) => found.extend(below(&self.by_file, path)),
            }
        }
        found.into_iter().flatten().copied().collect()
    }
}
