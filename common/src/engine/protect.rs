//! Finds the edits to paths that `[queue] protect` names. Admission has a change that makes any wait for consent.

use super::Inputs;
use crate::Result;
use crate::config::FILE_NAME;
use crate::model::TreeId;

/// Lists the protected paths in which `after` differs from `before`. A protected link protects its target too.
/// A policy that protects anything protects itself, since one edit could otherwise lift all of that.
pub(super) fn edits(inputs: &Inputs<'_>, before: TreeId, after: TreeId) -> Result<Vec<String>> {
    let queue = &inputs.policy.config.queue;
    if queue.protect.is_empty() && !queue.protect_tests {
        return Ok(Vec::new());
    }
    let scratch = inputs.merger.scratch();
    let base = inputs.base.tip.tree;
    let links = scratch.links(base)?;
    let protected = links.follow(&queue.protect);
    // The first policy is read from a work tree, and must not keep itself from landing.
    let is_first_policy = scratch.entry_at(base, FILE_NAME.into())?.is_none();
    let mut paths = Vec::new();
    for path in scratch.delta(before, after)?.files.keys() {
        let is_protected =
            if path == FILE_NAME { !is_first_policy } else { protected.contains(path.as_ref()) };
        if is_protected {
            paths.push(path.to_string());
        }
    }
    Ok(paths)
}
