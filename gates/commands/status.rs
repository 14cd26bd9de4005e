use landgate_common::Result;
use landgate_common::model::verdict::Outcome;
use landgate_common::store::{AttemptState, AttemptStatus};

use crate::context::Context;
use crate::next;
use crate::render::{Fact, Line, Row, Tone, View, words};
use crate::report::Report;

/// What is running in this repository, and what ran lately?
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

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let state = context.state()?;
    let mut attempts = state.attempts();
    let total = attempts.len();
    let is_running = |status: &AttemptStatus| status.state == AttemptState::Running;
    let mut room = 0..args.limit;
    attempts.retain(|status| is_running(status) || room.next().is_some());
    report.outcome = Outcome::Pass;

    let running = attempts.iter().filter(|status| is_running(status)).count();
    let answer =
        format!("{running} running, {} on record", words::count(total, "attempt", "attempts"));
    let newest_log = |status: &AttemptStatus| status.logs.last().cloned();
    let watch = attempts.iter().filter(|status| is_running(status)).find_map(newest_log);
    let next = match (watch, attempts.iter().find_map(newest_log)) {
        (Some(log), _) => next::line(["tail", "-f", &log]),
        (None, Some(log)) => next::line(["less", &log]),
        (None, None) => "landgate --help".to_owned(),
    };
    let mut view = View::new(report, vec![answer], attempts.iter().map(row).collect(), next);
    view.setting.push(Fact::exact("state", state.root.display().to_string()));
    report.attempts = Some(attempts);
    Ok(view)
}

fn row(status: &AttemptStatus) -> Row {
    let attempt = &status.attempt;
    let (word, tone) = match (status.state, attempt.outcome) {
        (AttemptState::Running, _) => ("running", Tone::Plain),
        (AttemptState::Interrupted, _) => ("interrupted", Tone::Warning),
        (AttemptState::Abandoned, _) => ("abandoned", Tone::Warning),
        (AttemptState::Finished, Some(Outcome::Pass)) => ("finished", Tone::Good),
        (AttemptState::Finished, Some(Outcome::Finding)) => ("finished", Tone::Bad),
        (AttemptState::Finished, _) => ("finished", Tone::Warning),
    };
    let started = format!("{:.19}Z", attempt.started);
    let mut row = Row::new(started, word, tone);
    let ending = match status.state {
        AttemptState::Running => Some(format!("process {}", attempt.pid)),
        AttemptState::Finished => {
            attempt.outcome.map(|outcome| format!("exit {}", outcome.exit_code()))
        }
        AttemptState::Interrupted => attempt.signal.map(|signal| format!("signal {signal}")),
        AttemptState::Abandoned => None,
    };
    let seconds = attempt.seconds().filter(|_| status.state != AttemptState::Abandoned);
    row.detail.push(attempt.arguments.join(" "));
    row.detail.extend(ending);
    row.detail.extend(seconds.map(words::duration));
    row.detail
        .extend(attempt.peak_memory_bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20))));
    if attempt.outcome != Some(Outcome::Pass) {
        row.lines.extend(status.logs.last().map(|log| Line::Text(format!("log {log}"))));
    }
    row
}
