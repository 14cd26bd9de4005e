//! `landing-diff`: what each change really lands, and what a push has changed in that.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::gates::publish_merges;
use crate::engine::{
    Changes, CheckOptions, Commands, Inputs, Invocation, Merger, Resolver, Selection, Source,
    strangers,
};
use crate::events::Stage;
use crate::git::Scratch;
use crate::model::{
    Change, ChangeResult, CommitId, Conclude, Conclusion, FileStat, Findings, Landing, Tip, TreeId,
    Trust, Verdict,
};
use crate::{Error, Result};

/// The flags of `landing-diff`.
pub struct DiffOptions<'a> {
    /// Include the patch that lands.
    pub patch: bool,
    /// Fail a change in which a path reads backwards.
    pub strict: bool,
    /// Compare with what this earlier head would have landed.
    pub since: Option<&'a str>,
}

/// What each change lands.
pub struct LandingDiffResult {
    pub findings: Findings,
    /// The diff of each change of `findings`, in the same order.
    pub diffs: Vec<LandingDiff>,
}

/// The diff from the base to one change's landing tree. It is empty if the change conflicts.
#[derive(Default)]
pub struct LandingDiff {
    pub verdict: Verdict,
    pub files: Vec<FileStat>,
    /// The paths whose diff from base to head is not what lands.
    pub reads_backwards: Vec<String>,
    pub patch: Option<String>,
    /// The part of the patch that comes from resolving conflicts.
    pub resolution: Option<String>,
    pub since: Option<PushDiff>,
}

/// What a push changed in what lands, leaving out the base's own movement.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PushDiff {
    /// The head before the push.
    pub head: CommitId,
    /// What that would land on today's base, unless it conflicts.
    pub tree: Option<TreeId>,
    pub conflicts: Vec<String>,
    /// The paths in which the two patches differ. With none, the push was a mere rebase.
    pub paths: Vec<String>,
    /// The diff from the old landing tree to the new, if there is an old one.
    pub changed: Option<Vec<FileStat>>,
    pub patch: Option<String>,
}

pub fn landing_diff(
    invocation: &Invocation<'_>,
    source: &Source,
    selection: &Selection,
    options: &DiffOptions<'_>,
) -> Result<LandingDiffResult> {
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, selection)?;
        let base = inputs.base.tip;
        let Changes { list: mut changes, pulls, .. } =
            inputs.require_changes(workspace, selection)?;
        if !inputs.policy.config.resolvers().is_empty() {
            strangers::mark(workspace, &inputs, &mut changes, pulls.as_ref())?;
        }
        if options.since.is_some() && changes.len() > 1 {
            let cause = "--since is about one change, and there are several";
            return Err(Error::usage(cause, "name the change that had that head"));
        }
        let old_head = options.since.map(|typed| inputs.finder().old_head(typed)).transpose()?;
        // This is how a stranger's change is read before it is trusted.
        let sandbox = changes.iter().any(|change| change.trust == Trust::Untrusted);
        let checks = &CheckOptions { sandbox, ..CheckOptions::of_policy(NonZeroUsize::MIN, None) };
        let resolver = Resolver { workspace, inputs: &inputs, options: checks };
        let merges = resolver.merger().merge_alone(base, &changes)?;
        let findings = publish_merges(workspace, inputs.conditions(), &merges)?;

        workspace.observer.stage(Stage::Comparing, merges.candidates.len());
        let diff = |result: &ChangeResult| {
            let Some(tree) = result.tree() else {
                return Ok(LandingDiff { verdict: result.verdict(), ..LandingDiff::default() });
            };
            let since = old_head
                .map(|old| {
                    push_diff(
                        &inputs.merger.with(Commands::Assumed),
                        base,
                        &result.change,
                        old,
                        tree,
                    )
                })
                .transpose()?;
            let diff = diff(&workspace.scratch, base.tree, result, tree, since, options);
            workspace.observer.advance(1);
            diff
        };
        let diffs = findings.changes.par_iter().map(diff).collect::<Result<_>>()?;
        Ok(LandingDiffResult { findings, diffs })
    })
}

fn diff(
    scratch: &Scratch,
    base: TreeId,
    result: &ChangeResult,
    landing: TreeId,
    since: Option<PushDiff>,
    options: &DiffOptions<'_>,
) -> Result<LandingDiff> {
    // Two diffs from the same base differ exactly where their ends do.
    let backwards = scratch.delta(scratch.tip(result.change.head)?.tree, landing)?.files;
    let is_sound = !options.strict || backwards.is_empty();
    let verdict = match &since {
        None if !options.strict => Verdict::Skipped,
        _ if is_sound && since.iter().all(|since| since.paths.is_empty()) => Verdict::Pass,
        _ => Verdict::Fail,
    };
    let patch = if options.patch { Some(scratch.patch(base, landing)?) } else { None };
    let mut resolution = None;
    if !result.resolved.is_empty() {
        let mut edits = scratch.delta(base, landing)?;
        edits.files.retain(|path, _| result.resolved.paths.contains(&path.to_string()));
        resolution =
            Some(scratch.patch(base, scratch.edit(Some(base), edits.edits())?)?.to_string());
    }
    Ok(LandingDiff {
        verdict,
        resolution,
        files: scratch.file_stats(base, landing)?,
        reads_backwards: backwards.keys().map(ToString::to_string).collect(),
        patch: patch.map(|patch| patch.to_string()),
        since,
    })
}

/// Compares `landing` with what the head `old` would have landed.
fn push_diff(
    merger: &Merger<'_>,
    base: Tip,
    change: &Change,
    old: CommitId,
    landing: TreeId,
) -> Result<PushDiff> {
    let scratch = merger.scratch();
    let old_landing = merger.merge(base, &Change { head: old, ..change.clone() })?;
    let then = match &old_landing {
        Landing::Clean(tip, _) => merger.file_digests(base, old, tip.tree)?,
        // If it conflicts, its patch is the one that it had where it left the base.
        Landing::Conflict(_) => {
            let from = match scratch.merge_bases(base.commit, old)?.first() {
                Some(&fork) => scratch.tip(fork)?.tree,
                None => scratch.edit(None, [])?,
            };
            scratch.file_digests(from, scratch.tip(old)?.tree)?
        }
    };
    // No command has run for the old head, so the new one is compared in the same form.
    let landing = merger.merge(base, change)?.tip().map_or(landing, |tip| tip.tree);
    let now = merger.file_digests(base, change.head, landing)?;
    let differing = then.keys().chain(now.keys()).filter(|path| then.get(*path) != now.get(*path));
    let tree = old_landing.tip().map(|tip| tip.tree);
    let patch = tree.map(|tree| scratch.patch(tree, landing)).transpose()?;
    Ok(PushDiff {
        head: old,
        tree,
        conflicts: old_landing.conflict().map(|it| it.paths.clone()).unwrap_or_default(),
        paths: BTreeSet::from_iter(differing).into_iter().map(ToString::to_string).collect(),
        changed: tree.map(|tree| scratch.file_stats(tree, landing)).transpose()?,
        patch: patch.map(|patch| patch.to_string()),
    })
}

impl Conclude for LandingDiffResult {
    fn conclusion(&self) -> Conclusion {
        let fails = self.diffs.iter().any(|diff| diff.verdict == Verdict::Fail);
        if fails { Conclusion::Finding } else { self.findings.conclusion() }
    }
}
