//! The page that shows the queue of each base.

use askama::Template;
use landgate_common::model::{Change, CheckResult, FlakyCheck, PastLanding, QueueEntry, QueueView};
use landgate_common::store::PageKeys;
use landgate_common::text::{count, rough_duration, short_ref};

use crate::queue_text;

/// A table shows this many changes, which keeps the page small however long the line is.
const SHOWN: usize = 100;
const SHOWN_LANDINGS: usize = 10;
const SHOWN_FLAKY: usize = 10;

#[derive(Template)]
#[template(path = "queues.html")]
pub(super) struct QueuesPage {
    title: String,
    queues: Vec<QueueSection>,
    /// The name of each flaky check or test, and how often it fails.
    flaky: Vec<(String, String)>,
}

/// What the page says of one base.
struct QueueSection {
    base: String,
    /// Each is a message and its remedy.
    problems: Vec<(String, String)>,
    pause: Option<String>,
    server: String,
    base_health: String,
    /// The lines around the base's failure.
    excerpt: String,
    running: Vec<String>,
    tables: Vec<Table>,
    chart: Option<Chart>,
}

/// A list of changes under one heading.
struct Table {
    heading: &'static str,
    /// What stands there if it has no row. With nothing, it is left out.
    if_empty: &'static str,
    rows: Vec<TableRow>,
    left_out: usize,
}

/// One change, with the way to its page.
struct TableRow {
    label: String,
    link: String,
    title: String,
    detail: String,
}

/// The waits of the latest landings, oldest first.
struct Chart {
    longest: String,
    median: String,
    bars: Vec<Bar>,
}

/// One landing in the chart.
struct Bar {
    /// Its wait, in hundredths of the longest.
    height: u64,
    caption: String,
}

impl QueuesPage {
    pub fn new(queues: &[QueueView], flaky: &[FlakyCheck], keys: &PageKeys) -> Self {
        let mut names = Vec::new();
        for check in flaky {
            let often =
                |flakes| format!("failed {flakes} of {} runs on trees that pass", check.runs);
            names.push((check.name.clone(), often(check.flakes)));
            let tests = check.tests.iter().take(SHOWN_FLAKY);
            names.extend(
                tests.map(|test| (format!("{}: {}", check.name, test.id), often(test.flakes))),
            );
        }
        let queues: Vec<QueueSection> =
            queues.iter().map(|it| QueueSection::new(it, keys)).collect();
        let problems: usize = queues.iter().map(|queue| queue.problems.len()).sum();
        let title = match problems {
            0 => "Merge queue".to_owned(),
            _ => format!("Merge queue: {}", count(problems, "problem", "problems")),
        };
        Self { title, queues, flaky: names }
    }
}

impl QueueSection {
    fn new(queue: &QueueView, keys: &PageKeys) -> Self {
        let activity = &queue.records.activity;
        let row = |change: &Change, detail: String| TableRow {
            label: change.label(),
            link: format!("../{}", keys.change_path(&queue.base, &change.id)),
            title: change.title.clone().unwrap_or_default(),
            detail,
        };
        let with_reasons = |heading, entries: Vec<&QueueEntry>| {
            let reason = |it: &QueueEntry| queue_text::change_row(it).detail.join("; ");
            Table::new(heading, "", entries.iter().map(|it| row(&it.change, reason(it))))
        };
        let landing = |it: &PastLanding| {
            let waited = it.wait.map(|wait| format!(", after {} in line", rough_duration(wait)));
            let ago = rough_duration(queue.age(it.time));
            row(
                &it.change,
                format!("as {}, {ago} ago{}", it.commit.short(), waited.unwrap_or_default()),
            )
        };

        let live = queue.live();
        let line = live.line.iter().map(|place| row(place.change, queue_text::place(place)));
        let [held, waiting] = queue_text::outside_line(queue);
        let landings = activity.landings.iter().rev().take(SHOWN_LANDINGS).map(landing);
        let failure = queue.base_verdict().and_then(|it| CheckResult::first_problem(&it.checks));
        Self {
            base: short_ref(&queue.base).to_owned(),
            problems: queue.problems().iter().map(|it| queue_text::problem(queue, it)).collect(),
            pause: activity.pause.as_ref().map(queue_text::pause),
            server: queue_text::server(queue),
            base_health: queue_text::base_health(queue),
            excerpt: failure.map(|check| check.excerpt.join("\n")).unwrap_or_default(),
            running: live
                .running
                .iter()
                .map(|(run, time)| queue_text::running(run, *time))
                .collect(),
            tables: vec![
                Table::new("In line", "Nothing is in line.", line),
                with_reasons("Held back", held),
                with_reasons("Waiting", waiting),
                Table::new("Landed", "Nothing has landed yet.", landings),
            ],
            chart: Chart::new(activity.landings.iter()),
        }
    }
}

impl Table {
    fn new(
        heading: &'static str,
        if_empty: &'static str,
        rows: impl ExactSizeIterator<Item = TableRow>,
    ) -> Self {
        let left_out = rows.len().saturating_sub(SHOWN);
        Self { heading, if_empty, rows: rows.take(SHOWN).collect(), left_out }
    }
}

impl Chart {
    fn new<'a>(landings: impl Iterator<Item = &'a PastLanding>) -> Option<Self> {
        let waits: Vec<_> = landings.filter_map(|it| Some((it.change.label(), it.wait?))).collect();
        let mut sorted: Vec<_> = waits.iter().map(|(_, wait)| *wait).collect();
        sorted.sort();
        let longest = *sorted.last()?;
        let bar = |(label, wait): &(String, std::time::Duration)| Bar {
            height: (wait.as_millis() * 100 / longest.as_millis().max(1)).max(2) as u64,
            caption: format!("{label}: {}", rough_duration(*wait)),
        };
        Some(Self {
            longest: rough_duration(longest),
            median: rough_duration(sorted[sorted.len() / 2]),
            bars: waits.iter().map(bar).collect(),
        })
    }
}
