//! The arguments of `landgate doctor`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine::{Diagnosis, Health, doctor};
use landgate_common::model::{Conclude, Method};
use landgate_common::text::count;

use super::CommandContext;
use crate::args::SourceArgs;
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Block, Row, Tone, View};

/// Is everything set up for a true verdict?
#[derive(clap::Args)]
#[command(mut_arg("method", |method| method.hide(true).value_parser(no_method)))]
#[command(after_help = "\
It tests git, the state folder, the remote, the config, the forge, the token and
the sandbox, and looks for ways in which a check could run your checkout's code.
It runs no check and posts nothing. It exits 1 if it finds a problem.

Examples:
  landgate doctor
  landgate doctor --forge-url https://git.example.com")]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

fn no_method(_: &str) -> Result<Method, &'static str> {
    Err("`doctor` lands nothing")
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let source = args.source.source();
    let result = doctor(&context.invocation, &source)?;

    let next = Next::new(context.folder, &source);
    let (answer, next) = match result.problems() {
        0 if result.has_suite => ("no problem found".to_owned(), next.command("check", [])),
        // `HEAD` is there even where no pull request is.
        0 => ("no problem found".to_owned(), next.command("order", ["HEAD"])),
        problems => (count(problems, "problem", "problems"), next.command("doctor", [])),
    };
    let limited = result.diagnoses.iter().filter(|it| it.health == Health::Limited).count();
    let mut answer = vec![answer];
    if limited > 0 {
        answer.push(count(limited, "limit", "limits"));
    }
    let view = View::new(answer, result.diagnoses.iter().map(row).collect(), next).listing("part");
    let report = Report { doctor: Some(result.diagnoses.clone()), ..Report::default() };
    Ok(CommandReply::new(result.conclusion(), report, view))
}

fn row(Diagnosis { part, health, message, remedy }: &Diagnosis) -> Row {
    let (status, tone) = match health {
        Health::Ok => ("ok", Tone::Good),
        Health::Limited => ("limited", Tone::Warning),
        Health::Problem => ("problem", Tone::Bad),
        Health::Untested => ("untested", Tone::Plain),
    };
    let mut lines = message.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned);
    let row = Row::new(format!("{part:?}").to_lowercase(), status, tone).with_detail(lines.next());
    let remedy = remedy.iter().map(|remedy| format!("remedy: {remedy}"));
    row.with_blocks(lines.chain(remedy).map(Block::Prose))
}
