//! Passes on what a landing queue does: a line for each of a watcher's events with the live queue below, a report
//! for `--json`, and each milestone to the command of `--on-event`.

use landgate_common::engine::{QueueListener, QueueReader, QueueResult};
use landgate_common::events::Note;
use landgate_common::model::{
    BaseVerdict, Change, ChangeId, CommitId, Conclude, EventKind, LiveQueue, Milestone, Millis,
    Place, QueueEvent, Records,
};
use landgate_common::process::Hook;
use landgate_common::retry::unix_millis;
use landgate_common::text::{count, rough_duration, short_ref};
use landgate_common::{Observer, text};
use serde::Serialize;

use crate::queue_text;
use crate::render::Console;
use crate::report::Report;
use crate::view::Block;

/// The live view lists this many changes in line.
const SHOWN_IN_LINE: usize = 10;

/// Subscribes to the queue's events on behalf of the terminal, `--json` and `--on-event`.
pub struct WatchOutput<'a> {
    pub console: &'a Console,
    /// Makes the JSON of a result.
    pub report: fn(&QueueResult) -> Report,
    pub hook: Option<Hook>,
    /// The root of the pages, if they are served, and the way to their keys.
    pub pages: Option<(String, QueueReader)>,
}

/// What the command of `--on-event` is given.
#[derive(Serialize)]
struct HookEvent<'a> {
    event: &'static str,
    time: String,
    base: Option<&'a str>,
    /// The event whose end `recovered` tells of.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'static str>,
    /// A sentence for people.
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'a ChangeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    head: Option<CommitId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<CommitId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl WatchOutput<'_> {
    /// Lets the command of `--on-event` hear what is left.
    pub fn close(&mut self) {
        let failures = self.hook.take().map(Hook::close);
        self.note_failures(failures.unwrap_or_default());
    }

    fn note_failures(&self, failures: Vec<String>) {
        for cause in failures {
            (self.console as &dyn Observer).note(Note::HookFailed(&cause));
        }
    }
}

impl QueueListener for WatchOutput<'_> {
    fn on_event(&mut self, QueueEvent { time, kind }: &QueueEvent) {
        if let EventKind::Trouble { error } = kind {
            return self.console.trouble(error);
        }
        let Some(mut row) = queue_text::event_row(kind) else { return };
        // The log's path is enough, and keeps the event to one line.
        for block in std::mem::take(&mut row.blocks) {
            if let Block::Text(line) = block {
                row.detail.push(line);
            }
        }
        self.console.event(*time, &row);
    }

    fn on_milestone(&mut self, base: Option<&str>, time: Millis, milestone: &Milestone) {
        let Some(hook) = &self.hook else { return };
        let mut event = HookEvent::new(base.map(short_ref), time, milestone);
        // The key of the whole queue's page is not given away.
        if let (Some((root, reader)), Some(base), Some(id)) = (&self.pages, base, event.change) {
            event.url = reader.keys().map(|keys| format!("{root}{}", keys.change_path(base, id)));
        }
        if !serde_json::to_string(&event).is_ok_and(|json| hook.send(json)) {
            self.note_failures(vec!["it is so far behind that events are dropped".to_owned()]);
        }
    }

    fn on_result(&mut self, result: &QueueResult) {
        self.console.report_line(&result.conclusion(), &(self.report)(result));
    }

    fn on_progress(&mut self, records: &Records) {
        self.note_failures(self.hook.iter().flat_map(Hook::take_failures).collect());
        self.console.live(|| live_lines(&records.live(unix_millis())));
    }
}

impl<'a> HookEvent<'a> {
    fn new(base: Option<&'a str>, time: Millis, milestone: &'a Milestone) -> Self {
        let name = base.unwrap_or("its base");
        let titled = |change: &Change| match &change.title {
            Some(title) => format!("{} ({title})", change.label()),
            None => change.label(),
        };
        let (event, change, commit, text) = match milestone {
            Milestone::Landed { change, commit, .. } => {
                let text = format!("{} has landed on {name} as {}", titled(change), commit.short());
                ("landed", Some(change), Some(*commit), text)
            }
            Milestone::Held(entry) => {
                let cause = queue_text::change_row(entry).detail.join("; ");
                let text = format!("{} is held back from {name}: {cause}", titled(&entry.change));
                ("held", Some(&entry.change), None, text)
            }
            Milestone::Paused(pause) => {
                let text = format!("the queue of {name} is paused, {}", queue_text::pause(pause));
                ("paused", None, None, text)
            }
            Milestone::Resumed => {
                ("resumed", None, None, format!("the queue of {name} is resumed"))
            }
            Milestone::BaseIsRed { commit, checks } => {
                let verdict = &BaseVerdict { commit: *commit, checks: checks.clone() };
                let text = format!("{name} is red {}", queue_text::base_failure(verdict));
                ("base-red", None, Some(*commit), text)
            }
            Milestone::BaseIsGreenAgain { commit } => {
                let text = format!("{name} passes again, at {}", commit.short());
                ("recovered", None, Some(*commit), text)
            }
            Milestone::Trouble(error) => (
                "error",
                None,
                None,
                format!(
                    "the queue of {name} is stuck: {}; {}",
                    queue_text::on_one_line(&error.message),
                    error.remedy
                ),
            ),
            Milestone::TroubleIsOver => {
                ("recovered", None, None, format!("the queue of {name} works again"))
            }
        };
        Self {
            event,
            time: queue_text::timestamp(time),
            base,
            from: match milestone {
                Milestone::BaseIsGreenAgain { .. } => Some("base-red"),
                Milestone::TroubleIsOver => Some("error"),
                _ => None,
            },
            text: text::escape_controls(&text),
            change: change.map(|it| &it.id),
            title: change.and_then(|it| it.title.as_ref()),
            head: change.map(|it| it.head),
            commit,
            url: None,
        }
    }
}

fn live_lines(LiveQueue { running, line }: &LiveQueue<'_>) -> Vec<String> {
    let runs = count(running.len(), "run", "runs");
    let mut lines = vec![
        String::new(),
        format!("{} in line, {runs} under way", count(line.len(), "change", "changes")),
    ];
    for (run, elapsed) in running {
        let subject = queue_text::run_subject(run);
        lines.push(format!("  running {:>7}  {subject}", rough_duration(*elapsed)));
    }
    for (place, Place { change, wait, .. }) in line.iter().take(SHOWN_IN_LINE).enumerate() {
        let wait = wait.map(|wait| format!("  lands in about {}", rough_duration(wait)));
        lines.push(format!("  {:>2}. {}{}", place + 1, change.label(), wait.unwrap_or_default()));
    }
    let more = line.len().saturating_sub(SHOWN_IN_LINE);
    if more > 0 {
        lines.push(format!("  … and {more} more"));
    }
    lines
}
