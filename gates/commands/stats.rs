//! The arguments of `landgate stats`, and how its result is shown.

use std::time::Duration;

use landgate_common::Result;
use landgate_common::config::TimeLimit;
use landgate_common::engine::{StatsResult, stats};
use landgate_common::model::{Conclusion, HoldCount, Stats, Verdict};
use landgate_common::text::{count, duration};

use super::CommandContext;
use crate::queue_text::timestamp;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Fact, Row, RowOrder, Tone, View};

const SHOWN_TESTS: usize = 10;

/// How much has the queue landed, how long did that take, and what did it cost?
#[derive(clap::Args)]
#[command(after_help = "\
It reads the journals of all queues that have run with this state folder.

Examples:
  landgate stats
  landgate stats --since 24h --json | jq .stats.median_wait_seconds")]
pub struct Args {
    /// How far to look back
    #[arg(long, value_name = "TIME", default_value = "7d")]
    since: TimeLimit,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let StatsResult { stats, reaches_back_to } = stats(&context.invocation, args.since.0)?;
    let period = match reaches_back_to {
        Some(time) => format!("since {}, where the journal begins", timestamp(time)),
        None => format!("in the last {}", in_words(args.since.0)),
    };
    let answer = format!(
        "{} landed and {} held back {period}, in {}",
        count(stats.landed, "change", "changes"),
        stats.held,
        count(stats.runs, "run", "runs")
    );
    let view = View::new(vec![answer], rows(&stats), context.next_here("status", []));
    let view = view.listing("check").in_order(RowOrder::Fixed);
    let view = view.with_header(waits_and_holds(&stats)).with_footer(waste(&stats));
    let since = reaches_back_to.map(timestamp);
    let report = Report { stats: Some(stats), journal_begins: since, ..Report::default() };
    Ok(CommandReply::new(Conclusion::Pass, report, view))
}

/// Gives a period in the largest unit that divides it, as in "7 days" or "90 minutes".
fn in_words(period: Duration) -> String {
    let seconds = period.as_secs() as usize;
    let units = [(86_400, "day", "days"), (3_600, "hour", "hours"), (60, "minute", "minutes")];
    match units.into_iter().find(|(length, ..)| seconds.is_multiple_of(*length)) {
        Some((length, one, many)) => count(seconds / length, one, many),
        None => count(seconds, "second", "seconds"),
    }
}

fn waits_and_holds(stats: &Stats) -> Vec<Fact> {
    let mut facts = Vec::new();
    if let Some((median, p95)) = stats.median_wait_seconds.zip(stats.p95_wait_seconds) {
        let text =
            format!("half landed within {}, and 95% within {}", duration(median), duration(p95));
        facts.push(Fact::prose("wait", text));
    }
    for (index, HoldCount { cause, check, count }) in stats.holds.iter().enumerate() {
        let cause = match (cause, check) {
            (Verdict::Fail, Some(check)) => format!("a failure of {check}"),
            (_, Some(check)) => format!("no verdict from {check}"),
            (_, None) => "a conflict".to_owned(),
        };
        facts.push(Fact::prose(
            if index == 0 { "held" } else { "" },
            format!("{count} for {cause}"),
        ));
    }
    facts
}

fn rows(stats: &Stats) -> Vec<Row> {
    let mut rows = Vec::new();
    for check in &stats.checks {
        let detail = [
            format!("{} in {}", count(check.runs, "time", "times"), duration(check.seconds)),
            format!("{} each", duration(check.seconds / check.runs as f64)),
            format!("{} did not pass", check.failures),
        ];
        rows.push(Row::new(&check.name, "ran", Tone::Plain).with_detail(detail));
    }
    rows
}

fn waste(stats: &Stats) -> Vec<Fact> {
    let mut facts = Vec::new();
    if stats.stopped_seconds > 0.0 {
        let time = duration(stats.stopped_seconds);
        facts.push(Fact::prose(
            "spare",
            format!("{time} went into runs whose answer was then not needed"),
        ));
    }
    for (index, test) in stats.flaky_tests.iter().take(SHOWN_TESTS).enumerate() {
        let runs = count(test.failures, "run", "runs");
        let text = format!("{} cost {runs} of {}, {}", test.id, test.check, duration(test.seconds));
        facts.push(Fact::exact(if index == 0 { "flaky" } else { "" }, text));
    }
    facts
}
