//! The arguments of `landgate submit`, and how its answer is shown.

use std::num::NonZeroUsize;

use landgate_common::Result;
use landgate_common::config::TimeLimit;
use landgate_common::engine::{self, BaseMove, CheckOptions, SubmitRequest, SubmitResult};
use landgate_common::events::Note;
use landgate_common::model::blame::Against;
use landgate_common::model::{ChangeId, ChangeName, ChangeStatus, Conclude, Verdict};
use landgate_common::text::short_ref;

use super::CommandContext;
use crate::args::{PlaceArgs, signing_key_from_environment};
use crate::explain::{self, Rows};
use crate::next::{Next, shell_line};
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::Fact;

/// Land this, and tell me. Returns once it has landed or is held back
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if that very commit has landed, 1 if it fails, 3 if it conflicts, and 2
for anything else. A signal withdraws a branch or a commit.

All work trees of a clone share one queue, which needs no daemon. A pull request
gets the policy's label, and is followed on the forge.

Examples:
  landgate submit                 the current branch, as it is committed now
  landgate submit topic --wait 20m
  landgate submit 12")]
pub struct Args {
    /// A branch, a commit, a jj change id or a pull request (12) [default: the current branch]
    #[arg(value_name = "CHANGE")]
    change: Option<String>,

    /// Give up after this long, such as 20m; until then, also wait for a pause to end
    #[arg(long, value_name = "TIME")]
    wait: Option<TimeLimit>,

    /// Suites at once in this repository, while this command does the queue's work
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,

    #[command(flatten)]
    place: PlaceArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = SubmitRequest {
        source: args.place.source(),
        change: args.change.as_deref().map(ChangeName::parse).transpose()?,
        checks: CheckOptions::of_policy(args.jobs, signing_key_from_environment()),
        wait: args.wait.map(|limit| limit.0),
    };
    let result = engine::submit(&context.invocation, &request)?;
    let SubmitResult { findings, entry, error, .. } = &result;
    if let ChangeStatus::Landed { step, .. } = &entry.status
        && let Some(lost) = &step.lost_tests
    {
        let note = Note::TestsLost { changes: &lost.by, tests: &lost.tests };
        context.invocation.observer.note(note);
    }

    let next = next_command(&result, &context.next(&request.source, findings));
    let why = moved_base(&result);
    let mut report = Report::of(findings).with_each(&[entry], |it, entry| it.add_status(entry));
    if let [change] = &mut report.changes[..] {
        change.with.get_or_insert(Some(Vec::new()));
        change.next_command = Some(next.clone());
        if change.reason.is_none() && entry.status.commit().is_none() {
            change.reason = Some(why.clone().unwrap_or_else(|| answer(&result)));
        }
    }
    // The error says it all, unless the base has a failure to show.
    let view = (error.is_none() || !findings.base_checks.is_empty()).then(|| {
        let row = explain::queue_row(entry, &mut Rows::new(Against::Base));
        explain::view_with(findings, vec![answer(&result)], vec![row], next)
            .with_footer(why.map(|it| Fact::prose("why", it)))
    });
    let reply = CommandReply::new(result.conclusion(), report, view);
    Ok(CommandReply { outlasts_signal: entry.status.commit().is_some(), ..reply })
}

fn answer(SubmitResult { findings, entry, error, .. }: &SubmitResult) -> String {
    let label = entry.change.label();
    let base = short_ref(&findings.conditions.base.name);
    let with = match &entry.status {
        ChangeStatus::Landed { commit, .. } => {
            return format!("{label} has landed on {base} as {}", commit.short());
        }
        ChangeStatus::LandedEarlier(commit) => {
            return format!("{label} had landed on {base} already, as {}", commit.short());
        }
        ChangeStatus::Held { with, .. } => {
            with.as_deref().filter(|it| !it.is_empty()).map(ChangeId::labels)
        }
        _ => return error.as_ref().map_or(format!("{label} has not landed"), ToString::to_string),
    };
    let what = match (entry.result().verdict(), with) {
        (Verdict::Conflict, Some(with)) => format!("conflicts with {with}, which has landed"),
        (Verdict::Conflict, None) => format!("conflicts with {base}"),
        (Verdict::Fail, Some(with)) => format!("fails together with {with}, which has landed"),
        (Verdict::Fail, None) => format!("fails on {base}"),
        _ => "could not be tested".to_owned(),
    };
    format!("{label} is held back: it {what}")
}

/// Says so if the author's own work tree will not show the failure.
fn moved_base(SubmitResult { findings, entry, base_move, .. }: &SubmitResult) -> Option<String> {
    if entry.result().verdict() != Verdict::Fail {
        return None;
    }
    let base = short_ref(&findings.conditions.base.name);
    let moved = format!("the base has moved since {} branched off", entry.change.label());
    let how = format!("Bring {base} into your work tree to see the failure there");
    match base_move {
        BaseMove::Irrelevant => None,
        BaseMove::IsCause => {
            Some(format!("{moved}, and it fails only with what has landed since. {how}"))
        }
        BaseMove::MayBeCause => Some(format!("{moved}, so your own tests may pass. {how}")),
    }
}

fn next_command(
    SubmitResult { findings, entry, base_move, .. }: &SubmitResult,
    next: &Next,
) -> String {
    let conditions = &findings.conditions;
    let change = &entry.change;
    if let Some(commit) = entry.status.commit() {
        let show = shell_line(["git", "show", "--stat", &commit.short()]);
        return match conditions.base.remote() {
            Some(remote) => format!("{} && {show}", shell_line(["git", "fetch", remote])),
            None => show,
        };
    }
    let then = if change.pull.is_some() { "push" } else { "commit" };
    match entry.result().verdict() {
        Verdict::Conflict => {
            format!(
                "{}  # resolve it, {then}, and submit again",
                explain::catch_up(conditions, change)
            )
        }
        Verdict::Fail if *base_move != BaseMove::Irrelevant => {
            format!(
                "{}  # mend it, {then}, and submit again",
                explain::catch_up(conditions, change)
            )
        }
        Verdict::Fail => {
            format!(
                "{}  # once it is mended; then {then}, and submit again",
                next.command("check", [])
            )
        }
        _ => next.command("submit", [&*change.id]) + "  # once the cause is gone",
    }
}
