//! What is demanded of a run that votes or lands, and of a report that stands in for its checks.

use landgate_common::config::FILE_NAME;
use landgate_common::engine::{CheckResult, Judgement, Session};
use landgate_common::model::change::Change;
use landgate_common::model::ids::TreeId;
use landgate_common::model::verdict::Verdict;
use landgate_common::{Error, ErrorKind, Result};

use crate::args::CheckArgs;
use crate::report::ChangeReport;
use crate::saved::Saved;

/// The arguments that a report leaves no use for.
pub const FOR_CHECKS: [&str; 7] =
    ["command", "timeout", "junit", "warm", "pass_env", "rerun", "jobs"];

/// Where the base has a policy, no other is accepted.
pub fn require_base_policy(session: &Session<'_>, checks: &CheckArgs) -> Result<()> {
    let flags = [
        (session.request.config.is_some(), "--config"),
        (!checks.pass_env.is_empty(), "--pass-env"),
        (!checks.command.is_empty(), "`-- COMMAND`"),
    ];
    match flags.into_iter().find(|(is_given, _)| *is_given) {
        Some((_, flag)) if session.base_has_policy()? => Err(Error::new(
            ErrorKind::Usage,
            format!("{flag} is refused: only the base's {FILE_NAME} may judge a vote or a landing"),
            "leave it out, or land a change to the policy first",
        )),
        _ => Ok(()),
    }
}

/// The checks that `saved` shows passing on each of `trees`, if it is current and they are all the policy's.
///
/// `now` holds its changes, as `session` has pinned them.
pub fn require_proofs(
    saved: &Saved,
    session: &Session<'_>,
    now: &[Change],
    trees: &[TreeId],
) -> Result<Vec<Judgement>> {
    if let Some(reason) = saved.staleness(session, now)?.first() {
        return Err(refuse(format!("it is stale, since {reason}")));
    }
    if (saved.policy.command || !saved.policy.pass_env.is_empty()) && session.base_has_policy()? {
        return Err(refuse("it was made with --pass-env or `-- COMMAND`".into()));
    }
    trees.iter().map(|&tree| proof(saved, session, tree)).collect()
}

fn proof(saved: &Saved, session: &Session<'_>, tree: TreeId) -> Result<Judgement> {
    let on_tree = |entry: &&ChangeReport| entry.tree == Some(tree);
    let shown: Vec<&CheckResult> =
        saved.entries().filter(on_tree).flat_map(|entry| &entry.checks).collect();
    if let Some(check) = shown.iter().find(|check| check.verdict != Verdict::Pass) {
        return Err(refuse(format!("`{:.80}` does not pass in it", check.name)));
    }
    let wanted = if saved.policy.command { Vec::new() } else { session.policy.config.all_checks() };
    if let Some(check) = wanted.iter().find(|it| !shown.iter().any(|check| check.name == it.name()))
    {
        return Err(refuse(format!(
            "it does not show `{}` on tree {}",
            check.name(),
            tree.short()
        )));
    }
    if shown.is_empty() {
        return Err(refuse(format!("it shows no check on tree {}", tree.short())));
    }
    // Its logs are on another machine.
    let reused = |check: &CheckResult| CheckResult { cached: true, log: None, ..check.clone() };
    Ok(Judgement { checks: shown.into_iter().map(reused).collect() })
}

pub fn refuse(cause: String) -> Error {
    Error::new(
        ErrorKind::Report,
        format!("the report is refused: {cause}"),
        "measure again, with all of the policy's guards and suites, as `queue --json` and `vote --dry-run --json` do",
    )
}
