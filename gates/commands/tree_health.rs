use landgate_common::Result;
use landgate_common::config::CheckKind;
use landgate_common::model::verdict::Verdict;

use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::context::{self, Context};
use crate::judging::{self, Against};
use crate::next::Next;
use crate::render::{View, advice, answer, verdicts, words};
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

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let place = context.workplace(args.source.offline)?;
    let (session, changes) = context::open(&place, &args.source, &args.changes, report)?;
    let judge = args.checks.judge(&session, CheckKind::Guard)?;
    let landed = judging::land_alone(&session, &changes, report)?;
    judging::judge(
        &judge,
        landed.iter().map(|(place, subject)| (*place, subject)),
        Against::Base,
        report,
    )?;
    report.conclude();
    Ok(view(report, &Next::new(context, &args.source, report).with_checks(&args.checks)))
}

fn view(report: &Report, next: &Next) -> View {
    let passing = report.ids(Verdict::Pass);
    let total = report.counted().count();
    let mut answer = vec![format!(
        "{} of {} alone",
        passing.len(),
        words::count(total, "change passes", "changes pass")
    )];
    answer.extend(answer::troubles(report));
    let next = advice::after_trouble(report).unwrap_or_else(|| next.judging("plan-suite", passing));
    verdicts::view(report, answer, Against::Base, next)
}
