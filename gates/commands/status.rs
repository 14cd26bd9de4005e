//! The arguments of `landgate status`, and how the queues, a change's story and the attempts are shown.

use landgate_common::Result;
use landgate_common::engine::{self, StatusResult, Story};
use landgate_common::model::blame::Against;
use landgate_common::model::{
    ChangeStatus, CheckResult, Conclusion, FlakyCheck, FlakyTest, Outcome, Problem, QueueView,
    Server, WaitReason,
};
use landgate_common::store::{AttemptState, AttemptStatus};
use landgate_common::text::{count, duration, rough_duration, short_ref};

use super::CommandContext;
use crate::args::{PlaceArgs, parse_names};
use crate::explain::{self, Rows};
use crate::next::shell_line;
use crate::queue_report::{QueueReport, StoryLine};
use crate::queue_text;
use crate::reply::CommandReply;
use crate::report::{ChangeReport, Report};
use crate::view::{Block, Fact, Row, RowOrder, Tone, View};

/// Of each list, the text shows this many.
const SHOWN: usize = 10;

/// How is the queue, what became of a change, and what else is running?
#[derive(clap::Args)]
#[command(mut_arg("base", |base| base.help("Show only the queue of this base")))]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "remote" | "repo" | "forge_url" | "token_command" => arg.requires("changes"),
    _ => arg,
}))]
#[command(after_help = "\
It reads the state folder, so run it where the queue runs. An attempt is
running, finished, interrupted (by a signal), or abandoned (it died).

Examples:
  landgate status
  landgate status --check    exit 1 if a queue needs a person
  landgate status 12 topic   what has happened to these?")]
pub struct Args {
    /// Tell the story of these changes; the forge is asked about a pull request that has none here
    #[arg(value_name = "CHANGE", conflicts_with_all = ["check", "limit"])]
    changes: Vec<String>,

    /// Exit 1 if a watcher is gone or stuck, the base is red, or the queue keeps failing or has paused itself
    #[arg(long)]
    check: bool,

    /// So many attempts that have ended; running ones are always shown
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: usize,

    #[command(flatten)]
    place: PlaceArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let source = args.place.source();
    if !args.changes.is_empty() {
        let stories = engine::stories(&context.invocation, &source, &parse_names(&args.changes)?)?;
        return Ok(tell_stories(&stories, context));
    }
    let StatusResult { folder, queues, url, total, attempts, flaky } =
        engine::status(&context.invocation, source.base.as_deref(), args.limit)?;

    let mut answer = Vec::new();
    for queue in &queues {
        answer.extend(queue.problems().iter().map(|it| queue_text::problem(queue, it).0));
    }
    let is_healthy = answer.is_empty();
    match queues.len() {
        0 if args.check => answer.push("no queue has run with this state folder".to_owned()),
        1 if is_healthy => answer.push("the queue is healthy".to_owned()),
        2.. if is_healthy => answer.push("the queues are healthy".to_owned()),
        _ => {}
    }
    let running = attempts.iter().filter(|attempt| attempt.state == AttemptState::Running).count();
    if is_healthy && !args.check {
        answer
            .push(format!("{running} running, {} on record", count(total, "attempt", "attempts")));
    }

    let rows = if args.check { Vec::new() } else { attempts.iter().map(attempt_row).collect() };
    let view = View::new(answer, rows, next_command(&queues, &attempts))
        .listing("started")
        .in_order(RowOrder::Fixed)
        .with_header(queues.iter().flat_map(queue_facts))
        .with_header(url.iter().map(|url| Fact::exact("page", url)))
        .with_header([Fact::exact("state", folder.display())])
        .with_footer(flaky.iter().flat_map(flaky_facts));
    let report = Report {
        queues: Some(queues.iter().map(|it| QueueReport::of(it, url.clone())).collect()),
        url,
        attempts: Some(attempts),
        flaky: Some(flaky),
        ..Report::default()
    };
    Ok(CommandReply::new(Conclusion::pass_if(is_healthy || !args.check), report, view))
}

fn next_command(queues: &[QueueView], attempts: &[AttemptStatus]) -> String {
    for queue in queues {
        if matches!(queue.server, Server::EndedWatcher { .. }) {
            return "landgate queue --land --watch  # with the flags that it had".to_owned();
        }
        for problem in queue.problems() {
            if let Problem::BaseIsRed(verdict) = problem
                && let Some(log) =
                    CheckResult::first_problem(&verdict.checks).and_then(|it| it.log.as_ref())
            {
                return shell_line(["less", log]);
            }
        }
    }
    if !queues.is_empty() {
        let is_healthy = queues.iter().all(|queue| queue.problems().is_empty());
        return if is_healthy { "landgate stats" } else { "landgate doctor" }.to_owned();
    }
    let newest_log = |attempt: &AttemptStatus| attempt.logs.last().cloned();
    let mut running = attempts.iter().filter(|attempt| attempt.state == AttemptState::Running);
    match (running.find_map(newest_log), attempts.iter().find_map(newest_log)) {
        (Some(log), _) => shell_line(["tail", "-f", &log]),
        (None, Some(log)) => shell_line(["less", &log]),
        (None, None) => "landgate --help".to_owned(),
    }
}

