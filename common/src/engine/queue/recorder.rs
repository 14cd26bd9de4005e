//! The one way in which the queue's state changes. Each event goes to the journal and into the records, and
//! then to all who subscribe: the terminal at once, and the forge's pages and `--json` when the queue has time.

use super::outcome::QueueResult;
use crate::files::Lock;
use crate::model::{
    ChangeStatus, CommitId, EventKind, Milestone, Millis, Pause, QueueEntry, QueueEvent, QueueMode,
    Records,
};
use crate::retry::unix_millis;
use crate::store::{Journal, State};
use crate::{Error, Result};

/// Hears what the queue does. Only a watcher tells it of events, results and progress.
pub trait QueueListener {
    fn on_event(&mut self, _event: &QueueEvent) {}

    /// Every queue that lands tells of these. There is no `base` until that has been found.
    fn on_milestone(&mut self, _base: Option<&str>, _time: Millis, _milestone: &Milestone) {}

    /// Some change has a new status. The result holds every change that has not landed, and what just has.
    fn on_result(&mut self, _result: &QueueResult) {}

    fn on_progress(&mut self, _records: &Records) {}

    /// Whether the queue is to stop, and start no further run.
    fn has_enough(&mut self) -> bool {
        false
    }
}

/// The records of one base, kept in step with its journal.
pub(super) struct Recorder<'l> {
    records: Records,
    /// There is none until the base is known.
    journal: Option<Journal>,
    /// A watcher holds this unless another on the same state folder serves the base.
    watching: Option<Lock>,
    mode: QueueMode,
    pub listener: &'l mut dyn QueueListener,
    /// A watcher has said that it is watching. What it has learnt before that, it says again.
    has_begun: bool,
    /// The events that the forge's pages and `--json` have yet to hear of.
    news: Vec<QueueEvent>,
    trouble: Option<Error>,
}

impl<'l> Recorder<'l> {
    pub fn new(mode: QueueMode, listener: &'l mut dyn QueueListener) -> Self {
        Self {
            records: Records::default(),
            journal: None,
            watching: None,
            mode,
            listener,
            has_begun: false,
            news: Vec::new(),
            trouble: None,
        }
    }

    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Whether `commit` is the last that any queue has seen the base at. If the base is there and this is not so,
    /// another queue may have landed something that has been taken out again.
    pub fn is_base_at(&self, commit: CommitId) -> bool {
        self.records.base == Some(commit)
    }

    /// Goes on from the journal of the base with this full name.
    pub fn open(&mut self, state: &State, base: &str) -> Result<()> {
        if self.journal.as_ref().is_some_and(|journal| journal.base() == base) {
            return self.catch_up();
        }
        let mut journal = state.journal(base);
        let trouble = self.records.activity.trouble.take();
        self.records = journal.replay()?;
        // Whoever has heard of trouble at the start must hear of its end.
        self.records.activity.trouble = trouble.or(self.records.activity.trouble.take());
        self.journal = Some(journal);
        self.watching = None;
        self.catch_up()
    }

    /// A queue that cannot reach its remote does not learn the full name of its base. If only one journal fits
    /// the `typed` one, and no watcher has that, its trouble is recorded there.
    pub fn open_likely(&mut self, state: &State, typed: Option<&str>) {
        if self.journal.is_some() {
            return;
        }
        if let [only] = &state.journals(typed)[..]
            && !only.is_watched()
        {
            // Without it, the trouble is still shown.
            _ = self.open(state, only.base());
        }
    }

    /// Records that a watcher has begun or stopped, unless another is the one that serves the base.
    pub fn record_as_watcher(&mut self, event: EventKind) -> Result<()> {
        self.write([event], self.watching.is_some())
    }

    /// Records the `error` that a single run has ended in, or that an earlier run's is over.
    pub fn end_single_run(&mut self, error: Option<&Error>) {
        let is_watched = self.journal.as_ref().is_some_and(Journal::is_watched);
        if is_watched || (error.is_none() && self.records.activity.trouble.is_none()) {
            return;
        }
        let event =
            error.cloned().map_or(EventKind::Recovered, |error| EventKind::Trouble { error });
        // The trouble may be that the journal cannot be written.
        _ = self.record([event]);
    }

    /// Whether this is the process that works for those who submit.
    pub fn serves_submissions(&self) -> bool {
        self.mode == QueueMode::Submit || self.watching.is_some()
    }

    /// Ends the submissions of commands that were killed.
    pub fn withdraw_abandoned(&mut self, state: &State) -> Result<()> {
        if !self.serves_submissions() {
            return Ok(());
        }
        let abandoned =
            self.records.submissions.iter().filter(|it| !state.is_live(it.run.as_ref()));
        let events: Vec<EventKind> = abandoned.map(EventKind::withdrawal).collect();
        self.record(events)
    }

    /// Notes that a watcher is at work, though it may have nothing to record.
    pub fn note_look(&self) {
        if let (Some(journal), Some(_)) = (&self.journal, &self.watching) {
            journal.note_look();
        }
    }

