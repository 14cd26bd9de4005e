//! Where the base may have moved the files that a change edits.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bstr::BString;

use crate::Result;
use crate::git::Scratch;
use crate::memo::Memo;
use crate::model::forecast::likeness::{Likeness, Signature, sizes_rule_out};
use crate::model::forecast::rule::{Edit, MOST_RENAME_CANDIDATES, Reach};
use crate::model::ids::{ObjectId, TreeId};
use crate::model::tree::{Delta, FileChange};

pub(super) struct Renames<'a> {
    scratch: &'a Scratch,
    base: TreeId,
    sizes: Memo<ObjectId, usize>,
    signatures: Memo<ObjectId, Arc<Signature>>,
    /// From each merge base's tree to the base's.
    drifts: Memo<TreeId, Arc<Delta>>,
    /// How many of a tree's files have each content.
    copies: Memo<TreeId, Arc<HashMap<ObjectId, usize>>>,
}

impl<'a> Renames<'a> {
    pub fn new(scratch: &'a Scratch, base: TreeId) -> Self {
        Self {
            scratch,
            base,
            sizes: Memo::default(),
            signatures: Memo::default(),
            drifts: Memo::default(),
            copies: Memo::default(),
        }
    }

    pub fn likeness(&self, one: ObjectId, other: ObjectId) -> Result<Likeness> {
        let size = |id| self.sizes.get(id, || self.scratch.size(id));
        if sizes_rule_out(size(one)?, size(other)?) {
            return Ok(Likeness::Unlike);
        }
        let signature =
            |id| self.signatures.get(id, || Ok(Arc::new(Signature::of(&self.scratch.blob(id)?))));
        Ok(signature(one)?.likeness(&*signature(other)?))
    }

    /// Widens `reach` by each file that git could take for one of `strays`, renamed since `merge_base`.
    pub fn follow(
        &self,
        strays: &[(BString, FileChange)],
        merge_base: TreeId,
        reach: &mut Reach,
    ) -> Result<()> {
        if strays.is_empty() {
            return Ok(());
        }
        let drift = self
            .drifts
            .get(merge_base, || self.scratch.delta(merge_base, self.base).map(Arc::new))?;
        let added = || {
            drift
                .files
                .iter()
                .filter(|(_, change)| change.old.is_none())
                .filter_map(|(path, change)| Some((path, change.new?)))
        };
        let originals: Vec<ObjectId> = strays
            .iter()
            .filter_map(|(_, change)| change.old.filter(|old| old.is_regular()))
            .map(|old| old.id)
            .collect();
        // A partial clone would fetch every candidate by itself.
        if originals.len() < strays.len()
            || strays.len() * added().count() > MOST_RENAME_CANDIDATES
            || self.scratch.is_partial()
        {
            reach.is_unbounded = true;
            return Ok(());
        }

        let is_stray =
            |path: &BString| strays.binary_search_by(|(stray, _)| stray.cmp(path)).is_ok();
        let others =
            || drift.files.iter().filter(|(path, _)| !is_stray(path)).map(|(_, change)| change);
        reach.strays.rivals = others()
            .filter(|change| change.new.is_none())
            .filter_map(|change| Some(change.old?.id))
            .collect();

        let mut claimed = BTreeSet::new();
        let mut edits = Vec::new();
        for ((_, change), &original) in strays.iter().zip(&originals) {
            let mut candidates = 0;
            for (path, entry) in added().filter(|(_, entry)| entry.is_regular()) {
                let likeness = self.likeness(original, entry.id)?;
                if likeness == Likeness::Unlike {
                    continue;
                }
                candidates += 1;
                // git pairs equal files first, so a twin that goes would take the candidate with it.
                let has_twin = self.copies_in_base(entry.id)? > 1
                    || others().any(|other| other.old.is_some_and(|old| old.id == entry.id));
                reach.strays.is_contested |= !claimed.insert(path) || candidates > 1 || has_twin;
                reach.files.insert(path.clone());
                if let Some(new) =
                    change.new.filter(|new| new.is_regular() && likeness == Likeness::Alike)
                {
                    edits.push((path.clone(), Edit { original, edited: new.id, is_stray: true }));
                }
            }
        }
        if !reach.strays.is_contested {
            reach.edits.extend(edits);
        }
        reach.strays.originals = originals;
        Ok(())
    }

    fn copies_in_base(&self, content: ObjectId) -> Result<usize> {
        let copies = self.copies.get(self.base, || {
            let mut copies = HashMap::new();
            self.scratch
                .files(self.base)?
                .into_values()
                .for_each(|entry| *copies.entry(entry.id).or_default() += 1);
            Ok(Arc::new(copies))
        })?;
        Ok(copies.get(&content).copied().unwrap_or(0))
    }
}
