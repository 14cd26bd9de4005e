//! Decides whether a queue needs a person. `status --check` and `/health` both give this answer.

use std::time::Duration;

use super::activity::BaseVerdict;
use super::hold::Millis;
use super::live::LiveQueue;
use super::records::Records;
use super::status::Pause;
use crate::Error;

/// A watcher has stopped looking once it has missed this many looks.
const MISSED_LOOKS: u64 = 3;
/// However often it looks, one look or one landing may take this long.
const MIN_SILENCE: Millis = 10_000;

/// The queue of one base, as its journal and its locks show it at one moment.
#[derive(Clone, Debug)]
pub struct QueueView {
    /// The full name of the base's ref.
    pub base: String,
    pub records: Records,
    pub server: Server,
    pub now: Millis,
}

/// Who does the queue's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// A watcher is alive, and last looked for work at this time.
    Watcher {
        last_look: Millis,
    },
    /// There was a watcher until about this time. Unless it `was_stopped` by a signal, it has died.
    EndedWatcher {
        last_look: Millis,
        was_stopped: bool,
    },
    /// A `submit` or a single `queue --land` is at work.
    Command,
    Nobody,
}

/// Why a queue needs a person.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem<'a> {
    WatcherHasDied,
    WatcherWasStopped,
    /// It is alive, and has not looked for this long.
    WatcherIsStuck(Duration),
    KeepsFailing(&'a Error),
    BaseIsRed(&'a BaseVerdict),
    HasPausedItself(&'a Pause),
}

impl QueueView {
    pub fn problems(&self) -> Vec<Problem<'_>> {
        let activity = &self.records.activity;
        let mut problems = Vec::new();
        match self.server {
            Server::EndedWatcher { was_stopped: false, .. } => {
                problems.push(Problem::WatcherHasDied);
            }
            Server::EndedWatcher { .. } => problems.push(Problem::WatcherWasStopped),
            // A watcher in trouble looks less and less often, on purpose.
            Server::Watcher { last_look } if activity.trouble.is_none() => {
                let every = activity.watcher.as_ref().map_or(0, |watcher| watcher.every);
                let silence = self.now.saturating_sub(last_look);
                if silence > every.saturating_mul(MISSED_LOOKS).max(MIN_SILENCE) {
                    problems.push(Problem::WatcherIsStuck(Duration::from_millis(silence)));
                }
            }
            _ => {}
        }
        if let Some(error) = &activity.trouble {
            problems.push(Problem::KeepsFailing(error));
        }
        // A watcher is about to test a base that has moved, and until that passes, it is taken to be red still.
        let is_watched = matches!(self.server, Server::Watcher { .. });
        let verdict = if is_watched { activity.base.as_ref() } else { self.base_verdict() };
        if let Some(verdict) = verdict.filter(|it| !it.passes()) {
            problems.push(Problem::BaseIsRed(verdict));
        }
        if let Some(pause) = activity.pause.as_ref().filter(|pause| pause.by_queue) {
            problems.push(Problem::HasPausedItself(pause));
        }
        problems
    }

    /// What is known of the base at the commit where it was last seen.
    pub fn base_verdict(&self) -> Option<&BaseVerdict> {
        self.records.activity.base.as_ref().filter(|it| Some(it.commit) == self.records.base)
    }

    pub fn is_at_work(&self) -> bool {
        matches!(self.server, Server::Watcher { .. } | Server::Command)
    }

    /// What runs, and who is in line. While nobody is at work, nothing runs and no wait can be told.
    pub fn live(&self) -> LiveQueue<'_> {
        let mut live = self.records.live(self.now);
        if !self.is_at_work() {
            live.running.clear();
            for place in &mut live.line {
                place.is_being_tested = false;
                place.wait = None;
            }
        }
        live
    }

    /// The time since `time`.
    pub fn age(&self, time: Millis) -> Duration {
        Duration::from_millis(self.now.saturating_sub(time))
    }
}

impl Problem<'_> {
    /// A word for programs, which gives away nothing of the repository.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::WatcherHasDied => "watcher-died",
            Self::WatcherWasStopped => "watcher-stopped",
            Self::WatcherIsStuck(_) => "watcher-stuck",
            Self::KeepsFailing(_) => "keeps-failing",
            Self::BaseIsRed(_) => "base-red",
            Self::HasPausedItself(_) => "paused-itself",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CheckResult, EventKind, Measurement, QueueEvent, Watcher};

    fn kinds(server: Server, events: Vec<EventKind>) -> Vec<&'static str> {
        let watcher = Watcher { pid: 1, every: 30_000, address: None };
        let mut records = Records::default();
        for kind in [EventKind::Watching { base: String::new(), watcher }].into_iter().chain(events)
        {
            records.apply(&QueueEvent { time: 0, kind });
        }
        let view = QueueView { base: String::new(), records, server, now: 1_000_000 };
        view.problems().iter().map(Problem::kind).collect()
    }

    #[test]
    fn a_watcher_is_stuck_after_three_looks_unless_it_says_why() {
        let silent_for = |seconds: u64| Server::Watcher { last_look: 1_000_000 - seconds * 1000 };
        assert_eq!(kinds(silent_for(90), vec![]), [""; 0]);
        assert_eq!(kinds(silent_for(91), vec![]), ["watcher-stuck"]);
        let trouble = EventKind::Trouble { error: Error::forge("down", "") };
        assert_eq!(kinds(silent_for(300), vec![trouble]), ["keeps-failing"]);
    }

    #[test]
    fn a_verdict_is_for_one_commit_and_only_the_queues_own_pause_is_a_problem() {
        let [old, new] = ["1", "2"].map(|digit| digit.repeat(40).parse().unwrap());
        let check = CheckResult::new("tests", Measurement::Fail { reason: String::new() }, None);
        let mut events = vec![
            EventKind::BaseMoved { commit: old },
            EventKind::BaseFailed { commit: old, checks: vec![check] },
            EventKind::Paused(Pause::default()),
        ];
        assert_eq!(kinds(Server::Nobody, events.clone()), ["base-red"]);
        events.push(EventKind::BaseMoved { commit: new });
        assert_eq!(kinds(Server::Watcher { last_look: 1_000_000 }, events.clone()), ["base-red"]);
        events.push(EventKind::Paused(Pause { by_queue: true, ..Pause::default() }));
        assert_eq!(kinds(Server::Nobody, events), ["paused-itself"]);
    }
}