fn queue_facts(queue: &QueueView) -> Vec<Fact> {
    let activity = &queue.records.activity;
    let name = short_ref(&queue.base);
    let mut facts = vec![Fact::prose("queue", format!("{name}: {}", queue_text::server(queue)))];
    for problem in queue.problems() {
        facts.push(Fact::prose("remedy", queue_text::problem(queue, &problem).1));
    }
    facts.extend(activity.pause.iter().map(|it| Fact::prose("paused", queue_text::pause(it))));
    facts.push(Fact::prose("base", queue_text::base_health(queue)));
    let failure = queue.base_verdict().and_then(|it| CheckResult::first_problem(&it.checks));
    facts.extend(
        failure.and_then(|it| it.log.as_ref()).map(|log| Fact::exact("", format!("log {log}"))),
    );

    let live = queue.live();
    let runs = live.running.iter().map(|(run, elapsed)| queue_text::running(run, *elapsed));
    facts.extend(list("runs", runs.collect()));
    let line = live.line.iter().zip(1..);
    let line = line
        .map(|(it, number)| format!("{number}. {}: {}", it.change.label(), queue_text::place(it)));
    facts.extend(list("line", line.collect()));
    let [held, waiting] = queue_text::outside_line(queue);
    for (label, entries) in [("waits", waiting), ("held", held)] {
        let rows = entries.into_iter().map(queue_text::change_row);
        facts.extend(list(
            label,
            rows.map(|row| format!("{}: {}", row.label, row.detail.join("; "))).collect(),
        ));
    }
    if let Some(last) = activity.landings.back() {
        let ago = rough_duration(queue.age(last.time));
        let text = format!("{} as {}, {ago} ago", last.change.label(), last.commit.short());
        facts.push(Fact::prose("landed", text));
    }
    facts
}

/// The first few `lines` under one label.
fn list(label: &'static str, mut lines: Vec<String>) -> Vec<Fact> {
    if lines.len() > SHOWN {
        let more = lines.split_off(SHOWN).len();
        lines.push(format!("… and {more} more (--json lists them)"));
    }
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(lines).map(|(label, line)| Fact::prose(label, line)).collect()
}

fn tell_stories(stories: &[Story], context: &CommandContext<'_>) -> CommandReply {
    let mut rows = Vec::new();
    let mut answer = Vec::new();
    let mut changes = Vec::new();
    let mut quotes = Rows::new(Against::Base);
    for Story { base, entry, is_present, events } in stories {
        let story: Vec<StoryLine> = events.iter().filter_map(StoryLine::of).collect();
        let has_left = !is_present && matches!(entry.status, ChangeStatus::Waits(_));
        let what = match &entry.status {
            _ if has_left => "has left the queue of",
            ChangeStatus::Landed { .. } | ChangeStatus::LandedEarlier(_) => "has landed on",
            ChangeStatus::Held { .. } => "is held back from",
            ChangeStatus::Empty(_) => "has nothing to land on",
            ChangeStatus::Lands(_) | ChangeStatus::Waits(WaitReason::InLine) => "is in line for",
            ChangeStatus::Waits(_) => "waits to land on",
        };
        answer.push(format!("{} {what} {}", entry.change.label(), short_ref(base)));

        let mut row = explain::queue_row(entry, &mut quotes);
        let mut change = ChangeReport::of(&entry.result());
        change.add_status(entry);
        if has_left {
            let last = row.detail.iter().map(|reason| format!("when it left, {reason}"));
            row = Row::new(&row.label, "left", Tone::Plain).with_detail(last);
            change.reason = Some("it has left the queue".to_owned());
        }
        let lines = story.iter().map(|it| format!("{}  {:10}  {}", it.time, it.event, it.text));
        rows.push(row.with_blocks(lines.map(|line| Block::Text(line.trim_end().to_owned()))));
        change.base = Some(short_ref(base).to_owned());
        change.story = Some(story);
        changes.push(change);
    }
    let view = View::new(answer, rows, context.next_here("status", [])).in_order(RowOrder::Fixed);
    CommandReply::new(Conclusion::Pass, Report { changes, ..Report::default() }, view)
}

fn flaky_facts(FlakyCheck { name, runs, flakes, rate, tests }: &FlakyCheck) -> Vec<Fact> {
    let percent = |rate: f64| format!("{:.1}%", rate * 100.0);
    let check =
        format!("{name} failed {flakes} of {runs} runs on trees that pass, {}", percent(*rate));
    let test = |test: &FlakyTest| format!("{:>6}  {}", percent(test.rate), test.id);
    let mut facts = vec![Fact::prose("flaky", check)];
    facts.extend(
        list("", tests.iter().map(test).collect()).into_iter().map(|it| Fact::exact("", it.text)),
    );
    facts
}

fn attempt_row(AttemptStatus { state, attempt, logs, .. }: &AttemptStatus) -> Row {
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