    /// Records that the queue is under this `pause`, or under none, if that is news.
    pub fn set_pause(&mut self, pause: Option<Pause>) -> Result<()> {
        if pause == self.records.activity.pause {
            return Ok(());
        }
        self.record([pause.map_or(EventKind::Resumed, EventKind::Paused)])
    }

    pub fn show_progress(&mut self) {
        if self.mode.is_watching() {
            self.listener.on_progress(&self.records);
        }
    }

    /// Takes in what other processes have recorded that binds this one, such as a `--retry`.
    pub fn catch_up(&mut self) -> Result<()> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        // The lock is lost with the state folder, and comes free when another watcher ends.
        let mut takes_over = false;
        if self.mode.is_watching() && !journal.is_watched() {
            self.watching = journal.try_to_watch()?;
            takes_over = self.has_begun && self.watching.is_some();
        }
        let base = journal.base().to_owned();
        for event in journal.read_new()? {
            if event.kind.binds_others() {
                self.publish(event);
            }
        }
        match self.records.activity.watcher.clone() {
            Some(watcher) if takes_over => self.record([EventKind::Watching { base, watcher }]),
            _ => Ok(()),
        }
    }

    /// Records what has happened. A preview keeps that to itself.
    pub fn record(&mut self, events: impl IntoIterator<Item = EventKind>) -> Result<()> {
        self.write(events, self.mode.lands())
    }

    /// Records what every queue on this base must know, even from a preview.
    pub fn record_for_all(&mut self, event: EventKind) -> Result<()> {
        self.write([event], true)
    }

    /// Records those of `entries` that the records do not have already.
    pub fn decide(&mut self, entries: impl IntoIterator<Item = QueueEntry>) -> Result<()> {
        let mut events = Vec::new();
        for entry in entries {
            if self.records.is_news(&entry.change, &entry.status) {
                events.push(EventKind::Decided(entry));
            }
        }
        self.record(events)
    }

    /// Records that a watcher cannot get on, or that it can again, if that is news.
    pub fn set_trouble(&mut self, trouble: Option<Error>) {
        if trouble.as_ref().map(|it| &it.message) == self.trouble.as_ref().map(|it| &it.message) {
            return;
        }
        self.trouble.clone_from(&trouble);
        let event = trouble.map_or(EventKind::Recovered, |error| EventKind::Trouble { error });
        // The trouble may be that the journal cannot be written.
        _ = self.record([event]);
    }

    pub fn take_news(&mut self) -> Vec<QueueEvent> {
        std::mem::take(&mut self.news)
    }

    /// The events count even if the journal fails, since one of them may be a landing.
    fn write(&mut self, kinds: impl IntoIterator<Item = EventKind>, is_stored: bool) -> Result<()> {
        let time = unix_millis();
        let events: Vec<QueueEvent> =
            kinds.into_iter().map(|kind| QueueEvent { time, kind }).collect();
        let stored = match &mut self.journal {
            Some(journal) if is_stored && !events.is_empty() => {
                journal.append(&events, &self.records)
            }
            _ => Ok(()),
        };
        if !events.is_empty() {
            self.note_look();
        }
        for event in events {
            if let Some(milestone) = self.records.milestone(&event).filter(|_| is_stored) {
                let base = self.journal.as_ref().map(Journal::base);
                self.listener.on_milestone(base, event.time, &milestone);
            }
            self.publish(event);
        }
        stored
    }

    fn publish(&mut self, event: QueueEvent) {
        let is_news = self.is_news(&event.kind);
        let is_worth_a_line = self.is_worth_a_line(&event.kind);
        self.records.apply(&event);
        if !is_news {
            return;
        }
        self.has_begun |= matches!(event.kind, EventKind::Watching { .. });
        let is_trouble = matches!(event.kind, EventKind::Trouble { .. });
        if self.mode.is_watching() && is_worth_a_line && (self.has_begun || is_trouble) {
            self.listener.on_event(&event);
        }
        if event.kind.decides_on().is_some() {
            self.news.push(event);
        }
    }

    /// A pull request that does not ask to land is of interest only when it has just stopped asking, and the
    /// base's pass only when it was red.
    fn is_worth_a_line(&self, event: &EventKind) -> bool {
        let asks = |entry: &QueueEntry| !matches!(&entry.status, ChangeStatus::Waits(it) if it.is_not_asking());
        let has_asked = |id| self.records.entry(id).is_some_and(asks);
        match event {
            EventKind::Decided(entry) => asks(entry) || has_asked(entry.id()),
            EventKind::Left { change } => has_asked(change),
            EventKind::BasePassed { .. } => self.records.activity.red_base().is_some(),
            _ => true,
        }
    }

    /// That a change has landed earlier, or is gone, is news only if it was waiting here.
    fn is_news(&self, event: &EventKind) -> bool {
        let id = match event {
            EventKind::Decided(QueueEntry { change, status: ChangeStatus::LandedEarlier(_) }) => {
                &change.id
            }
            EventKind::Left { change } => change,
            _ => return true,
        };
        let record = self.records.get(id).filter(|record| !record.is_absent);
        record.and_then(|it| it.entry.as_ref()).is_some_and(|it| it.status.commit().is_none())
    }
}
