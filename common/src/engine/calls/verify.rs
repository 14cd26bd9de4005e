//! `verify`: whether a saved report is still about what would land, or whether its tree has landed.

use schemars::JsonSchema;
use serde::Serialize;

use crate::engine::{
    Inputs, Invocation, Layout, Merger, PolicyOrigin, SavedReport, Selection, Source, trust,
};
use crate::events::Note;
use crate::model::{ChangeResult, CommitId, Conclude, Conclusion, Findings, Tip, TreeId};
use crate::{Error, Observer, Result};

/// What landed in a tree's place is looked for among this many commits after the report's base.
const MAX_COMPARED: usize = 500;

/// What became of a saved report.
pub struct VerifyResult {
    pub findings: Findings,
    pub state: ReportState,
    /// The user's flags with what the report supplied spelled out, for a command that has no report.
    pub source: Source,
}

/// How a saved report compares with the repository as it is now.
pub enum ReportState {
    /// It is about what would land now.
    Current { passed: bool },
    /// It is not, for each of these reasons.
    Stale(Vec<String>),
    /// The question was whether its trees have landed, and this is the answer for each.
    Landings(Vec<TreeLanding>),
}

/// Whether a tree has reached the base.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TreeLanding {
    pub tree: TreeId,
    pub landed: bool,
    /// The commit that holds the tree, or else the one that comes nearest.
    pub commit: Option<CommitId>,
    /// The paths in which that commit differs from the tree.
    pub paths: Vec<String>,
}

/// Compares `saved` with the repository. With `landed`, it looks for the report's trees in the base.
pub fn verify(
    invocation: &Invocation<'_>,
    typed: &Source,
    saved: &SavedReport,
    landed: bool,
) -> Result<VerifyResult> {
    let source = Source {
        base: typed.base.clone().or(Some(saved.base_name.clone())),
        remote: typed.remote.clone().or(saved.remote.clone()),
        ..typed.clone()
    };
    let selection = Selection::of(&saved.pinned());
    invocation.attempt(source.offline, |workspace| {
        let mut inputs = Inputs::pin(workspace, &source, &selection)?;
        // With no policy, only the report knows how this project lands its changes.
        if source.method.is_none() && (landed || inputs.policy.origin == PolicyOrigin::None) {
            inputs.merger.method = saved.method;
        }
        workspace.resolutions.borrow(&saved.resolutions);
        inputs.publish(workspace, &[]);
        note_limits(saved, &inputs, workspace.observer);
        let changes = if landed { saved.pinned() } else { inputs.finder().pin(&selection)?.list };
        let findings = inputs.publish(workspace, &changes);

        let state = if landed {
            ReportState::Landings(find_landings(saved, &inputs.merger, inputs.base.tip)?)
        } else {
            let reasons = trust::stale_reasons(saved, &inputs, &changes)?;
            if reasons.is_empty() {
                ReportState::Current { passed: saved.passed }
            } else {
                ReportState::Stale(reasons)
            }
        };
        let method = inputs.merger.method;
        let has_several_remotes = workspace.user.remote_names().len() > 1;
        let source = Source {
            base: Some(inputs.base.name.clone()),
            remote: if has_several_remotes { source.remote.clone() } else { None },
            method: (method != inputs.policy.config.merge.method).then_some(method),
            ..typed.clone()
        };
        Ok(VerifyResult { findings, state, source })
    })
}

/// Points out what a current report does not prove.
fn note_limits(saved: &SavedReport, inputs: &Inputs<'_>, observer: &dyn Observer) {
    let base = &inputs.base;
    if base.branch.is_none() && !base.name.starts_with("refs/heads/") {
        observer.note(Note::BaseIsNoBranch(&base.name));
    }
    if saved.policy.command {
        observer.note(Note::ReportUsedCommand);
    }
    if !saved.policy.pass_env.is_empty() {
        observer.note(Note::ReportPassedVariables(&saved.policy.pass_env));
    }
}

/// Looks for the plan's tree, or with no plan for each change's, in the history of the base, which is
/// `now` at this tip.
fn find_landings(saved: &SavedReport, merger: &Merger<'_>, now: Tip) -> Result<Vec<TreeLanding>> {
    let scratch = merger.scratch();
    if !scratch.has_commit(saved.base.commit)? {
        return Err(Error::report(
            format!("the report's base {} is not in this repository", saved.base.commit.short()),
            "check -C and --base; if the base was rewritten, measure again",
        ));
    }
    let then = scratch.tip(saved.base.commit)?;
    let are_trees_known = rebuild_trees(saved, merger, then)?;
    let trees = match (saved.tree, saved.layout) {
        (Some(tree), _) => Some(vec![tree]),
        (None, Layout::Alone) => saved.changes.iter().map(ChangeResult::tree).collect(),
        (None, Layout::InTurn | Layout::Queued) => None,
    };
    let trees = trees.ok_or_else(|| {
        Error::report(
            "the report has no tree that could have landed: a change conflicts",
            "give the report of the run that was made before landing",
        )
    })?;
    if !saved.passed {
        merger.observer.note(Note::ReportDidNotPass);
    }

    // An older commit may hold the same tree, as it does for a revert, and proves nothing.
    let since = scratch.first_parents_since(then.commit, now.commit)?;
    let compared = if since.is_empty() { &[now] } else { &since[..] };
    let find = |tree: TreeId| {
        let commit = since.iter().find(|tip| tip.tree == tree).map(|tip| tip.commit);
        let mut nearest = TreeLanding { tree, landed: commit.is_some(), commit, paths: Vec::new() };
        if commit.is_some() || !are_trees_known {
            return Ok(nearest);
        }
        for tip in compared.iter().take(MAX_COMPARED) {
            let differing = scratch.delta(tree, tip.tree)?.files;
            if nearest.commit.is_none() || differing.len() < nearest.paths.len() {
                nearest.commit = Some(tip.commit);
                nearest.paths = differing.keys().map(ToString::to_string).collect();
            }
        }
        Ok(nearest)
    };
    trees.into_iter().map(find).collect()
}

/// Builds the report's trees again, and fails if they differ. It returns false if they cannot be
/// built, as when a squashed branch has been deleted.
fn rebuild_trees(saved: &SavedReport, merger: &Merger<'_>, base: Tip) -> Result<bool> {
    for ChangeResult { change, .. } in &saved.changes {
        if !merger.scratch().has_commit(change.head)? {
            merger.observer.note(Note::ReportHeadGone(change));
            return Ok(false);
        }
    }
    match trust::wrong_trees(saved, merger, base)?.first() {
        None => Ok(true),
        Some(wrong) => Err(Error::report(
            format!("the report is not true to its own base and heads: {wrong}"),
            "give the report as landgate wrote it",
        )),
    }
}

impl Conclude for VerifyResult {
    fn conclusion(&self) -> Conclusion {
        Conclusion::pass_if(match &self.state {
            ReportState::Current { passed } => *passed,
            ReportState::Stale(_) => false,
            ReportState::Landings(landings) => landings.iter().all(|landing| landing.landed),
        })
    }
}
