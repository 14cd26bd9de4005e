use landgate_common::Result;
use landgate_common::config::CheckKind;
use landgate_common::model::verdict::Verdict;

use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::context::{self, Context};
use crate::judging::{self, Against};
use crate::next::Next;
use crate::render::{View, advice, answer, verdicts};
use crate::report::Report;

/// Does every step of the plan pass the guards?
#[derive(clap::Args)]
#[command(after_help = "\
Goes on past a failing step, and stops at a conflict. Exits 1 if a clean step
fails.

Examples:
  landgate sequence 12 15 17
  landgate sequence parent child --method squash -- make lint")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// With no change named, stop at one that conflicts, and do not leave it out
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let place = context.workplace(args.source.offline)?;
    let (session, changes) = context::open(&place, &args.source, &args.changes, report)?;
    let judge = args.checks.judge(&session, CheckKind::Guard)?;
    let plan = judging::land_in_turn(&session, &changes, args.all, report)?;
    judging::judge(&judge, plan.landed(), Against::StepBefore, report)?;
    report.conclude();

    let next = Next::new(context, &args.source, report).with_checks(&args.checks);
    let next = advice::after_stop(report, &next)
        .or_else(|| advice::after_trouble(report))
        .unwrap_or_else(|| next.judging("plan-suite", report.ids(Verdict::Pass)));
    Ok(verdicts::view(report, answer::by_steps(report), Against::StepBefore, next))
}
