//! Finds what a held change fails or conflicts with, among all that has landed since it branched off.
//!
//! The queue's own search knows only what landed while it ran, and takes only runners that it can spare. A
//! submitter waits for the answer, so it merges its change into earlier states of the base itself.

use std::thread;

use bstr::ByteSlice;

use super::{BaseMove, Deadline};
use crate::Result;
use crate::config::Check;
use crate::engine::{CheckOptions, Checker, Commands, Inputs, Resolver, Reuse, Workspace};
use crate::git::Scratch;
use crate::model::{
    Answer, CHANGE_TRAILER, Candidate, ChangeId, ChangeName, ChangeStatus, CheckResult, CommitId,
    HoldCause, Landing, Tip, Verdict, values_of,
};
use crate::process::{Cancel, signals};

/// The partner is not looked for among more landings than this, which keeps the search to eight runs of a check.
const MAX_SEARCHED: usize = 64;

/// Fills in the partners of the held change in `answer`, as far as they can be found by the deadline. Without
/// `options`, no check is run.
pub(super) fn find(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    answer: &mut Answer,
    options: Option<&CheckOptions>,
    deadline: Deadline,
) -> Result<BaseMove> {
    let scratch = &workspace.scratch;
    let change = &answer.entry.change;
    let ChangeStatus::Held { cause, with } = &mut answer.entry.status else {
        return Ok(BaseMove::Irrelevant);
    };
    let fork = scratch.merge_bases(answer.base.commit, change.head)?.first().copied();
    let Some(fork) = fork.filter(|fork| *fork != answer.base.commit) else {
        with.get_or_insert_default();
        return Ok(BaseMove::Irrelevant);
    };
    let landings = landings_since(scratch, fork, answer.base.commit)?;

    let failure = match cause {
        HoldCause::Conflict(conflict) => {
            let commands =
                if conflict.resolver.is_some() { Commands::NotRun } else { Commands::Assumed };
            let conflicts = |base: Tip| {
                Ok(Some(inputs.merger.with(commands).merge(base, change)?.tip().is_none()))
            };
            // A change may be held for a conflict that it has with any base, such as one that jj has left.
            if conflicts(scratch.tip(fork)?)? == Some(true) {
                *with = Some(Vec::new());
                return Ok(BaseMove::Irrelevant);
            }
            *with = partner_among(&landings, conflicts)?.map(|(id, _)| vec![id.clone()]);
            return Ok(BaseMove::IsCause);
        }
        HoldCause::Checks { checks, .. } => checks.iter().find(|it| it.verdict == Verdict::Fail),
        HoldCause::Error(_) => None,
    };
    let mut checks = inputs.policy.config.all_checks();
    checks.retain(|check| failure.is_some_and(|it| it.name == check.name() && !it.flaky));
    let (Some(failure), false) = (failure, checks.is_empty()) else {
        return Ok(BaseMove::Irrelevant);
    };
    let Some(options) = options else { return Ok(BaseMove::MayBeCause) };

    let checker = &Checker::new(workspace, inputs, checks, options)?;
    let run = |candidate: &Candidate| run_check(checker, candidate, &failure.name, deadline);
    let resolver = Resolver { workspace, inputs, options };
    let fails = |base: Tip| {
        let Landing::Clean(tip, resolved) = resolver.merger().merge(base, change)? else {
            return Ok(None);
        };
        Ok(run(&Candidate::base(base).then(change, tip, resolved))?
            .and_then(|it| fails_alike(&it, failure)))
    };
    // A failure on a base that was red anyway is nobody's doing.
    let was_green = |base: Tip| {
        run(&Candidate::base(base)).is_ok_and(|it| it.is_some_and(|it| it.verdict == Verdict::Pass))
    };
    let fork = scratch.tip(fork)?;
    match fails(fork)? {
        Some(true) if was_green(fork) => {
            *with = Some(Vec::new());
            Ok(BaseMove::Irrelevant)
        }
        Some(false) => {
            if landings.len() <= MAX_SEARCHED {
                // What the first run has shown stands, even if a later one is cut short.
                let partner = partner_among(&landings, fails).unwrap_or_default();
                *with = partner.filter(|(_, tip)| was_green(*tip)).map(|(id, _)| vec![id.clone()]);
            }
            Ok(BaseMove::IsCause)
        }
        _ => Ok(BaseMove::MayBeCause),
    }
}

/// Lists what has landed between `fork` and `base`, oldest first, each with the tip that it left.
fn landings_since(
    scratch: &Scratch,
    fork: CommitId,
    base: CommitId,
) -> Result<Vec<(ChangeId, Tip)>> {
    let mut landings: Vec<(ChangeId, Tip)> = Vec::new();
    for tip in scratch.first_parents_since(fork, base)? {
        let message = scratch.commit(tip.commit)?.message;
        let trailer = values_of(&message, CHANGE_TRAILER).last();
        let name = trailer.and_then(|name| ChangeName::parse(&name.trim().to_str_lossy()).ok());
        let id = name.unwrap_or(ChangeName::Revision(tip.commit.short())).id();
        // A rebase lands one change as several commits.
        landings.pop_if(|(last, _)| *last == id);
        landings.push((id, tip));
    }
    Ok(landings)
}

/// Bisects for the first of `landings` after which the change `fails`, as it does after the last.
fn partner_among(
    landings: &[(ChangeId, Tip)],
    fails: impl Fn(Tip) -> Result<Option<bool>>,
) -> Result<Option<&(ChangeId, Tip)>> {
    let mut good = 0;
    let mut bad = landings.len();
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        match fails(landings[middle - 1].1)? {
            Some(true) => bad = middle,
            Some(false) => good = middle,
            None => return Ok(None),
        }
    }
    Ok(landings.get(good))
}

/// Gets the result of the check with this `name`, and stops it at the deadline.
fn run_check(
    checker: &Checker<'_>,
    candidate: &Candidate,
    name: &str,
    deadline: Deadline,
) -> Result<Option<CheckResult>> {
    let cancel = &Cancel::default();
    let results = thread::scope(|scope| {
        scope.spawn(|| {
            while !deadline.has_passed() && cancel.sleep(signals::TICK).is_ok() {}
            cancel.cancel();
        });
        let results = checker.check_all(|_: &Check| Some(Reuse::Verdicts), &[candidate], cancel);
        cancel.cancel();
        results
    })?;
    Ok(CheckResult::find(&results[0], name).cloned())
}

/// Whether `result` fails as `failure` did. There is no answer if it fails in another way.
fn fails_alike(result: &CheckResult, failure: &CheckResult) -> Option<bool> {
    let failed_tests = |it: &CheckResult| it.tests.as_ref().map(|tests| tests.new.clone());
    let is_alike = match (failed_tests(result), failed_tests(failure)) {
        (Some(now), Some(then)) if !then.is_empty() => now.iter().any(|id| then.contains(id)),
        _ => result.reason == failure.reason,
    };
    match result.verdict {
        Verdict::Pass => Some(false),
        Verdict::Fail if is_alike => Some(true),
        _ => None,
    }
}
