//! Predicts where git will look for a file that a change edits and the base no longer has.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use bstr::{BStr, BString, ByteSlice, ByteVec};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::standalone::blobs;
use super::{Forecaster, Mergeable};
use crate::Result;
use crate::git::Scratch;
use crate::memo::Memo;
use crate::model::forecast::overlap::{Contents, Edit, MAX_RENAME_CANDIDATES, MissingFiles};
use crate::model::forecast::similarity::{Fingerprint, Similarity, sizes_rule_out};
use crate::model::{CommitId, Delta, Entry, FileChange, ObjectId, TreeId};
use crate::store::Versioned;

/// Where git could find one change's missing files.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Candidates {
    /// Maps each one's escaped path to the edit that git is sure to make there.
    paths: BTreeMap<String, Option<Edit>>,
    missing: MissingFiles,
}

/// The similarity of each of `originals` to each of `others`.
#[derive(Default, Serialize, Deserialize)]
struct Comparisons {
    key: String,
    originals: HashSet<ObjectId>,
    others: HashSet<ObjectId>,
    /// Any pair that is not listed here is different.
    alike: HashMap<ObjectId, HashMap<ObjectId, Similarity>>,
}

impl Versioned for Comparisons {
    const VERSION: u32 = 1;
}

impl Comparisons {
    fn get(&self, original: ObjectId, other: ObjectId) -> Option<Similarity> {
        if !self.originals.contains(&original) || !self.others.contains(&other) {
            return None;
        }
        let listed = self.alike.get(&original).and_then(|alike| alike.get(&other));
        Some(listed.copied().unwrap_or(Similarity::Different))
    }
}

impl Forecaster<'_> {
    /// Adds to each read set the files that git could detect as renames of the change's missing files.
    pub(super) fn follow_renames(&self, mergeable: &mut [Mergeable<'_>]) -> Result<()> {
        let changes: Vec<(CommitId, &mut Mergeable<'_>)> = (mergeable.iter_mut())
            .filter(|change| !change.missing.is_empty())
            .filter_map(|change| Some((change.stack.lineage.only_merge_base()?, change)))
            .collect();
        // A partial clone would fetch every candidate by itself.
        if self.scratch().is_partial() {
            for (_, change) in changes {
                change.reads.is_unbounded = true;
            }
            return Ok(());
        }
        let on_base = self.key().with(self.base.tree);
        let keys = changes.iter().map(|(from, it)| on_base.clone().with(from).with(it.change.head));
        let keys: Vec<String> = keys.map(|key| key.finish()).collect();
        let found = self.cache("renames")?.for_keys(&keys, |unknown| {
            let follow = |(from, change): &(CommitId, &mut Mergeable<'_>)| {
                self.renames.follow(&change.missing, self.scratch().tip(*from)?.tree)
            };
            unknown.par_iter().map(|&at| follow(&changes[at])).collect()
        })?;
        for ((_, Mergeable { reads, own_delta, .. }), found) in changes.into_iter().zip(found) {
            reads.is_unbounded = found.is_none();
            let Candidates { paths, missing } = found.unwrap_or_default();
            for (path, edit) in paths {
                let path = BString::from(Vec::unescape_bytes(path));
                // If the change also adds a file under a missing file's new name, the two collide.
                let is_sure = !missing.is_ambiguous && !own_delta.files.contains_key(&path);
                if is_sure && let Some(edit) = edit {
                    reads.edits.insert(path.clone(), edit);
                }
                reads.files.insert(path);
            }
            reads.missing = missing;
        }
        Ok(())
    }

    /// Compares every file that lands with every missing file, unless the last run has done so.
    pub(super) fn compare_with_missing_files(&self, mergeable: &[Mergeable<'_>]) -> Result<()> {
        let originals = mergeable.iter().flat_map(|change| &change.reads.missing.originals);
        let originals: HashSet<ObjectId> = originals.copied().collect();
        if originals.is_empty() {
            return Ok(());
        }
        self.restore_contents(mergeable)?;
        let others = HashSet::from_iter(mergeable.iter().flat_map(|change| blobs(&change.delta)));
        let cache = self.cache("similarity")?;
        let key = self.key().finish();
        let mut known = cache.read().filter(|it: &Comparisons| it.key == key).unwrap_or_default();
        let has_all = originals.is_subset(&known.originals) && others.is_subset(&known.others);
        // Past the limit, only the pairs that the rules ask about are compared.
        if !has_all && originals.len() * others.len() <= MAX_RENAME_CANDIDATES {
            let row = |&original: &ObjectId| {
                let mut alike = HashMap::new();
                for &other in &others {
                    let compare = || self.renames.compare(original, other);
                    let similarity = known.get(original, other).map_or_else(compare, Ok)?;
                    if similarity != Similarity::Different {
                        alike.insert(other, similarity);
                    }
                }
                Ok((original, alike))
            };
            let alike = originals.par_iter().map(row).collect::<Result<_>>()?;
            known = Comparisons { key, originals, others, alike };
            cache.write(&known)?;
        }
        self.renames.compared.get_or_init(|| known);
        Ok(())
    }
}

/// A rename detector that caches what it reads from the repository.
pub(super) struct Renames<'a> {
    scratch: &'a Scratch,
    base: TreeId,
    compared: OnceLock<Comparisons>,
    sizes: Memo<ObjectId, usize>,
    fingerprints: Memo<ObjectId, Arc<Fingerprint>>,
    /// Maps a merge base's tree to the diff from it to the base.
    base_deltas: Memo<TreeId, Arc<Delta>>,
    /// Maps a tree to the number of its files that hold each blob.
    copies: Memo<TreeId, Arc<HashMap<ObjectId, usize>>>,
}

impl Contents for Renames<'_> {
    fn similarity(&self, original: ObjectId, other: ObjectId) -> Result<Similarity> {
        let known = self.compared.get().and_then(|known| known.get(original, other));
        known.map_or_else(|| self.compare(original, other), Ok)
    }

    fn entry_at(&self, tree: TreeId, path: &BStr) -> Result<Option<Entry>> {
        self.scratch.entry_at(tree, path)
    }
}

