//! What a vote or a landing may rest on: only the base's own policy, and a saved report only if it is
//! about the very trees that would land now.

use super::checks::is_affected;
use super::{
    CheckOptions, EarlierSteps, EditedPolicy, Inputs, Layout, Merger, OnConflict, PlanMerger,
    SavedReport, Selection, Source,
};
use crate::config::{CheckKind, FILE_NAME};
use crate::model::{
    Change, ChangeId, ChangeResult, CheckResult, PolicySource, PolicyUsed, Tip, TreeId,
};
use crate::{Error, Result};

/// The flag, if any, by which the command line overrides a policy that the base has.
pub(super) fn overriding_flag(
    inputs: &Inputs<'_>,
    source: &Source,
    options: &CheckOptions,
) -> Result<Option<&'static str>> {
    let flags = [
        (source.config.is_some(), "--config"),
        (!options.pass_env.is_empty(), "--pass-env"),
        (options.command.is_some(), "`-- COMMAND`"),
    ];
    let flag = flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag));
    Ok(if base_has_policy(inputs)? { flag } else { None })
}

/// Where the base has a policy, no other is accepted.
pub(super) fn require_base_policy(
    inputs: &Inputs<'_>,
    source: &Source,
    options: &CheckOptions,
) -> Result<()> {
    let Some(flag) = overriding_flag(inputs, source, options)? else { return Ok(()) };
    Err(Error::usage(
        format!("{flag} is refused: only the base's {FILE_NAME} may judge a vote or a landing"),
        "leave it out, or land a change to the policy first",
    ))
}

/// Only commits land. A work tree may be written to at any moment, and its path means nothing to others.
pub(super) fn require_commits(selection: &Selection) -> Result<()> {
    if !selection.has_work_trees() {
        return Ok(());
    }
    Err(Error::usage(
        "--land takes no work tree, since uncommitted work never lands",
        "commit the work, and name its branch; `git worktree list` shows it",
    ))
}

/// Returns the checks that `saved` shows on each of `trees`. It refuses the report unless that is
/// current, and shows every check of the policy passing on each. `now` holds its changes as they are
/// now. For a landing, the checks that a tree adds to the policy must pass too.
pub(super) fn require_passes(
    saved: &SavedReport,
    inputs: &Inputs<'_>,
    now: &[Change],
    trees: &[TreeId],
    is_landing: bool,
) -> Result<Vec<Vec<CheckResult>>> {
    if let Some(reason) = stale_reasons(saved, inputs, now)?.first() {
        return Err(refusal(format!("it is stale, since {reason}")));
    }
    if (saved.policy.command || !saved.policy.pass_env.is_empty()) && base_has_policy(inputs)? {
        return Err(refusal("it was made with --pass-env or `-- COMMAND`".into()));
    }
    let wanted = if saved.policy.command { Vec::new() } else { inputs.policy.config.all_checks() };
    let base = inputs.base.tip.tree;
    let passes_on = |(&tree, before): (&TreeId, TreeId)| {
        // A landing needs no suite that it leaves alone, unless it edits the policy.
        let scratch = inputs.merger.scratch();
        let policy_in = |tree| scratch.entry_at(tree, FILE_NAME.into());
        let needs_all = !is_landing || policy_in(tree)? != policy_in(before)?;
        let mut needed = Vec::new();
        for check in &wanted {
            if needs_all
                || check.kind() == CheckKind::Guard
                || is_affected(check, [before, tree], scratch, inputs.merger.observer)?
            {
                needed.push(check);
            }
        }
        let is_free = needed.is_empty() && !wanted.is_empty();
        let on_tree = saved.changes.iter().filter(|result| result.tree() == Some(tree));
        let shown: Vec<CheckResult> = on_tree.flat_map(|result| result.checks.clone()).collect();
        let mut brought = Vec::new();
        let mut obstacle = None;
        if is_landing && let Some(edited) = EditedPolicy::in_tree(inputs, base, tree)? {
            obstacle = edited.obstacle_to_queue(inputs)?;
            if !saved.policy.command {
                brought = edited.further_checks(inputs);
            }
        }
        let missing = needed
            .into_iter()
            .chain(&brought)
            .find(|check| CheckResult::find(&shown, check.name()).is_none());
        let cause = if let Some(check) = CheckResult::first_problem(&shown) {
            format!("`{:.80}` does not pass in it", check.name)
        } else if let Some(check) = missing {
            format!("it does not show `{}` on tree {}", check.name(), tree.short())
        } else if let Some(obstacle) = obstacle {
            format!("tree {} edits {FILE_NAME}, and {obstacle}", tree.short())
        } else if shown.is_empty() && !is_free {
            format!("it shows no check on tree {}", tree.short())
        } else {
            return Ok(shown);
        };
        Err(refusal(cause))
    };
    trees.iter().zip([base].into_iter().chain(trees.iter().copied())).map(passes_on).collect()
}

