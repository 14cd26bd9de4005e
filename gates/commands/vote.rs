//! The arguments of `landgate vote`, and how its result is shown.

use std::path::PathBuf;

use landgate_common::Result;
use landgate_common::engine::{self, CastVote, SavedReport, VoteRequest};
use landgate_common::model::blame::Against;
use landgate_common::model::{ChangeName, Conclude, Findings, VoterName};

use super::CommandContext;
use crate::args::{CHECK_ARGS, CheckArgs, SourceArgs};
use crate::explain;
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Block, View};

/// Measure a pull request's landing tree, and record a vote on it
#[derive(clap::Args)]
#[command(after_help = "\
Runs the guards and the suites, and approves only if all pass. Exits 1 if the
tree fails.

Examples:
  landgate vote 12
  landgate vote 12 --veto -m 'This drops the migration.'
  landgate vote 12 --dry-run --json >report.json   in a job with no token
  landgate vote 12 --report report.json            in one that runs no check")]
pub struct Args {
    /// A pull request: 12, 12@3fa9c1e or its URL
    #[arg(value_name = "CHANGE")]
    change: String,

    /// Request changes, and run no check; your next approval lifts it
    #[arg(long, conflicts_with_all = CHECK_ARGS)]
    veto: bool,

    /// Which of the bots that share this account is voting
    #[arg(long = "as", value_name = "NAME")]
    name: Option<VoterName>,

    /// Take the checks' verdicts from this report, if it is current; `-` reads standard input
    #[arg(long, value_name = "FILE", conflicts_with = "veto", conflicts_with_all = CHECK_ARGS)]
    report: Option<PathBuf>,

    /// Plain text to put in the review
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,

    /// Show the review, and post nothing; it needs no token
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = VoteRequest {
        source: args.source.source(),
        change: ChangeName::parse(&args.change)?,
        checks: args.checks.options()?,
        veto: args.veto,
        name: args.name.clone(),
        message: args.message.clone(),
        report: args.report.as_deref().map(SavedReport::read).transpose()?,
        dry_run: args.dry_run,
    };
    let result = engine::vote(&context.invocation, &request)?;

    let findings = &result.findings;
    let next = context.next(&request.source, findings).with_checks(&request.checks);
    let next = next.or_report(args.report.as_deref());
    let view = match &result.vote {
        Some(vote) => view(args, findings, vote, &next),
        None => {
            let answer = format!("{} is not approved", request.change.id().label());
            let next =
                explain::advice(findings).unwrap_or_else(|| next.checking("vote", [&*args.change]));
            explain::view(findings, explain::with_problems(answer, findings), Against::Base, next)
        }
    };
    let report = Report { vote: result.vote.clone(), ..Report::of(findings) }
        .with_each(result.vote.as_slice(), |change, vote| change.lands.clone_from(&vote.files));
    Ok(CommandReply::new(result.conclusion(), report, view))
}

fn view(args: &Args, findings: &Findings, vote: &CastVote, next: &Next) -> View {
    let result = &findings.changes[0];
    let verb = match (vote.veto, vote.posted) {
        (false, true) => "approved",
        (true, true) => "vetoed",
        (false, false) => "would approve",
        (true, false) => "would veto",
    };
    let name = vote.name.as_ref().map(VoterName::to_string);
    let mut answer = format!("{verb} {}", result.change.label());
    if let Some(tree) = result.tree() {
        answer += &format!(" on tree {}", tree.short());
    }
    if let Some(account) = &vote.account {
        answer += &format!(", by {account}");
    }
    if let Some(name) = &name {
        answer += &format!(" as {name}");
    }
    if vote.posted {
        let next = next.command("votes", [&*result.change.id]);
        return explain::view(findings, vec![answer], Against::Base, next);
    }

    let mut words = vec![&*args.change];
    if args.veto {
        words.push("--veto");
    }
    if let Some(name) = &name {
        words.extend(["--as", name]);
    }
    words.extend(args.message.iter().flat_map(|message| ["-m", message]));
    let mut view =
        explain::view(findings, vec![answer], Against::Base, next.checking("vote", words));
    view.rows[0].blocks.push(Block::Quote(vote.text.lines().map(str::to_owned).collect()));
    view
}
