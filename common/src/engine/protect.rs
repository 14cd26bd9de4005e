//! Finds the edits to paths that `[queue] protect` names. Admission has a change that makes any wait for consent.

use super::Inputs;
use crate::Result;
use crate::config::FILE_NAME;
use crate::model::TreeId;

/// Lists the protected paths in which `after` differs from `before`. A protected link protects its target too.
pub(super) fn edits(inputs: &Inputs<'_>, before: TreeId, after: TreeId) -> Result<Vec<String>> {
    let protect = &inputs.policy.config.queue.protect;
    if protect.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = inputs.merger.scratch();
    let base = inputs.base.tip.tree;
    let links = scratch.links(base)?;
    let protected = links.follow(protect);
    // The first policy is read from a work tree, and must not keep itself from landing.
    let is_first_policy = scratch.entry_at(base, FILE_NAME.into())?.is_none();
    let mut paths = Vec::new();
    for path in scratch.delta(before, after)?.files.keys() {
        if protected.contains(path.as_ref()) && !(is_first_policy && path == FILE_NAME) {
            paths.push(path.to_string());
        }
    }
    Ok(paths)
}