/// Says why `saved` is not current. With no reason, each tree in it is one that would land now.
pub(super) fn stale_reasons(
    saved: &SavedReport,
    inputs: &Inputs<'_>,
    now: &[Change],
) -> Result<Vec<String>> {
    let mut reasons = Vec::new();
    let base = inputs.base.tip;
    let method = inputs.merger.method;
    if saved.base.commit != base.commit {
        let from = saved.base.commit.short();
        let to = base.commit.short();
        reasons.push(format!("the base moved from {from} to {to}"));
    }
    for ChangeResult { change, .. } in &saved.changes {
        let label = change.label();
        let from = change.head.short();
        match now.iter().find(|other| other.id == change.id).map(|other| other.head) {
            Some(head) if head == change.head => {}
            Some(to) => {
                reasons.push(format!("the head of {label} moved from {from} to {}", to.short()))
            }
            None => reasons.push(format!("the report holds {label}, which is not asked about")),
        }
    }
    if saved.method != method {
        reasons.push(format!("the method was {}, and is {method}", saved.method));
    }
    reasons.extend(policy_difference(&saved.policy, &inputs.policy.summary()));
    if reasons.is_empty() { wrong_trees(saved, &inputs.merger, base) } else { Ok(reasons) }
}

/// Merges the report's changes into `base` again, and names each of its trees that differs.
pub(super) fn wrong_trees(
    saved: &SavedReport,
    merger: &Merger<'_>,
    base: Tip,
) -> Result<Vec<String>> {
    let changes = saved.pinned();
    let as_plan = |changes: &[Change], earlier_steps: EarlierSteps| {
        PlanMerger::new(*merger, earlier_steps).merge_all(base, changes, OnConflict::Stop)
    };
    let in_turn = |changes: &[Change]| as_plan(changes, EarlierSteps::AsGitSees);
    let real = match saved.layout {
        Layout::InTurn => in_turn(&changes)?.results,
        Layout::Queued => as_plan(&changes, EarlierSteps::CountAsMerged)?.results,
        Layout::Alone => merger.merge_alone(base, &changes)?.results,
    };
    let last = match (&saved.plan, saved.layout) {
        (Some(plan), Layout::Alone) => {
            let find = |id: &ChangeId| changes.iter().find(|change| change.id == *id).cloned();
            let steps = in_turn(&plan.iter().filter_map(find).collect::<Vec<_>>())?.results;
            steps.last().map_or(Some(base.tree), ChangeResult::tree)
        }
        _ => real.last().and_then(ChangeResult::tree),
    };

    let steps = saved.changes.iter().zip(real);
    let steps = steps.map(|(stated, real)| (stated.change.label(), stated.tree(), real.tree()));
    let whole = saved.tree.map(|stated| ("the plan".to_owned(), Some(stated), last));
    let of_base = ("the base".to_owned(), Some(saved.base.tree), Some(base.tree));
    let name = |tree: Option<TreeId>| tree.map_or("none".to_owned(), TreeId::short);
    let wrong = steps.chain(whole).chain([of_base]).filter(|(_, stated, real)| stated != real);
    let describe = |(label, stated, real)| {
        format!("the tree of {label} is {}, but the report has {}", name(real), name(stated))
    };
    Ok(wrong.map(describe).collect())
}

pub(super) fn refusal(cause: String) -> Error {
    Error::report(
        format!("the report is refused: {cause}"),
        "measure again, with all of the policy's guards and suites, as `queue --json` and `vote --dry-run --json` do",
    )
}

/// Whether the base has a policy, even if another one is in use.
fn base_has_policy(inputs: &Inputs<'_>) -> Result<bool> {
    Ok(inputs.merger.scratch().entry_at(inputs.base.tip.tree, FILE_NAME.into())?.is_some())
}

fn policy_difference(then: &PolicyUsed, now: &PolicyUsed) -> Option<String> {
    let name = |policy: &PolicyUsed| match policy.origin {
        PolicySource::Base => "the base's",
        PolicySource::File => "a local file",
        PolicySource::None => "none",
    };
    if then.digest == now.digest {
        None
    } else if then.origin == now.origin {
        Some("the policy has been edited".to_owned())
    } else {
        Some(format!("the policy was {}, and is {}", name(then), name(now)))
    }
}
