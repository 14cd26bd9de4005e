//! What a vote or a landing may rest on: only the base's own policy, and a saved report only if it is
//! about the very trees that would land now.

use super::{
    CheckOptions, EarlierSteps, Inputs, Layout, Merger, OnConflict, Policy, SavedReport, Selection,
    Source,
};
use crate::config::{Check, FILE_NAME};
use crate::model::{
    Change, ChangeId, ChangeResult, CheckResult, PolicySource, PolicyUsed, Tip, TreeId, Verdict,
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
    let passes_on = |&tree: &TreeId| {
        let on_tree = saved.changes.iter().filter(|result| result.tree() == Some(tree));
        let shown: Vec<CheckResult> = on_tree.flat_map(|result| result.checks.clone()).collect();
        let brought = brought_checks(inputs, inputs.base.tip.tree, tree)?;
        let brought = if is_landing && !saved.policy.command { brought } else { Vec::new() };
        let missing = wanted
            .iter()
            .chain(&brought)
            .find(|check| CheckResult::find(&shown, check.name()).is_none());
        let cause = if let Some(check) = shown.iter().find(|it| it.verdict != Verdict::Pass) {
            format!("`{:.80}` does not pass in it", check.name)
        } else if let Some(check) = missing {
            format!("it does not show `{}` on tree {}", check.name(), tree.short())
        } else if is_landing && removes_last_check(inputs, inputs.base.tip.tree, tree)? {
            format!("tree {} leaves {FILE_NAME} with no check", tree.short())
        } else if shown.is_empty() {
            format!("it shows no check on tree {}", tree.short())
        } else {
            return Ok(shown);
        };
        Err(refusal(cause))
    };
    trees.iter().map(passes_on).collect()
}

/// The policy in `tree`, if it loads and is another file than that in `base`.
fn edited_policy(inputs: &Inputs<'_>, base: TreeId, tree: TreeId) -> Result<Option<Policy>> {
    let scratch = inputs.merger.scratch();
    let file_in = |tree| scratch.entry_at(tree, FILE_NAME.into());
    if file_in(tree)? == file_in(base)? {
        return Ok(None);
    }
    Ok(Policy::of_tree(scratch, tree, "it")?.and_then(Result::ok))
}

/// Whether `tree` keeps a policy, but takes the last check out of it. Landed, it would stop the queue.
pub(super) fn removes_last_check(inputs: &Inputs<'_>, base: TreeId, tree: TreeId) -> Result<bool> {
    let has_checks = |policy: &Policy| !policy.config.all_checks().is_empty();
    let edited = edited_policy(inputs, base, tree)?;
    Ok(edited.is_some_and(|edited| has_checks(&inputs.policy) && !has_checks(&edited)))
}

/// The checks that the policy in `tree` adds or edits. The queue runs them too, since one that fails
/// would hold back every later change.
pub(super) fn brought_checks(
    inputs: &Inputs<'_>,
    base: TreeId,
    tree: TreeId,
) -> Result<Vec<Check>> {
    let Some(edited) = edited_policy(inputs, base, tree)? else { return Ok(Vec::new()) };
    let ruling = &inputs.policy.config;
    let names: Vec<String> = ruling.all_checks().iter().map(|it| it.name().to_owned()).collect();
    let rename = |check: Check| {
        let name = check.name().to_owned();
        check.brought_as(if names.contains(&name) { format!("{name} (edited)") } else { name })
    };
    Ok(edited.config.checks_new_since(ruling).into_iter().map(rename).collect())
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
    let in_turn = |changes: &[Change]| {
        merger.merge_in_turn(base, changes, OnConflict::Stop, EarlierSteps::AsGitSees)
    };
    let real = match saved.layout {
        Layout::InTurn => in_turn(&changes)?.results,
        Layout::Queued => merger.merge_as_queue(base, &changes)?.results,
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