impl<'a> Renames<'a> {
    pub fn new(scratch: &'a Scratch, base: TreeId) -> Self {
        Self {
            scratch,
            base,
            compared: Default::default(),
            sizes: Default::default(),
            fingerprints: Default::default(),
            base_deltas: Default::default(),
            copies: Default::default(),
        }
    }

    fn compare(&self, one: ObjectId, other: ObjectId) -> Result<Similarity> {
        let size = |id| self.sizes.get(id, || self.scratch.size(id));
        if sizes_rule_out(size(one)?, size(other)?) {
            return Ok(Similarity::Different);
        }
        let fingerprint = |id| {
            self.fingerprints.get(id, || Ok(Arc::new(Fingerprint::of(&self.scratch.blob(id)?))))
        };
        Ok(fingerprint(one)?.similarity(&*fingerprint(other)?))
    }

    /// Finds each file that git could detect as a rename of one of `missing`. `None` stands for any.
    fn follow(
        &self,
        missing: &[(BString, FileChange)],
        merge_base: TreeId,
    ) -> Result<Option<Candidates>> {
        let compute = || self.scratch.delta(merge_base, self.base).map(Arc::new);
        let diff = self.base_deltas.get(merge_base, compute)?;
        let added = || {
            let added = diff.files.iter().filter(|(_, change)| change.old.is_none());
            added.filter_map(|(path, change)| Some((path, change.new?)))
        };
        let originals = missing.iter().filter_map(|(_, it)| it.old.filter(|old| old.is_regular()));
        let originals: Vec<ObjectId> = originals.map(|old| old.id).collect();
        if originals.len() < missing.len()
            || missing.len() * added().count() > MAX_RENAME_CANDIDATES
        {
            return Ok(None);
        }

        let is_missing =
            |path: &BString| missing.binary_search_by(|(other, _)| other.cmp(path)).is_ok();
        let others =
            || diff.files.iter().filter(|(path, _)| !is_missing(path)).map(|(_, change)| change);
        let removed = others().filter(|change| change.new.is_none());
        let other_removed = removed.filter_map(|change| Some(change.old?.id)).collect();

        let mut paths = BTreeMap::new();
        let mut is_ambiguous = false;
        for ((_, change), &original) in missing.iter().zip(&originals) {
            let mut candidates = 0;
            for (path, entry) in added().filter(|(_, entry)| entry.is_regular()) {
                let similarity = self.compare(original, entry.id)?;
                if similarity == Similarity::Different {
                    continue;
                }
                candidates += 1;
                // git pairs identical files first, so removing a copy would use up the candidate.
                let has_copy = self.copies_in_base(entry.id)? > 1
                    || others().any(|other| other.old.is_some_and(|old| old.id == entry.id));
                let edited =
                    change.new.filter(|it| it.is_regular() && similarity == Similarity::Similar);
                let edit = edited.map(|new| Edit { original, edited: new.id, is_renamed: true });
                let is_claimed = paths.insert(path.escape_bytes().to_string(), edit).is_some();
                is_ambiguous |= is_claimed || candidates > 1 || has_copy;
            }
        }
        let merge_base = Some(merge_base);
        let missing = MissingFiles { merge_base, originals, other_removed, is_ambiguous };
        Ok(Some(Candidates { paths, missing }))
    }

    fn copies_in_base(&self, content: ObjectId) -> Result<usize> {
        let copies = self.copies.get(self.base, || {
            let mut copies = HashMap::new();
            for entry in self.scratch.files(self.base)?.into_values() {
                *copies.entry(entry.id).or_default() += 1;
            }
            Ok(Arc::new(copies))
        })?;
        Ok(copies.get(&content).copied().unwrap_or(0))
    }
}
