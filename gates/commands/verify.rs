//! The arguments of `landgate verify`, and how its result is shown.

use std::path::PathBuf;

use landgate_common::engine::{ReportState, SavedReport, TreeLanding, VerifyResult, verify};
use landgate_common::model::Conclude;
use landgate_common::text::{count, first_few};

use super::CommandContext;
use crate::args::SourceArgs;
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::{Freshness, FreshnessVerdict, Report};
use crate::view::{Block, Fact, Row, Tone, View};

/// Is a saved report still about what would land?
#[derive(clap::Args)]
#[command(after_help = "\
The base and the remote are the report's, unless --base and --remote name
others. Exits 1 if the report is stale or did not pass; with --landed, if its
tree has not landed.

Examples:
  landgate plan-suite 12 15 --json >report.json
  landgate verify report.json            before merging
  landgate verify report.json --landed   afterwards")]
pub struct Args {
    /// What a gate printed with --json; `-` reads standard input
    #[arg(value_name = "REPORT")]
    report: PathBuf,

    /// Ask instead whether its very tree has reached the base
    #[arg(long)]
    landed: bool,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> CommandReply {
    let verified = SavedReport::read(&args.report).and_then(|saved| {
        let result = verify(&context.invocation, &args.source.source(), &saved, args.landed)?;
        Ok(reply(args, &saved, &result, &context.next(&result.source, &result.findings)))
    });
    verified.unwrap_or_else(|error| {
        let reasons = vec![error.message.clone()];
        let recommended_action = error.remedy.clone();
        let verdict = FreshnessVerdict::Unknown;
        let mut reply = context.console.failure(error);
        reply.report.freshness =
            Some(Freshness { verdict, reasons, recommended_action, arrivals: None });
        reply
    })
}

fn reply(args: &Args, saved: &SavedReport, result: &VerifyResult, next: &Next) -> CommandReply {
    use FreshnessVerdict::{Current, Stale};
    let findings = &result.findings;
    let again = measure_again(saved, next);
    let mut rows = Vec::new();
    let mut arrivals = None;
    let (verdict, answer, reasons, action) = match &result.state {
        ReportState::Current { passed: true } => {
            let afterwards = next.command("verify", [&*args.report.to_string_lossy(), "--landed"]);
            let action = format!("{afterwards}  # once it is merged");
            (Current, "the report is current, and it passed".into(), Vec::new(), action)
        }
        ReportState::Current { passed: false } => {
            let reasons = vec!["it did not pass".to_owned()];
            (Current, "the report is current, but it did not pass".into(), reasons, again)
        }
        ReportState::Stale(reasons) => {
            let row = |reason: &String| {
                Row::new("report", "stale", Tone::Bad).with_detail([reason.clone()])
            };
            rows.extend(reasons.iter().map(row));
            (Stale, format!("the report is stale: {}", reasons[0]), reasons.clone(), again)
        }
        ReportState::Landings(landings) => {
            rows.extend(landings.iter().map(landing_row));
            arrivals = Some(landings.clone());
            let missing = landings.iter().filter(|landing| !landing.landed);
            let reasons: Vec<String> = missing.map(|landing| not_landed(landing, saved)).collect();
            let from = saved.base.commit.short();
            let to = findings.conditions.base.tip.commit.short();
            let log = format!("git log --first-parent {from}..{to}");
            match reasons.first().cloned() {
                Some(reason) => (Stale, reason, reasons, again),
                None => (Current, "what was measured has landed".into(), reasons, log),
            }
        }
    };
    let view = View::new(vec![answer], rows, action.clone()).about(findings).listing("subject");
    let view = view.with_header([Fact::prose("report", describe(saved))]);
    let freshness = Some(Freshness { verdict, reasons, recommended_action: action, arrivals });
    CommandReply::new(result.conclusion(), Report { freshness, ..Report::of(findings) }, view)
}

fn not_landed(landing: &TreeLanding, saved: &SavedReport) -> String {
    let start = format!("tree {} has not landed", landing.tree.short());
    let paths = first_few(&landing.paths);
    match landing.commit {
        None => start,
        Some(_) if paths.is_empty() => format!("{start}: it changes nothing in the base"),
        Some(commit) if commit == saved.base.commit => {
            format!("{start}: the base has not moved, and differs in {paths}")
        }
        Some(commit) => {
            format!("{start}: the nearest commit, {}, differs in {paths}", commit.short())
        }
    }
}

fn landing_row(landing: &TreeLanding) -> Row {
    let (status, tone, relation) = if landing.landed {
        ("landed", Tone::Good, "as")
    } else {
        ("not landed", Tone::Bad, "nearest is")
    };
    Row::new(format!("tree {}", landing.tree.short()), status, tone)
        .with_detail(landing.commit.map(|commit| format!("{relation} {}", commit.short())))
        .with_blocks([Block::List(landing.paths.clone())])
}

/// The command that measures the same changes. It casts no vote, and repeats no `-- COMMAND`.
fn measure_again(saved: &SavedReport, next: &Next) -> String {
    let ids = saved.changes.iter().map(|result| &*result.change.id);
    let line =
        next.command(&saved.command, ids.chain((saved.command == "vote").then_some("--dry-run")));
    if saved.policy.command { format!("{line} -- COMMAND") } else { line }
}

fn describe(SavedReport { command, base, changes, .. }: &SavedReport) -> String {
    let labels: Vec<String> = changes.iter().map(|result| result.change.label()).collect();
    let checks = count(changes.iter().map(|result| result.checks.len()).sum(), "check", "checks");
    format!("{command} of {} on {}, {checks}", first_few(&labels), base.commit.short())
}
