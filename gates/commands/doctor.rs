use landgate_common::Result;
use landgate_common::engine::{Diagnosis, Doctor, Examination, Health};
use landgate_common::model::landing::Method;
use landgate_common::model::verdict::Outcome;

use crate::args::SourceArgs;
use crate::context::Context;
use crate::next::Next;
use crate::render::{Line, Row, Tone, View, words};
use crate::report::Report;

/// Is everything set up for a true verdict?
#[derive(clap::Args)]
#[command(mut_arg("method", |method| method.hide(true).value_parser(no_method)))]
#[command(after_help = "\
It tests git, the state folder, the remote, the config, the forge and the token,
and looks for ways in which a check could run your checkout's code. It runs no
check and posts nothing. It exits 1 if it finds a problem.

Examples:
  landgate doctor
  landgate doctor --forge-url https://git.example.com")]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

fn no_method(_: &str) -> std::result::Result<Method, &'static str> {
    Err("`doctor` lands nothing")
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let doctor =
        Doctor { opening: context.opening(args.source.offline), request: args.source.request() };
    let Examination { diagnoses, has_suite } =
        doctor.examine(context.workplace(args.source.offline))?;
    let problems = diagnoses.iter().filter(|diagnosis| diagnosis.health == Health::Problem).count();
    let next = Next::new(context, &args.source, report);
    // `HEAD` is there even where no pull request is.
    let first_run = next.looking(if has_suite { "plan-suite" } else { "order" }, ["HEAD"]);
    let (outcome, answer, next) = match problems {
        0 => (Outcome::Pass, "no problem found".to_owned(), first_run),
        _ => (
            Outcome::Finding,
            words::count(problems, "problem", "problems"),
            next.looking("doctor", []),
        ),
    };
    report.outcome = outcome;

    let view = View::new(report, vec![answer], diagnoses.iter().map(row).collect(), next);
    report.doctor = Some(diagnoses);
    Ok(view)
}

fn row(diagnosis: &Diagnosis) -> Row {
    let (status, tone) = match diagnosis.health {
        Health::Ok => ("ok", Tone::Good),
        Health::Limited => ("limited", Tone::Warning),
        Health::Problem => ("problem", Tone::Bad),
        Health::Untested => ("untested", Tone::Plain),
    };
    let mut row = Row::new(diagnosis.part.name(), status, tone);
    let mut lines =
        diagnosis.message.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned);
    row.detail.extend(lines.next());
    let remedy = diagnosis.remedy.iter().map(|remedy| format!("remedy: {remedy}"));
    row.lines.extend(lines.chain(remedy).map(Line::Prose));
    row
}
