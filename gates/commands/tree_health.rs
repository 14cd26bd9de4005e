//! The arguments of `landgate tree-health`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine;
use landgate_common::model::Conclude;
use landgate_common::model::blame::Against;
use landgate_common::text::count;

use super::CommandContext;
use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::explain;
use crate::reply::CommandReply;
use crate::report::Report;

/// Does each change, landed alone, pass the guards?
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 if a change lands cleanly and fails.

Examples:
  landgate tree-health 12 15
  landgate tree-health topic -- cargo check")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = args.checks.request(&args.source, args.changes.selection()?)?;
    let findings = &engine::tree_health(&context.invocation, &request)?;

    let passing = explain::passing(findings);
    let total = count(findings.counted().count(), "change passes", "changes pass");
    let answer = explain::with_problems(format!("{} of {total} alone", passing.len()), findings);
    let next = context.next(&request.source, findings).with_checks(&request.checks);
    let next = explain::advice(findings).unwrap_or_else(|| next.checking("plan-suite", passing));
    let view = explain::view(findings, answer, Against::Base, next);
    Ok(CommandReply::new(findings.conclusion(), Report::of(findings), view))
}
