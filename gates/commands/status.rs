//! The arguments of `landgate status`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine::{StatusResult, status};
use landgate_common::model::{Conclusion, FlakyCheck, FlakyTest, Outcome};
use landgate_common::store::{AttemptState, AttemptStatus};
use landgate_common::text::{count, duration};

use super::CommandContext;
use crate::next::shell_line;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Block, Fact, Row, RowOrder, Tone, View};

const SHOWN_TESTS: usize = 10;

/// What is running in this repository, what ran lately, and what is flaky?
#[derive(clap::Args)]
#[command(after_help = "\
An attempt is running, finished, interrupted (by a signal), or abandoned (it
died).

Examples:
  landgate status
  landgate status --json | jq '.attempts[] | select(.state == \"running\")'")]
pub struct Args {
    /// So many attempts that have ended; running ones are always shown
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: usize,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let StatusResult { folder, total, attempts, flaky } = status(&context.invocation, args.limit)?;

    let running = || attempts.iter().filter(|attempt| attempt.state == AttemptState::Running);
    let answer =
        format!("{} running, {} on record", running().count(), count(total, "attempt", "attempts"));
    let newest_log = |attempt: &AttemptStatus| attempt.logs.last().cloned();
    let next = match (running().find_map(newest_log), attempts.iter().find_map(newest_log)) {
        (Some(log), _) => shell_line(["tail", "-f", &log]),
        (None, Some(log)) => shell_line(["less", &log]),
        (None, None) => "landgate --help".to_owned(),
    };
    let view = View::new(vec![answer], attempts.iter().map(row).collect(), next);
    let view = view.listing("started").in_order(RowOrder::Fixed);
    let view = view.with_header([Fact::exact("state", folder.display())]);
    let view = view.with_footer(flaky.iter().flat_map(flaky_facts));
    Ok(CommandReply::new(
        Conclusion::Pass,
        Report { attempts: Some(attempts), flaky: Some(flaky), ..Report::default() },
        view,
    ))
}

fn flaky_facts(FlakyCheck { name, runs, flakes, rate, tests }: &FlakyCheck) -> Vec<Fact> {
    let percent = |rate: f64| format!("{:.1}%", rate * 100.0);
    let check =
        format!("{name} failed {flakes} of {runs} runs on trees that pass, {}", percent(*rate));
    let test =
        |test: &FlakyTest| Fact::exact("", format!("{:>6}  {}", percent(test.rate), test.id));
    let more = tests.len().saturating_sub(SHOWN_TESTS);
    let more =
        (more > 0).then(|| Fact::prose("", format!("… and {more} more (--json lists them)")));
    [Fact::prose("flaky", check)]
        .into_iter()
        .chain(tests.iter().take(SHOWN_TESTS).map(test))
        .chain(more)
        .collect()
}

fn row(AttemptStatus { state, attempt, logs, .. }: &AttemptStatus) -> Row {
    let exit = attempt.outcome.map(|outcome| format!("exit {}", outcome.exit_code()));
    let signal = attempt.signal.map(|signal| format!("signal {signal}"));
    let (status, tone, ending) = match (state, attempt.outcome) {
        (AttemptState::Running, _) => {
            ("running", Tone::Plain, Some(format!("process {}", attempt.pid)))
        }
        (AttemptState::Interrupted, _) => ("interrupted", Tone::Warning, signal),
        (AttemptState::Abandoned, _) => ("abandoned", Tone::Warning, None),
        (AttemptState::Finished, Some(Outcome::Pass)) => ("finished", Tone::Good, exit),
        (AttemptState::Finished, Some(Outcome::Finding)) => ("finished", Tone::Bad, exit),
        (AttemptState::Finished, _) => ("finished", Tone::Warning, exit),
    };
    let log = if attempt.outcome == Some(Outcome::Pass) { None } else { logs.last() };
    let seconds = if *state == AttemptState::Abandoned { None } else { attempt.seconds() };
    Row::new(format!("{:.19}Z", attempt.started), status, tone)
        .with_detail([attempt.arguments.join(" ")].into_iter().chain(ending))
        .with_detail(seconds.map(duration))
        .with_detail(
            attempt.peak_memory_bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20))),
        )
        .with_blocks(log.map(|log| Block::Text(format!("log {log}"))))
}
