//! Tells from two diffs of one file whether git's three-way merge of them conflicts.
//!
//! git merges a file by taking the diff from the merge base to each side, and walking along both.
//! The diffs are nearly all of the work, and each one serves many pairs. Only the walk is done here.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use crate::model::digest::{KeyBuilder, key};

/// A run of changed lines. Two hunks of one diff have at least one unchanged line between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// The lines of the old file that it replaces, counted from 0.
    pub(in crate::model) replaces: Range<usize>,
    /// How many lines take their place, and a digest of those.
    pub(in crate::model) added_lines: usize,
    added: String,
    /// The sum of the added lines' hashes, less that of the removed lines. Edits that make the same
    /// text of the same lines have the same sum, however they are cut into hunks.
    balance: u64,
}

impl Hunk {
    /// Each line comes with its ending, if it has one.
    pub fn new(start: usize, removed: &[&[u8]], added: &[&[u8]]) -> Self {
        let sum = |lines: &[&[u8]]| lines.iter().map(|line| hash(line)).fold(0, u64::wrapping_add);
        Self {
            replaces: start..start + removed.len(),
            added_lines: added.len(),
            added: added.iter().fold(key(), KeyBuilder::with).finish(),
            balance: sum(added).wrapping_sub(sum(removed)),
        }
    }
}

fn hash(line: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(line);
    hasher.finish()
}

/// Tells whether two diffs of the same file conflict, or returns `None` if only git can tell.
///
/// git takes hunks together if they overlap or touch. Such a group is clean if it comes from one side,
/// or if both have the very same hunk. Otherwise it conflicts, unless both arrive at the same text.
pub fn conflict(mut ours: &[Hunk], mut theirs: &[Hunk]) -> Option<bool> {
    let mut answer = Some(false);
    while let (Some(one), Some(other)) = (ours.first(), theirs.first()) {
        let mut end = one.replaces.start.min(other.replaces.start);
        let mut counts = [0, 0];
        while let Some((side, hunk)) = [ours, theirs]
            .into_iter()
            .enumerate()
            .filter_map(|(side, hunks)| Some((side, hunks.get(counts[side])?)))
            .find(|(_, hunk)| hunk.replaces.start <= end)
        {
            end = end.max(hunk.replaces.end);
            counts[side] += 1;
        }
        let (one, other);
        (one, ours) = ours.split_at(counts[0]);
        (other, theirs) = theirs.split_at(counts[1]);
        if one.is_empty() || other.is_empty() || one == other {
            continue;
        }
        let balance = |hunks: &[Hunk]| hunks.iter().map(|it| it.balance).fold(0, u64::wrapping_add);
        if balance(one) != balance(other) {
            return Some(true);
        }
        answer = None;
    }
    answer
}
