//! The arguments of `landgate votes`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine::{VoteCountResult, votes};
use landgate_common::model::blame::Against;
use landgate_common::model::{
    ChangeResult, CheckState, Conclude, NextAction, Readiness, RequiredCheck, Vote, Voter,
};
use landgate_common::text::count;

use super::CommandContext;
use crate::args::{ChangeArgs, SourceArgs};
use crate::explain::{self, Rows};
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::{IgnoredVote, Report, VotesReport};
use crate::view::{Block, Row, Tone, View};

const CHANGES_HELP: &str = "A pull request (12, 12@3fa9c1e, its URL); `-` reads standard input \
    [default: the open pull requests against the base]";

/// Count the votes that still hold, and say what each pull request needs next
#[derive(clap::Args)]
#[command(mut_args(ChangeArgs::described_as(CHANGES_HELP)))]
#[command(mut_arg("branches", |branches| branches.hide(true)))]
#[command(mut_arg("worktrees", |worktrees| worktrees.hide(true)))]
#[command(after_help = "\
Exits 0 if each pull request has enough approvals, one of them on today's
landing tree, no veto, and its required checks green; otherwise 1. Runs no
check. The queue may still wait for a label, or for the forge's own rules.

Examples:
  landgate votes
  landgate votes 12 15 --min 2")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// The approvals needed [default: the policy's, or 1]
    #[arg(long, value_name = "N")]
    min: Option<usize>,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let source = args.source.source();
    let result = votes(&context.invocation, &source, &args.changes.selection()?, args.min)?;
    let report = Report::of(&result.findings).with_each(&result.readiness, |change, readiness| {
        change.votes = Some(votes_report(readiness));
        change.next = Some(readiness.next);
    });
    let view = view(&result, &context.next(&source, &result.findings));
    Ok(CommandReply::new(result.conclusion(), report, view))
}

fn votes_report(readiness: &Readiness) -> VotesReport {
    let tally = &readiness.tally;
    let ignored = tally.0.iter().filter_map(|(voter, vote)| match vote {
        Vote::Ignored(why) => {
            Some(IgnoredVote { voter: voter.to_string(), reason: why.to_string() })
        }
        _ => None,
    });
    VotesReport {
        counted: tally.approvals().count(),
        carried: tally.approvals().filter(|approval| approval.is_carried).count(),
        current: tally.approvals().filter(|approval| approval.is_current).count(),
        needed: readiness.needed,
        ready: readiness.is_ready(),
        vetoes: tally.vetoes().map(ToString::to_string).collect(),
        ignored: ignored.collect(),
        required_checks: readiness.checks.clone(),
    }
}

fn view(VoteCountResult { findings, readiness }: &VoteCountResult, next: &Next) -> View {
    let all = || findings.changes.iter().zip(readiness);
    let ids = |wanted: fn(NextAction) -> bool| -> Vec<&str> {
        all().filter(|(_, it)| wanted(it.next)).map(|(result, _)| &*result.change.id).collect()
    };
    let ready = ids(|next| next == NextAction::Land);
    let total = count(
        readiness.len(),
        "pull request has the votes it needs",
        "pull requests have the votes they need",
    );
    let answer = vec![format!("{} of {total}", ready.len())];
    let next = match ids(|next| matches!(next, NextAction::Vote | NextAction::VoteAgain)).first() {
        Some(&first) => next.command("vote", [first]),
        None if !ready.is_empty() => next.command("queue", ready),
        None => explain::advice_for_conflict(findings)
            .unwrap_or_else(|| next.command("votes", ids(|_| true))),
    };
    View::new(answer, all().map(row).collect(), next).about(findings)
}

fn row((result, readiness): (&ChangeResult, &Readiness)) -> Row {
    let advise = |status, tone, action: &str| {
        Row::new(result.change.label(), status, tone).with_detail([action.to_owned()])
    };
    let mut row = match readiness.next {
        NextAction::MendConflict => Rows::new(Against::Base).of_conflict(result),
        NextAction::AnswerVeto => advise("vetoed", Tone::Bad, "answer the veto"),
        NextAction::FixChecks => advise("fails", Tone::Bad, "fix its required checks"),
        NextAction::LeaveDraft => advise("draft", Tone::Plain, "mark it ready for review"),
        NextAction::Vote => advise("lacks votes", Tone::Warning, "vote on it"),
        NextAction::VoteAgain => {
            advise("lacks votes", Tone::Warning, "vote on today's landing tree")
        }
        NextAction::AwaitChecks => advise("pending", Tone::Warning, "await its required checks"),
        NextAction::Land => advise("has votes", Tone::Good, "the queue says whether it can land"),
    };
    let Readiness { tally, needed, checks, .. } = readiness;
    row.detail
        .insert(0, format!("{} of {}", tally.approvals().count(), count(*needed, "vote", "votes")));
    let lines = checks.iter().filter_map(check_line).chain(tally.0.iter().map(vote_line));
    row.with_blocks([Block::List(lines.collect())])
}

fn vote_line((voter, vote): (&Voter, &Vote)) -> String {
    match vote {
        Vote::Veto => format!("{voter} vetoes"),
        Vote::Ignored(why) => format!("{voter} is not counted: {why}"),
        Vote::Approval(approval) => format!(
            "{voter} approves {}{}",
            if approval.is_current { "today's landing tree" } else { "an earlier tree" },
            if approval.is_carried { ", carried over from a head with the same patch" } else { "" }
        ),
    }
}

fn check_line(check: &RequiredCheck) -> Option<String> {
    let state = match check.state {
        Some(CheckState::Success) => return None,
        Some(CheckState::Failure) => "fails",
        Some(CheckState::Pending) => "has not finished",
        Some(CheckState::Inconclusive) => "ended without a verdict",
        None => "is absent",
    };
    Some(format!("the required check {} {state}", check.name))
}
